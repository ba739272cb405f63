import type { PlanEdge } from '../plan/execution-plan.ts'
import { NOT_STARTED } from '../time/progress.ts'
import {
  BatchBuilder,
  METADATA_PER_RECORD,
  POSITION_OFFSET,
  TIMESTAMP_OFFSET,
  WATERMARK_OFFSET,
  type Batch,
} from '../exchange/batch.ts'
import { estimateBytes } from '../task/flow/size-sampler.ts'
import type { Channel } from '../exchange/network.ts'
import { isPlainData } from './plain-data.ts'
import { RecordQueue, type StoredSegment } from './record-queue.ts'

const MAX_RESTORED_BATCH_RECORDS = 2048
const MAX_RESTORED_BATCH_BYTES = 2 ** 20

/** A batch that a chain has received and not finished. */
export interface InputBatch {
  readonly edge: PlanEdge
  /** Undefined for restored records, which carry no progress and return no credit. */
  readonly channel: Channel | undefined
  readonly batch: Batch
  /** For restored records: see `StoredSegment.watermark`. */
  readonly restoredWatermark?: number
  /** The index of the first unprocessed record. */
  nextIndex: number
}

/**
 * The unprocessed input of a chain, in order: the records that a checkpoint stored, then the batches of its channels.
 */
export class InputQueue {
  private readonly inputBatches: InputBatch[] = []
  /** By the first edge of each port and partitioning. */
  private readonly restored = new Map<PlanEdge, RecordQueue>()
  private restoredBatch: InputBatch | undefined

  get isEmpty(): boolean {
    return this.inputBatches.length === 0 && !this.hasRestoredRecords
  }

  /** Batches that carry only progress do not count. */
  get hasRecords(): boolean {
    return this.hasRestoredRecords || this.inputBatches.some(({ batch }) => batch.values.length > 0)
  }

  get hasRestoredRecords(): boolean {
    return this.restoredBatch !== undefined || this.restored.size > 0
  }

  /** Whether `snapshot` may be called. A forward edge carries any value, and other edges only what the codec accepts. */
  get isStorable(): boolean {
    const isStorable = ({ edge, batch, nextIndex }: InputBatch): boolean =>
      edge.partitioning !== 'forward' || batch.values.slice(nextIndex).every((value) => isPlainData(value))
    const { restoredBatch } = this
    return (
      this.canBlockRestoredRecords &&
      (!restoredBatch || isStorable(restoredBatch)) &&
      this.inputBatches.every(isStorable)
    )
  }

  /** False if `appendToRestored` has added what a checkpoint cannot store. */
  get canBlockRestoredRecords(): boolean {
    return this.restored.values().every((records) => records.isStorable)
  }

  push(inputBatch: InputBatch): void {
    this.inputBatches.push(inputBatch)
  }

  peek(): InputBatch | undefined {
    return (this.restoredBatch ??= this.readRestoredBatch()) ?? this.inputBatches[0]
  }

  /** Looks only among the batches of channels. */
  find(predicate: (inputBatch: InputBatch) => boolean): InputBatch | undefined {
    return this.inputBatches.find(predicate)
  }

  remove(inputBatch: InputBatch): void {
    if (inputBatch === this.restoredBatch) this.restoredBatch = undefined
    else this.inputBatches.splice(this.inputBatches.indexOf(inputBatch), 1)
    for (const [edge, records] of this.restored) if (records.peek() === undefined) this.restored.delete(edge)
  }

  /** Moves the records of a channel's batch behind the restored ones, so that its credit can be returned. */
  appendToRestored(inputBatch: InputBatch): void {
    if (inputBatch.nextIndex < inputBatch.batch.values.length)
      pushRecords(inputBatch, this.getRestored(inputBatch.edge))
    inputBatch.nextIndex = inputBatch.batch.values.length
  }

  restore(edge: PlanEdge, segments: readonly StoredSegment[]): void {
    this.getRestored(edge).restore(segments)
  }

  /** `edges` are those of one port and partitioning. */
  snapshot(edges: readonly PlanEdge[]): StoredSegment[] {
    const encode = (inputBatches: readonly (InputBatch | undefined)[]): StoredSegment[] => {
      const records = new RecordQueue()
      for (const inputBatch of inputBatches)
        if (inputBatch && edges.includes(inputBatch.edge)) pushRecords(inputBatch, records)
      return records.snapshotAndClose()
    }
    const restored = this.restored.get(edges[0]!)?.snapshot() ?? []
    const watermark = this.restoredBatch?.restoredWatermark
    const current = encode([this.restoredBatch]).map((segment) => ({ ...segment, watermark }))
    return [...current, ...restored, ...encode(this.inputBatches)]
  }

  close(): void {
    for (const records of this.restored.values()) records.close()
  }

  private getRestored({ to, port, partitioning }: PlanEdge): RecordQueue {
    const first = to.inputs.find((edge) => edge.port === port && edge.partitioning === partitioning)!
    return this.restored.getOrInsertComputed(first, () => new RecordQueue())
  }

  private readRestoredBatch(): InputBatch | undefined {
    if (this.restored.size === 0) return undefined
    // The watermark may pass that of a segment only when its records have been processed, on every port.
    const [edge, records] = this.restored
      .entries()
      .reduce((a, b) => (b[1].peekSegmentWatermark() < a[1].peekSegmentWatermark() ? b : a))
    const restoredWatermark = records.peekSegmentWatermark()
    const builder = new BatchBuilder()
    for (let count = 0, bytes = 0; count < MAX_RESTORED_BATCH_RECORDS && bytes < MAX_RESTORED_BATCH_BYTES; count++) {
      const record = records.peekSegmentWatermark() === restoredWatermark ? records.shift() : undefined
      if (record === undefined) break
      builder.add(record.value, record, record.key)
      bytes += estimateBytes(record.value)
    }
    return { edge, channel: undefined, batch: builder.take(NOT_STARTED), restoredWatermark, nextIndex: 0 }
  }
}

/** Appends the unprocessed records of a batch to `records`. */
export function pushRecords(
  { edge, batch, nextIndex }: Pick<InputBatch, 'batch' | 'nextIndex'> & { edge: Pick<PlanEdge, 'partitioning'> },
  records: RecordQueue,
): void {
  const { values, keys, recordMetadata, origins } = batch
  for (const [originIndex, { start, origin }] of origins.entries()) {
    const end = origins[originIndex + 1]?.start ?? values.length
    for (let index = Math.max(start, nextIndex); index < end; index++) {
      const offset = index * METADATA_PER_RECORD
      const metadata = {
        origin,
        timestamp: recordMetadata[offset + TIMESTAMP_OFFSET]!,
        outputWatermark: recordMetadata[offset + WATERMARK_OFFSET]!,
        position: recordMetadata[offset + POSITION_OFFSET]!,
      }
      records.push(values[index], metadata, keys[index], edge.partitioning === 'forward' && !isPlainData(values[index]))
    }
  }
}
