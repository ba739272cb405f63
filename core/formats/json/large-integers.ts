import { isDigit, isExponentMark, MINUS, POINT, QUOTE } from './syntax.ts'

/** How an integer literal beyond the safe range is read: as a bigint, or as the nearest number. */
export type LargeIntegers = 'bigint' | 'round'

/** The digit count of 2^53. */
const MIN_UNSAFE_DIGITS = 16
/** Bounds the time to convert one literal, which grows faster than its length. */
const MAX_INTEGER_DIGITS = 10_000
const INTEGER_LITERAL = /^-?[1-9]\d*$/

/** False only if the JSON in `bytes[start, end)` has no integer literal beyond the safe range. */
export function mayContainLargeInteger(bytes: Buffer, start: number, end: number): boolean {
  // Any run of MIN_UNSAFE_DIGITS digits includes one of the sampled offsets.
  for (let offset = start + MIN_UNSAFE_DIGITS - 1; offset < end; offset += MIN_UNSAFE_DIGITS) {
    if (!isDigit(bytes[offset]!)) continue
    let runStart = offset
    while (runStart > start && isDigit(bytes[runStart - 1]!)) runStart--
    while (offset < end && isDigit(bytes[offset]!)) offset++
    if (offset - runStart < MIN_UNSAFE_DIGITS) continue
    const previous = runStart > start ? bytes[runStart - 1]! : MINUS
    const next = offset < end ? bytes[offset]! : 0
    const isFractionOrString = previous === POINT || previous === QUOTE || next === POINT || next === QUOTE
    if (!isFractionOrString && !isExponentMark(next)) return true
  }
  return false
}

/** Converts `source` to a bigint if it is an integer literal that `rounded`, its value as a number, may not equal. */
export function restoreInteger(rounded: number, source: string): number | bigint {
  if (Math.abs(rounded) <= Number.MAX_SAFE_INTEGER || !INTEGER_LITERAL.test(source)) return rounded
  const digitCount = source.length - Number(rounded < 0)
  if (digitCount <= MAX_INTEGER_DIGITS) return BigInt(source)
  throw new RangeError(`an integer has ${digitCount} digits, and the limit is ${MAX_INTEGER_DIGITS}`)
}

/** Like `JSON.parse`, but an integer literal beyond the safe range becomes a bigint. */
export function parseWithBigints(text: string): unknown {
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' ? restoreInteger(value, context!.source!) : value,
  )
}
