import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import type { Source, SourcePartition, SourceReader } from '../../core/spi/source.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { Emit, OperatorContext } from '../operators/operator.ts'
import type { EventTime } from '../../core/api/event-time.ts'
import { describeInvalidTableRecord } from '../tables/table-input.ts'
import { PartitionWatermark } from './partition-watermark.ts'
import { MAX_TIME_MS } from './record-time.ts'
import type { SourceWatermarks } from './source-watermarks.ts'
import { describeFutureTimestamp, describeInvalidTimestamp, toEpochMillis } from './timestamps.ts'
import type { OperatorInstance } from '../task/operator-instance.ts'

/** What the partitions of one source share on one subtask. */
export interface SourcePartitionContext {
  readonly instance: OperatorInstance
  readonly context: OperatorContext
  readonly eventTime: EventTime
  /** Whether the timestamps of the source's own records advance the watermark. */
  readonly advancesOnEmit: boolean
  readonly watermarks: SourceWatermarks
  readonly reader: SourceReader | undefined
  /** A later timestamp is beyond `maxFutureSkew`. */
  maxPlausibleTimestamp: number
}

/** The entry point of one partition's records into the job. It assigns their timestamps and advances the watermark. */
export class Partition extends PartitionWatermark implements SourcePartition<unknown> {
  lag: number | undefined = undefined
  protected readonly cursor: Cursor
  private readonly forward: Emit
  readonly origin: string
  private hasWarnedOfFutureRecord = false

  constructor(
    name: string,
    unit: string,
    private readonly source: SourcePartitionContext,
  ) {
    super(name)
    this.cursor = source.context.cursor
    const { emit } = source.context
    this.forward = source.instance.node.isTableSource ? (value) => this.forwardTableRecord(value, emit) : emit
    this.origin = source.instance.createOrigin(name, unit)
  }

  emit(value: unknown, position: number, sourceTimestamp?: number): void {
    const { cursor, source } = this
    source.instance.records++
    cursor.origin = this.origin
    cursor.position = position
    const { timestampExtractor: timestampOf } = source.eventTime
    const timestamp = timestampOf === undefined ? (sourceTimestamp ?? NaN) : this.extractTimestamp(timestampOf, value)
    if (timestamp === undefined) return
    cursor.timestamp = timestamp
    if (!source.advancesOnEmit) this.forward(value)
    else if (timestamp > source.maxPlausibleTimestamp) this.emitFutureRecord(value)
    else {
      this.newRecordCount++
      this.forward(value)
      this.advance(timestamp, position)
    }
  }

  finish(): void {
    this.source.watermarks.remove(this)
  }

  /** If the reader does not take an invalid record, the table fails the job. */
  private forwardTableRecord(record: unknown, emit: Emit): void {
    const reason = describeInvalidTableRecord(record)
    if (reason === undefined || !this.reject(reason, false)) emit(record)
  }

  protected advance(timestamp: number, position: number): void {
    const { cursor, source } = this
    const watermark = timestamp - source.eventTime.maxOutOfOrdernessMs - 1
    if (!(watermark > this.recordWatermark)) return
    this.recordWatermark = watermark
    if (watermark > this.lead) this.lead = watermark
    source.maxPlausibleTimestamp = Math.max(source.maxPlausibleTimestamp, timestamp + source.eventTime.maxFutureSkewMs)
    let limit = Math.min(watermark, this.watermarkLimit)
    const { discovery } = source.watermarks
    if (discovery !== undefined) {
      if (position < this.discoveredEnd)
        discovery.watermark = Math.max(discovery.watermark, watermark - discovery.delayMs)
      limit = Math.min(limit, discovery.watermark)
    }
    if (limit > cursor.watermark) cursor.watermark = cursor.outputWatermark = limit
  }

  /** Returns undefined if the record was dead-lettered, or the reader rejected it. */
  private extractTimestamp(timestampOf: (value: unknown) => unknown, value: unknown): number | undefined {
    let reason: string
    try {
      const extracted = timestampOf(value)
      const timestamp = toEpochMillis(extracted)
      if (!Number.isNaN(timestamp)) return timestamp
      reason = describeInvalidTimestamp(extracted)
    } catch (error) {
      reason = `its timestamp could not be read (${getErrorMessage(error)})`
    }
    const { context, instance } = this.source
    // Unlike the reader's dead letters, these count towards `maxFailureRate`.
    if (context.hasDeadLetters && (instance.node.connector as Source<unknown>).deadLetterQueue) {
      context.failRecord(new MillraceError('BAD_RECORD', reason))
      return undefined
    }
    if (this.reject(reason, false)) return undefined
    throw instance.wrapError(
      new MillraceError('BAD_RECORD', `${reason}. Correct the record, or give the source a dead-letter topic`),
    )
  }

  /** Such a record must not advance the watermark, or all valid records would become late. */
  private emitFutureRecord(value: unknown): void {
    const { context, eventTime } = this.source
    const { timestamp, position } = this.cursor
    const reason = describeFutureTimestamp(timestamp, eventTime.maxFutureSkewMs)
    context.counter('future_records').inc()
    const sideOutput = eventTime.futureTag === undefined ? undefined : context.sideOutputs.get(eventTime.futureTag)
    if (sideOutput) return sideOutput(value)
    if (this.reject(reason, true)) return
    if (!this.hasWarnedOfFutureRecord) {
      this.hasWarnedOfFutureRecord = true
      context.log.warn(
        { operator: context.operatorId },
        `The record at ${this.origin} ${position} does not move the watermark: ${reason}`,
      )
    }
    // A reader that declined to reject the record expects the job to continue, and windows throw above MAX_TIME_MS.
    if (this.source.reader?.reject) this.cursor.timestamp = Math.min(timestamp, MAX_TIME_MS)
    this.forward(value)
  }

  /** Passes the current record to the reader's `reject`. Returns false if the reader does not take it. */
  private reject(reason: string, isUsable: boolean): boolean {
    const { reader } = this.source
    return reader?.reject !== undefined && (reader.reject(reason, isUsable) !== false || !isUsable)
  }
}

/** A partition whose watermark follows the timestamps that a chained `assignTimestamps` gives its records. */
export class AssignedTimePartition extends Partition {
  private isEmitting = false

  override emit(value: unknown, position: number, sourceTimestamp?: number): void {
    this.isEmitting = true
    super.emit(value, position, sourceTimestamp)
    this.isEmitting = false
  }

  advanceByAssigned(timestamp: number): void {
    const { cursor } = this
    const { watermark, outputWatermark } = cursor
    this.newRecordCount++
    this.advance(timestamp, cursor.position)
    // The record was queued, and those of other partitions may be queued behind it. The chain's progress allows for that.
    if (!this.isEmitting) Object.assign(cursor, { watermark, outputWatermark })
  }
}
