import { MillraceError } from '../../../core/util/errors.ts'
import { describePartition, type TopicPartition } from '../client/partitions.ts'
import { BatchBuilder, RECORD_OVERHEAD_BYTES, type EncodedRecord } from '../records/batch-builder.ts'
import type { FramedBatch, OutgoingBatch } from '../records/framed-batch.ts'
import { DEFAULT_BATCH_LIMIT_BYTES } from './framing.ts'

const SEQUENCE_RANGE = 2 ** 31

/** Tracks one write, which completes when every batch that contains its records is acknowledged. */
export interface WriteCompletion {
  pendingBatchCount: number
  resolve(): void
}

interface QueuedBatch {
  readonly batch: OutgoingBatch
  readonly completions: WriteCompletion[]
  /** Set while records may be added. A batch must not change once it has been sent, or the broker could not detect a duplicate. */
  builder: BatchBuilder | undefined
}

/** The queued batches of one partition. Only the oldest is ever in flight, so retries preserve the order. */
export class PartitionQueue implements TopicPartition {
  /** The base sequence number of the oldest batch. */
  sequence = 0
  /** How many times the epoch was bumped to reset the sequence number. */
  epochBumpCount = 0
  /** The base offset of the last acknowledged batch. */
  lastBatchOffset = -1
  private readonly batches: QueuedBatch[] = []
  private batchLimitBytes = DEFAULT_BATCH_LIMIT_BYTES
  /** The size of the smallest batch that the broker has rejected as too large. */
  private rejectedBytes = Infinity
  private lastBatchBytes = 0

  constructor(
    readonly topic: string,
    readonly topicId: string,
    readonly partition: number,
  ) {}

  get isEmpty(): boolean {
    return this.batches.length === 0
  }

  add(record: EncodedRecord, codecId: number, completion: WriteCompletion): void {
    const { completions } = this.append(this.batches, record, codecId)
    if (completions[completions.length - 1] === completion) return
    completions.push(completion)
    completion.pendingBatchCount++
  }

  /** The codec of `batch` must have been loaded. */
  addBatch(batch: FramedBatch, completion: WriteCompletion): void {
    if (batch.size >= this.rejectedBytes) {
      for (const record = batch.openCursor(); record.next();) this.add(record, batch.codecId, completion)
      return
    }
    this.batches.push({ batch, completions: [completion], builder: undefined })
    completion.pendingBatchCount++
  }

  /** Closes the oldest batch to further records, and returns it. */
  seal(): OutgoingBatch {
    const head = this.batches[0]!
    head.builder = undefined
    return head.batch
  }

  acknowledge(baseOffset: number): void {
    this.lastBatchOffset = baseOffset
    const { batch, completions } = this.batches.shift()!
    this.sequence = (this.sequence + batch.recordCount) % SEQUENCE_RANGE
    this.lastBatchBytes = batch.size
    for (const completion of completions) if (--completion.pendingBatchCount === 0) completion.resolve()
  }

  /** Splits the oldest batch into smaller ones, after the broker has rejected it as too large. */
  split(): void {
    const { batch, completions } = this.batches[0]!
    if (batch.recordCount === 1)
      throw this.createRecordError("It is over the topic's max.message.bytes: raise that, or shrink it")
    this.rejectedBytes = Math.min(this.rejectedBytes, batch.size)
    this.batchLimitBytes = Math.min(this.batchLimitBytes, batch.size >> 1)
    const parts: QueuedBatch[] = []
    for (const record = batch.openCursor(); record.next();) this.append(parts, record, batch.codecId)
    parts.at(-1)!.completions.push(...completions)
    this.batches.splice(0, 1, ...parts)
  }

  /** An error that names the record at `index` in the oldest batch. */
  createRecordError(reason: string, index = 0): MillraceError {
    const record = this.batches[0]!.batch.openCursor()
    while (record.next() && record.offset < index);
    const key = record.getKey()?.toString('utf8', 0, 100)
    const size = record.recordEnd - record.bodyStart
    return new MillraceError(
      'OUTPUT_REFUSED',
      `Kafka refused a record of ${size} bytes with ${key === undefined ? 'no key' : `key ${JSON.stringify(key)}`} ` +
        `for ${describePartition(this)}. ${reason}`,
    )
  }

  private append(batches: QueuedBatch[], record: EncodedRecord, codecId: number): QueuedBatch {
    const size = record.recordEnd - record.bodyStart + RECORD_OVERHEAD_BYTES
    let last = batches.length > 0 ? batches[batches.length - 1] : undefined
    if (!last?.builder || last.builder.codecId !== codecId || last.builder.size + size > this.batchLimitBytes) {
      // The initial capacity follows the previous batch, since growing the buffer copies it.
      const expected = Math.min(Math.ceil((last?.batch.size ?? this.lastBatchBytes) * 1.25), this.batchLimitBytes)
      const builder = new BatchBuilder(codecId, Math.max(expected, size))
      batches.push((last = { batch: builder, completions: [], builder }))
    }
    last.builder!.add(record)
    return last
  }
}
