import { hasCode, getErrorMessage, type FormatNotReady } from '../../../core/util/errors.ts'
import type { Counter } from '../../../core/spi/metrics.ts'
import type { SourcePartition } from '../../../core/spi/source.ts'
import { isBadRecord } from '../../../core/formats/bad-record.ts'
import { NO_LEADER_EPOCH, type MemoryBudget, type PartitionBuffer } from '../fetch/partition-buffer.ts'
import type { Batch } from '../records/batch.ts'
import { ABSENT, RecordCursor } from '../records/cursor.ts'
import type { DecoderFactory, RecordDecoder } from './decoders.ts'
import type { IdentifiedSplit } from './state.ts'
import { WriteRateMeter } from './write-rate.ts'

/** The remaining record and byte budget of one `poll`, and the number of records that it has emitted. */
export interface PollBudget {
  records: number
  bytes: number
  emitted: number
}

export interface SplitReaderOwner<T> {
  readonly createDecoder: DecoderFactory<T>
  readonly maxBatchBytes: number
  readonly budget: MemoryBudget
  readonly tombstones: Counter
  /**
   * Dead-letters or skips the record under the cursor, or throws, or returns the lookup to await before it is retried.
   */
  onUndecodable(split: SplitReader<T>, reason: string): FormatNotReady | undefined
  /** The record under the cursor was passed over, as `millrace offsets skip` asked. */
  onSkipped(split: SplitReader<T>): void
  /** `decode` threw `error`, which does not indicate a bad record. Unless this throws, the record is retried later. */
  onDecodeBlocked(error: unknown): void
}

/** Decodes and emits the records of one partition, straight from the fetched bytes. */
export class SplitReader<T> {
  readonly cursor = new RecordCursor()
  readonly writeRate: WriteRateMeter
  /** The next offset to read. */
  position: number
  fromEarliest: boolean
  /** The leader epoch in which the log reached `position`. */
  private leaderEpoch: number
  private readonly decoder: RecordDecoder<T>
  /** The offsets to pass over, in ascending order. */
  private readonly skippedOffsets: number[]
  private openBatch: Batch | undefined

  constructor(
    split: IdentifiedSplit,
    readonly buffer: PartitionBuffer,
    readonly output: SourcePartition<T>,
    private readonly owner: SplitReaderOwner<T>,
  ) {
    this.position = split.offset
    this.leaderEpoch = buffer.lastFetchedEpoch = split.leaderEpoch ?? NO_LEADER_EPOCH
    this.fromEarliest = split.fromEarliest ?? false
    this.skippedOffsets = [...(split.skippedOffsets ?? [])]
    this.writeRate = new WriteRateMeter(split.writeRate, performance.now())
    this.decoder = owner.createDecoder(buffer, this.cursor)
  }

  get isFinished(): boolean {
    return this.position >= this.buffer.stopOffset
  }

  /**
   * Lower values are read first. A split that stopped within a batch comes first, so that few batches are decompressed
   * at a time.
   */
  get priority(): number {
    return this.openBatch ? -Infinity : (this.output.lead ?? -Infinity)
  }

  get split(): IdentifiedSplit {
    const { topic, topicId, partition, stopOffset } = this.buffer
    return {
      topic,
      topicId,
      partition,
      offset: this.position,
      leaderEpoch: this.leaderEpoch,
      stopOffset: stopOffset === Infinity ? undefined : stopOffset,
      fromEarliest: this.fromEarliest,
      skippedOffsets: this.skippedOffsets.filter((offset) => offset >= this.position),
      writeRate: this.writeRate.sample(performance.now()),
    }
  }

  /** Continues to read the oldest batch. Returns true if it reached the end of the batch. */
  readBatch(pollBudget: PollBudget): boolean {
    const batch = this.buffer.head!
    if (this.openBatch !== batch) this.open(batch)
    if (!this.emitRecords(pollBudget)) return false
    this.advanceTo(batch.nextOffset)
    this.closeBatch()
    this.buffer.dropHead()
    return true
  }

