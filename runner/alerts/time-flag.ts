import { inspect } from 'node:util'
import { toMillis } from '../../core/util/duration.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { toEpochMillis } from '../../runtime/time/timestamps.ts'

/**
 * Returns the epoch milliseconds of an ISO 8601 time with an offset, a date (at midnight UTC), epoch milliseconds, or a
 * duration before now. `name` identifies the option in the error.
 */
export function parseTimeFlag(text: string, name: string): number {
  const trimmed = text.trim()
  if (/^\d+$/.test(trimmed)) return Number(trimmed)
  const time = toEpochMillis(/^\d{4}-\d\d-\d\d$/.test(trimmed) ? `${trimmed}T00:00Z` : trimmed)
  if (!Number.isNaN(time)) return time
  try {
    return Math.round(Date.now() - toMillis(trimmed, name))
  } catch {
    throw new MillraceError(
      'INVALID_OPTION',
      `${name} must be a time with an offset (2026-01-31T12:00Z), a date, epoch milliseconds or a duration before now (2h), not ${inspect(text)}`,
    )
  }
}
