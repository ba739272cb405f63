import { MillraceError } from '../util/errors.ts'

/** Creates the `OUTPUT_REFUSED` error for a value that a format cannot encode. */
export function createUnwritableError(message: string, cause?: unknown): MillraceError {
  return new MillraceError('OUTPUT_REFUSED', message, { cause })
}

/** Describes the type of `value`, as in `a Map`, without exposing its contents. */
export function describeType(value: unknown): string {
  if (value === undefined || value === null) return String(value)
  if (typeof value === 'number' && !Number.isFinite(value)) return String(value)
  const kind = typeof value === 'object' ? Object.prototype.toString.call(value).slice(8, -1) : typeof value
  return `${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}`
}
