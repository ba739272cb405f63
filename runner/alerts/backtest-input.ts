import { isBadRecord } from '../../core/formats/bad-record.ts'
import type { Format } from '../../core/spi/format.ts'
import type { Source, SourceContext, SourcePartition } from '../../core/spi/source.ts'
import { getErrorMessage } from '../../core/util/errors.ts'
import { describeInvalidTimestamp, toEpochMillis } from '../../runtime/time/timestamps.ts'

const MAX_BAD_RECORD_EXAMPLES = 3
/** A record's event time may be this far ahead of the time at which Kafka received it: the default `maxFutureSkew`. */
export const MAX_FUTURE_SKEW_MS = 3_600_000

/** Stands for a record that did not decode, until its position is known. */
class UndecodableRecord {
  constructor(readonly reason: string) {}
}

/** In epoch milliseconds. `to` is exclusive. */
export interface TimeRange {
  readonly from: number
  readonly to: number
}

/**
 * Filters and counts the input of a backtest, before it reaches the job. A record outside the range must not move event
 * time, or every group would seem silent at its end. A bad record is skipped, as the alert job's dead letters are.
 */
export class BacktestInput {
  recordCount = 0
  outOfRangeCount = 0
  badRecordCount = 0
  /** The position and reason of the first few. */
  readonly badRecordExamples: string[] = []
  byteCount = 0
  minTimestamp = Infinity
  maxTimestamp = -Infinity
  /** The most that a record has trailed the newest one of its partition. */
  maxOutOfOrdernessMs = 0
  /** The job sets later records aside, so they count in neither the time range nor the disorder. */
  private readonly maxValidTimestamp = Date.now() + MAX_FUTURE_SKEW_MS

  constructor(
    private readonly range: TimeRange,
    /** Undefined for the source's own timestamps. */
    private readonly extractTimestamp: ((record: unknown) => unknown) | undefined,
  ) {}

  wrapFormat(format: Format<unknown>): Format<unknown> {
    return {
      encode: (value, context) => format.encode(value, context),
      decode: (bytes, start, end, context) => {
        this.byteCount += end - start + 1
        try {
          return format.decode(bytes, start, end, context)
        } catch (error) {
          if (!isBadRecord(error)) throw error
          return new UndecodableRecord(getErrorMessage(error))
        }
      },
    }
  }

  wrapSource(source: Source<unknown>): Source<unknown> {
    const open = (context: SourceContext<unknown>): ReturnType<Source<unknown>['open']> =>
      source.open({
        ...context,
        addPartition: (name, unit = 'offset') =>
          this.filterPartition(context.addPartition(name, unit), `${name}, ${unit}`),
      })
    return { ...source, open }
  }

  private filterPartition(partition: SourcePartition<unknown>, origin: string): SourcePartition<unknown> {
    const emit = partition.emit.bind(partition)
    let newestTimestamp = -Infinity
    partition.emit = (value, position, sourceTimestamp) => {
      const timestamp = this.readTimestamp(value, sourceTimestamp)
      if (typeof timestamp === 'string') {
        if (++this.badRecordCount <= MAX_BAD_RECORD_EXAMPLES)
          this.badRecordExamples.push(`${origin} ${position}: ${timestamp}`)
      } else if (timestamp < this.range.from || timestamp >= this.range.to) this.outOfRangeCount++
      else {
        if (timestamp <= this.maxValidTimestamp) {
          newestTimestamp = Math.max(newestTimestamp, timestamp)
          this.maxOutOfOrdernessMs = Math.max(this.maxOutOfOrdernessMs, newestTimestamp - timestamp)
          this.minTimestamp = Math.min(this.minTimestamp, timestamp)
          this.maxTimestamp = Math.max(this.maxTimestamp, timestamp)
        }
        this.recordCount++
        emit(value, position, timestamp)
      }
    }
    return partition
  }

  /** Returns the reason, for a bad record. */
  private readTimestamp(value: unknown, sourceTimestamp: number | undefined): number | string {
    if (value instanceof UndecodableRecord) return value.reason
    try {
      const extracted = this.extractTimestamp ? this.extractTimestamp(value) : sourceTimestamp
      const timestamp = toEpochMillis(extracted)
      return Number.isNaN(timestamp) ? describeInvalidTimestamp(extracted) : timestamp
    } catch (error) {
      return getErrorMessage(error)
    }
  }
}
