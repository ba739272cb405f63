import { BatchBuilder, RECORD_OVERHEAD_BYTES } from '../records/batch-builder.ts'
import { COMPRESSIONS, type Compression } from '../records/codecs/index.ts'
import { FramedBatch } from '../records/framed-batch.ts'
import { ANY_PARTITION, RecordListReader, RecordListWriter } from '../records/record-list.ts'
import { Partitioner, type PartitionLeader } from './partitioner.ts'

// A subtask frames a record list into finished batches, so that the thread of the transaction does no work per record.

/** Just under the default `max.message.bytes`. */
export const DEFAULT_BATCH_LIMIT_BYTES = 1_000_000

/** What framing must know of a topic. */
export interface TopicLayout {
  readonly partitions: readonly PartitionLeader[]
  readonly batchLimitBytes: number
}

/** Describes consecutive batches in a byte array. */
export interface Framing {
  /** The number of partitions that the topic was assumed to have. */
  readonly partitionCount: number
  /** Whether the records named their partitions. If not, they left them to the partitioner. */
  readonly isAddressed: boolean
  /** `length` is the size in the array, and `size` that before compression. */
  readonly batches: readonly { partition: number; length: number; size: number }[]
}

export interface FramedRecords {
  readonly framing: Framing
  readonly bytes: Buffer
}

/**
 * Partitions, frames and compresses `list`, which it has read by the time it returns. Returns undefined if a record names
 * a partition that `layout` lacks, or if only some name one, since `unframeRecords` could not tell which.
 */
export function frameRecords(
  list: Buffer,
  compression: Compression,
  layout: TopicLayout,
): Promise<FramedRecords> | undefined {
  const { partitions, batchLimitBytes } = layout
  const codecId = COMPRESSIONS.indexOf(compression)
  // The margin is for an uneven distribution, since growing a batch copies it.
  const capacity = Math.min(Math.ceil((1.25 * list.length) / partitions.length), batchLimitBytes)
  const records = new RecordListReader(list)
  const partitioner = new Partitioner()
  const openBuilders = Array.from<BatchBuilder | undefined>({ length: partitions.length })
  const batches: { partition: number; builder: BatchBuilder }[] = []
  let isAddressed: boolean | undefined
  while (records.next()) {
    const hasPartition = records.partition !== ANY_PARTITION
    if (hasPartition !== (isAddressed ??= hasPartition) || records.partition >= partitions.length) return undefined
    const partition = hasPartition ? records.partition : partitioner.selectPartition(records, partitions)
    let builder = openBuilders[partition]
    if (!builder || builder.size + records.recordEnd - records.bodyStart + RECORD_OVERHEAD_BYTES > batchLimitBytes) {
      builder = openBuilders[partition] = new BatchBuilder(codecId, capacity)
      batches.push({ partition, builder })
    }
    builder.add(records)
  }
  return Promise.all(batches.map(({ builder }) => builder.frame())).then((parts) => ({
    framing: {
      partitionCount: partitions.length,
      isAddressed: isAddressed === true,
      batches: batches.map(({ partition, builder }, index) => ({
        partition,
        length: parts[index]!.length,
        size: builder.size,
      })),
    },
    bytes: Buffer.concat(parts),
  }))
}

/** Returns views of the batches in `bytes`. */
export function listFramedBatches(
  { batches }: Framing,
  bytes: Uint8Array,
): { partition: number; batch: FramedBatch }[] {
  let end = bytes.byteOffset
  return batches.map(({ partition, length, size }) => {
    end += length
    return { partition, batch: new FramedBatch(Buffer.from(bytes.buffer, end - length, length), size) }
  })
}

/** Reverts `frameRecords`, but for the order between partitions. */
export async function unframeRecords(framing: Framing, bytes: Uint8Array): Promise<Buffer> {
  const list = new RecordListWriter()
  for (const { partition, batch } of listFramedBatches(framing, bytes)) {
    await batch.loadCodec()
    for (const record = batch.openCursor(); record.next();)
      list.addEncoded(framing.isAddressed ? partition : ANY_PARTITION, record)
  }
  return list.take()
}