  /** Skips offsets that have no committed record, and updates the partition's `lag` and `caughtUp`. */
  updateProgress(): void {
    const { buffer, output } = this
    if (!buffer.head) {
      this.advanceTo(buffer.fetchOffset)
      this.leaderEpoch = buffer.lastFetchedEpoch
    }
    if (buffer.lastStableOffset === undefined) return
    output.lag = Math.max(Math.min(buffer.lastStableOffset, buffer.stopOffset) - this.position, 0)
    output.caughtUp = output.lag === 0
  }

  /** Discards the buffered batches, and resumes at `offset`. */
  seek(offset: number, leaderEpoch = NO_LEADER_EPOCH): void {
    this.closeBatch()
    this.buffer.seek(offset, leaderEpoch)
    this.position = offset
    this.leaderEpoch = leaderEpoch
  }

  /** Frees what was fetched and not read. */
  dropFetched(): void {
    this.seek(this.position, this.leaderEpoch)
  }

  private emitRecords(pollBudget: PollBudget): boolean {
    const { cursor, decoder, output } = this
    const { stopOffset } = this.buffer
    const from = this.position
    const lastByte = cursor.recordEnd + pollBudget.bytes
    let remainingRecords = pollBudget.records
    let hasMore = true
    const hasSkips = this.skippedOffsets.length > 0
    while (remainingRecords > 0 && cursor.recordEnd < lastByte && !output.paused) {
      hasMore = cursor.next() && cursor.offset < stopOffset
      if (!hasMore) break
      const { offset, timestamp } = cursor
      if (offset < from) continue
      remainingRecords--
      this.position = offset + 1
      if (hasSkips && this.consumeSkip(offset)) continue
      if (cursor.valueStart === ABSENT && decoder.skipsTombstones) {
        this.owner.tombstones.inc()
        continue
      }
      let value: T
      try {
        value = decoder.decode()
      } catch (error) {
        if (this.handleDecodeError(error)) continue
        remainingRecords = 0
        break
      }
      pollBudget.emitted++
      output.emit(value, offset, timestamp < 0 ? undefined : timestamp)
    }
    pollBudget.records = remainingRecords
    pollBudget.bytes = lastByte - cursor.recordEnd
    return !hasMore || cursor.isAtEnd
  }

  /** Returns whether the record at `offset` is to be skipped. Compaction may have removed an earlier one. */
  private consumeSkip(offset: number): boolean {
    const { skippedOffsets } = this
    while (skippedOffsets[0]! < offset) skippedOffsets.shift()
    if (skippedOffsets[0] !== offset) return false
    skippedOffsets.shift()
    this.owner.onSkipped(this)
    return true
  }

  /** Returns false if the record must be retried. */
  private handleDecodeError(error: unknown): boolean {
    const isUndecodable = isBadRecord(error) && !hasCode(error, 'CORRUPT_INPUT')
    const cause = isUndecodable ? this.owner.onUndecodable(this, getErrorMessage(error)) : error
    if (isUndecodable && !cause) return true
    this.position = this.cursor.offset
    this.cursor.unreadRecord()
    this.owner.onDecodeBlocked(cause)
    return false
  }

  private advanceTo(offset: number): void {
    this.position = Math.max(this.position, Math.min(offset, this.buffer.stopOffset))
  }

  private open(batch: Batch): void {
    this.cursor.open(batch, this.owner.maxBatchBytes)
    this.openBatch = batch
    this.leaderEpoch = batch.leaderEpoch
    if (batch.codecId !== 0) this.owner.budget.pin(this.cursor.bytes.buffer)
  }

  private closeBatch(): void {
    if (this.openBatch?.codecId) this.owner.budget.unpin(this.cursor.bytes.buffer)
    this.openBatch = undefined
    this.cursor.close()
  }
}
