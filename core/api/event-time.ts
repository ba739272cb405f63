import type { SideOutput } from './side-output.ts'
import { toMillis, type Duration } from '../util/duration.ts'
import { checkOptionNames } from '../util/options.ts'
import { checkFunction } from '../graph/checks.ts'

export const DEFAULT_IDLE_TIMEOUT_MS = 5000
export const DEFAULT_MAX_FUTURE_SKEW = '1h'
/** The longest window or join interval. Its sum with any valid timestamp is still an exact integer. */
export const MAX_SPAN_MS = 1e14

const OPTION_NAMES = ['timestamp', 'maxOutOfOrderness', 'idleTimeout', 'advanceWhenIdle', 'maxFutureSkew', 'futureData']

/** What a `timestamp` function may return: epoch milliseconds, a `Date`, or an ISO 8601 string with an offset. */
export type Timestamp = number | bigint | Date | string

/** The options of `fromSource`, which determine the timestamps and watermarks of a source's records. */
export interface EventTimeOptions<T> {
  /**
   * Returns a record's event time. It must be pure: it must neither modify the record nor keep a reference to it.
   * Default: the source's own timestamp, such as that of the Kafka record.
   */
  timestamp?: (value: T) => Timestamp
  /** How far a record's timestamp may trail the highest in its partition without being late. Default 0. */
  maxOutOfOrderness?: Duration
  /**
   * How long a partition must have had nothing to read before its watermark follows that of its source, and how far it
   * then trails the source's. Default 5 s; with `Infinity` a partition is never idle.
   */
  idleTimeout?: Duration
  /** Once the whole source has had nothing to read for this long, its event time advances with the clock. Default: never. */
  advanceWhenIdle?: Duration
  /** How far a timestamp may be ahead of both the clock and the stream. Default 1 h; `Infinity` disables the check. */
  maxFutureSkew?: Duration
  /**
   * Receives the records beyond `maxFutureSkew`. Default: the dead-letter topic; without one they are processed, but do
   * not advance the watermark.
   */
  futureData?: SideOutput<T>
}

/** The resolved `EventTimeOptions`. Durations are in milliseconds. */
export interface EventTime {
  /** Whether the job set any of the options. */
  readonly isDeclared: boolean
  /** Set by the execution plan if an `assignTimestamps` advances the watermarks of the source's partitions. */
  readonly isAssignedDownstream?: boolean
  readonly timestampExtractor: ((value: unknown) => unknown) | undefined
  readonly maxOutOfOrdernessMs: number
  readonly idleTimeoutMs: number
  readonly advanceWhenIdleMs: number
  readonly maxFutureSkewMs: number
  /** The name of the `futureData` side output. */
  readonly futureTag: string | undefined
}

export function resolveEventTime(options: EventTimeOptions<unknown> = {}, sourceId: string): EventTime {
  const owner = `Source '${sourceId}'`
  checkOptionNames(options, OPTION_NAMES, owner)
  if (options.timestamp !== undefined) checkFunction(options.timestamp, `${owner}: timestamp`)
  return {
    isDeclared: Object.keys(options).length > 0,
    timestampExtractor: options.timestamp,
    maxOutOfOrdernessMs: toMillis(options.maxOutOfOrderness ?? 0, `${owner}: maxOutOfOrderness`),
    idleTimeoutMs: toMillis(options.idleTimeout ?? DEFAULT_IDLE_TIMEOUT_MS, `${owner}: idleTimeout`),
    advanceWhenIdleMs: toMillis(options.advanceWhenIdle ?? Infinity, `${owner}: advanceWhenIdle`),
    maxFutureSkewMs: toMillis(options.maxFutureSkew ?? DEFAULT_MAX_FUTURE_SKEW, `${owner}: maxFutureSkew`),
    futureTag: options.futureData?.name,
  }
}
