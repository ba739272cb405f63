import { inspect } from 'node:util'
import parse from 'parse-duration'
import { MillraceError } from './errors.ts'

/** Milliseconds, or a string such as `'5s'` or `'1h 30m'`. */
export type Duration = number | string

// `parse-duration` ignores unknown units, so it would accept "5 secnods 3ms" as 3 ms.
const DURATION_PATTERN =
  /^(\s*\d+(\.\d+)?\s*(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?))+\s*$|^\d+$/

const MAX_TIMER_MS = 24 * 86_400_000

/** Converts a non-negative duration to milliseconds. `name` identifies the option in the `INVALID_OPTION` error. */
export function toMillis(duration: Duration, name: string): number {
  const millis = typeof duration === 'string' && DURATION_PATTERN.test(duration) ? parse(duration) : duration
  if (typeof millis === 'number' && millis >= 0) return millis
  throw new MillraceError(
    'INVALID_OPTION',
    `${name} must be milliseconds or a duration such as '5s', not ${inspect(duration)}`,
  )
}

export function toPositiveMillis(duration: Duration, name: string): number {
  const millis = toMillis(duration, name)
  if (millis > 0 && millis < Infinity) return millis
  throw new MillraceError('INVALID_OPTION', `${name} must be finite and longer than zero, not ${inspect(duration)}`)
}

/**
 * As `toMillis`, for a timer's delay: positive and at most 24 days, since Node fires a timer of 25 days or more
 * immediately.
 */
export function toTimerMillis(duration: Duration, name: string): number {
  const millis = toPositiveMillis(duration, name)
  if (millis <= MAX_TIMER_MS) return millis
  throw new MillraceError('INVALID_OPTION', `${name} must be at most 24 days, not ${inspect(duration)}`)
}

/** As `toMillis`, but it may be negative, as in `'-5s'`. */
export function toSignedMillis(duration: Duration, name: string): number {
  if (typeof duration === 'number' && duration < 0) return duration
  const isNegative =
    typeof duration === 'string' && duration.startsWith('-') && DURATION_PATTERN.test(duration.slice(1))
  return isNegative ? 0 - toMillis(duration.slice(1), name) : toMillis(duration, name)
}
