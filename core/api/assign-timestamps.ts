import { checkFunction, checkName } from '../graph/checks.ts'
import type { AssignTimestampsDescription } from '../graph/node.ts'
import { toMillis, type Duration } from '../util/duration.ts'
import { checkOptionNames } from '../util/options.ts'
import { DEFAULT_MAX_FUTURE_SKEW, type Timestamp } from './event-time.ts'

/** The options of `assignTimestamps`. */
export interface AssignTimestampsOptions<T> {
  /** Returns a record's event time. It must be pure. */
  timestamp: (value: T) => Timestamp
  /** How far a record's timestamp may trail the highest before it without being late. Default 0. */
  maxOutOfOrderness?: Duration
  /** A timestamp further ahead of both the clock and the stream does not advance the watermark. Default 1 h. */
  maxFutureSkew?: Duration
}

export function describeAssignTimestamps<T>(
  id: string,
  options: AssignTimestampsOptions<T>,
): AssignTimestampsDescription {
  checkName(id, "assignTimestamps's first argument")
  const owner = `assignTimestamps '${id}'`
  checkOptionNames(options ?? {}, ['timestamp', 'maxOutOfOrderness', 'maxFutureSkew'], owner)
  checkFunction(options?.timestamp, `${owner}: timestamp`)
  return {
    kind: 'assignTimestamps',
    id,
    timestampExtractor: options.timestamp as (value: unknown) => unknown,
    maxOutOfOrdernessMs: toMillis(options.maxOutOfOrderness ?? 0, `${owner}: maxOutOfOrderness`),
    maxFutureSkewMs: toMillis(options.maxFutureSkew ?? DEFAULT_MAX_FUTURE_SKEW, `${owner}: maxFutureSkew`),
  }
}
