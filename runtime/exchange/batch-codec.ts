import { decodeValue, encodeValue } from '../../state/codec/index.ts'
import { recycleBatch, type Batch } from './batch.ts'
import { localBuffers, messageBuffers } from './buffer-pool.ts'
import { fromColumns, toColumns, type Columns } from './columns.ts'

type Records = Pick<Batch, 'values' | 'keys'>

/** A batch between two threads. What is not in `columns` is in `bytes`, in the encoding of state values. */
export interface EncodedBatch extends Pick<Batch, 'origins' | 'progress'> {
  /** `Batch.recordMetadata`, then `Columns.numbers`. It is from `messageBuffers`. */
  readonly doubles: Float64Array<ArrayBuffer>
  readonly metadataLength: number
  readonly columns: Omit<Columns, 'numbers' | 'others'> | undefined
  /** Undefined if there is nothing to encode. Shares its buffer with nothing else. */
  readonly bytes: Uint8Array | undefined
}

/** `batch` must not be used again. */
export function encodeBatch(batch: Batch): EncodedBatch {
  const { values, keys, recordMetadata, origins, progress } = batch
  const allColumns = toColumns(values, keys)
  const metadataLength = recordMetadata.length
  const doubles = messageBuffers.allocate(metadataLength + (allColumns?.numbers.length ?? 0))
  doubles.set(recordMetadata)
  recycleBatch(batch)
  if (allColumns === undefined)
    return { doubles, metadataLength, origins, progress, columns: undefined, bytes: encodeRecords({ values, keys }) }
  const { numbers, others, ...columns } = allColumns
  doubles.set(numbers, metadataLength)
  localBuffers.recycle(numbers)
  return { doubles, metadataLength, origins, progress, columns, bytes: encodeRecords({ values: others, keys: [] }) }
}

/** The result does not reference `doubles`. */
export function decodeBatch({ doubles, metadataLength, origins, progress, columns, bytes }: EncodedBatch): Batch {
  const recordMetadata = localBuffers.copy(doubles.subarray(0, metadataLength))
  const rest = bytes ? (decodeValue(bytes) as Records) : { values: [], keys: [] }
  const { values, keys } = columns
    ? fromColumns({ ...columns, numbers: doubles.subarray(metadataLength), others: rest.values })
    : rest
  return { values, keys, origins, progress, recordMetadata }
}

function encodeRecords(records: Records): Uint8Array | undefined {
  return records.values.length > 0 ? encodeValue(records) : undefined
}
