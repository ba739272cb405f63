import { inspect } from 'node:util'
import { isDate } from 'node:util/types'

/** Each unit, with the range that the years 2001 to 2286 have in it. */
const OTHER_UNITS = [
  { unit: 'seconds', min: 1e9, conversion: 'multiply it by 1000' },
  { unit: 'microseconds', min: 1e15, conversion: 'divide it by 1000' },
  { unit: 'nanoseconds', min: 1e18, conversion: 'divide it by 1e6' },
]

/** Epoch milliseconds, or NaN for a value that is not a `Timestamp`. */
export function toEpochMillis(value: unknown): number {
  if (typeof value === 'number') return Number.isFinite(value) ? value : NaN
  if (typeof value === 'bigint') return Number(value)
  if (isDate(value)) return value.getTime()
  if (typeof value !== 'string') return NaN
  try {
    return Temporal.Instant.from(value).epochMilliseconds
  } catch {
    return NaN
  }
}

export function describeInvalidTimestamp(value: unknown): string {
  const text = inspect(value, { depth: 0, maxStringLength: 50 })
  return typeof value === 'string'
    ? `its timestamp is ${text}, not an ISO 8601 time with an offset, such as '2026-01-31T12:00:00Z'`
    : `its timestamp is ${text}, not a finite number of milliseconds or a valid Date`
}

export function describeFutureTimestamp(timestamp: number, maxFutureSkewMs: number): string {
  const reason = `its timestamp ${timestamp} is more than maxFutureSkew (${maxFutureSkewMs} ms) in the future`
  return reason + describeTimestampUnit(timestamp)
}

/** A sentence, with a leading full stop, for a timestamp that looks like one of another unit. Otherwise empty. */
export function describeTimestampUnit(timestamp: number): string {
  const other = OTHER_UNITS.find(({ min }) => timestamp >= min && timestamp < min * 10)
  if (!other) return ''
  return `. The timestamp looks like epoch ${other.unit}, but event time is in epoch milliseconds: ${other.conversion}`
}

/** For messages: the number, and the time that it stands for. */
export function formatTimestamp(timestamp: number): string {
  const date = new Date(timestamp)
  return Number.isNaN(date.getTime()) ? String(timestamp) : `${timestamp} (${date.toISOString()})`
}
