import type { SavedState } from '../../state/snapshot.ts'
import {
  BatchBuilder,
  METADATA_PER_RECORD,
  POSITION_OFFSET,
  TIMESTAMP_OFFSET,
  WATERMARK_OFFSET,
  type Batch,
} from '../exchange/batch.ts'
import { removeOriginSource } from '../operators/origin.ts'
import { RecordQueue, type StoredSegment } from './record-queue.ts'
import type { RecordMetadata } from './segment.ts'
import { readStoredQueues, writeStoredQueues } from './stored-queues.ts'

// `millrace offsets skip` also passes over a record that its source has already read. What was derived from it is then
// in a checkpoint's queues, or in a cluster's repartition topics.

/** Identifies a source record, and all that operators derive from it. It is stored. */
export type SourcePosition = Readonly<Pick<RecordMetadata, 'origin' | 'position'>>

/** Returns `saved` itself if none of its in-flight records comes from `skipped`, and otherwise a copy without those. */
export function dropStoredRecords(saved: SavedState, skipped: SourcePosition): SavedState {
  const parts = saved.parts.map((part) => {
    let hasDropped = false
    const queues = readStoredQueues([part]).flatMap((queue) => {
      const segments = queue.segments.flatMap((segment) => {
        const remaining = dropFromSegment(segment, skipped)
        hasDropped ||= remaining !== undefined
        return remaining ?? segment
      })
      return segments.length > 0 ? { ...queue, segments } : []
    })
    return hasDropped ? writeStoredQueues(queues, part.subtask) : part
  })
  return parts.every((part, index) => part === saved.parts[index]) ? saved : { ...saved, parts }
}

/** Returns `batch` without the records that come from any of `skipped`. */
export function dropBatchRecords(batch: Batch, skipped: readonly SourcePosition[]): Batch {
  const { values, keys, recordMetadata, origins } = batch
  if (!origins.some(({ origin }) => skipped.some((each) => each.origin === removeOriginSource(origin)))) return batch
  const builder = new BatchBuilder()
  for (let index = 0, originIndex = 0; index < values.length; index++) {
    if (origins[originIndex + 1]?.start === index) originIndex++
    const offset = index * METADATA_PER_RECORD
    const metadata = {
      origin: origins[originIndex]!.origin,
      timestamp: recordMetadata[offset + TIMESTAMP_OFFSET]!,
      outputWatermark: recordMetadata[offset + WATERMARK_OFFSET]!,
      position: recordMetadata[offset + POSITION_OFFSET]!,
    }
    if (!skipped.some((each) => isSamePosition(each, metadata))) builder.add(values[index], metadata, keys[index])
  }
  return builder.take(batch.progress)
}

/** Returns undefined if `segment` has no record to drop. */
function dropFromSegment(segment: StoredSegment, skipped: SourcePosition): StoredSegment[] | undefined {
  const [input, output] = [new RecordQueue(), new RecordQueue()]
  input.restore([segment])
  let hasDropped = false
  for (let record = input.shift(); record !== undefined; record = input.shift()) {
    if (isSamePosition(record, skipped)) hasDropped = true
    else output.push(record.value, record, record.key)
  }
  const { keyGroups, watermark } = segment
  const remaining = output.snapshotAndClose().map((each) => ({ ...each, keyGroups, watermark }))
  return hasDropped ? remaining : undefined
}

function isSamePosition(a: SourcePosition, b: SourcePosition): boolean {
  return a.position === b.position && removeOriginSource(a.origin) === removeOriginSource(b.origin)
}
