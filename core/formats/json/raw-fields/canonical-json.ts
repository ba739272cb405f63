// The canonical form of a JSON value is the text that `json()` writes for it.

import type { Slab } from '../../slab.ts'
import type { LargeIntegers } from '../large-integers.ts'
import { parseJson } from '../parse.ts'
import { MAX_EXACT_DIGITS } from '../scanner.ts'
import {
  BACKSLASH,
  decodeEscape,
  getEscapeLength,
  isDigit,
  isExponentByte,
  isWhitespace,
  MINUS,
  POINT,
  QUOTE,
  ZERO,
} from '../syntax.ts'
import { MAX_ESCAPE_BYTES, putCodePoint, writeAscii } from '../write-scalars.ts'

/** `JSON.stringify` writes a number below 1 with more leading zeros than this in exponent notation. */
const MAX_LEADING_ZEROS = 5

/**
 * Appends the JSON in `bytes[offset, end)` to `out` without whitespace, and with canonical strings and numbers. It must
 * be valid, and its numbers finite.
 */
export function writeCanonicalJson(
  out: Slab,
  bytes: Buffer,
  offset: number,
  end: number,
  largeIntegers: LargeIntegers,
): void {
  while (offset < end) {
    const byte = bytes[offset]!
    if (byte === QUOTE) offset = writeCanonicalString(out, bytes, offset, end)
    else if (byte === MINUS || isDigit(byte)) offset = writeCanonicalNumber(out, bytes, offset, end, largeIntegers)
    else {
      if (!isWhitespace(byte)) out.writeByte(byte)
      offset++
    }
  }
}

/** Returns the offset after the string. Its canonical form is never longer than its source. */
function writeCanonicalString(out: Slab, bytes: Buffer, quote: number, end: number): number {
  let position = out.reserve(end - quote + MAX_ESCAPE_BYTES)
  const { view } = out
  view.setUint8(position++, QUOTE)
  for (let offset = quote + 1; ;) {
    const byte = bytes[offset]!
    if (byte !== BACKSLASH) {
      view.setUint8(position++, byte)
      offset++
      if (byte !== QUOTE) continue
      out.position = position
      return offset
    }
    let codePoint = decodeEscape(bytes, offset)
    offset += getEscapeLength(bytes, offset)
    const nextUnit = (codePoint & 0xfc00) === 0xd800 ? decodeEscape(bytes, offset) : 0
    if (nextUnit >= 0xdc00 && nextUnit <= 0xdfff) {
      codePoint = 0x10000 + ((codePoint & 0x3ff) << 10) + (nextUnit & 0x3ff)
      offset += getEscapeLength(bytes, offset)
    }
    position = putCodePoint(view, position, codePoint)
  }
}

/** Returns the offset after the number. */
function writeCanonicalNumber(
  out: Slab,
  bytes: Buffer,
  start: number,
  end: number,
  largeIntegers: LargeIntegers,
): number {
  const numberEnd = findNumberEnd(bytes, start, end)
  if (!isShortDecimal(bytes, start, numberEnd))
    writeAscii(out, String(parseJson(bytes, start, numberEnd, largeIntegers)))
  else for (let offset = start; offset < numberEnd; offset++) out.writeByte(bytes[offset]!)
  return numberEnd
}

/** Returns the end of the bytes that may belong to a number at `offset`, or `offset` if none starts there. */
export function findNumberEnd(bytes: Buffer, offset: number, end: number): number {
  if (bytes[offset] !== MINUS && !isDigit(bytes[offset]!)) return offset
  while (offset < end && (bytes[offset] === POINT || isExponentByte(bytes[offset]!))) offset++
  return offset
}

/** True only for a number that `JSON.stringify` writes as `bytes[start, end)`, in at most `MAX_EXACT_DIGITS` digits. */
export function isShortDecimal(bytes: Buffer, start: number, end: number): boolean {
  const first = bytes[start] === MINUS ? start + 1 : start
  let offset = first
  while (offset < end && isDigit(bytes[offset]!)) offset++
  if (offset === first || end - first > MAX_EXACT_DIGITS) return false
  const startsWithZero = bytes[first] === ZERO
  if (offset === end) return !startsWithZero || end - start === 1
  if (bytes[offset] !== POINT || (startsWithZero && offset > first + 1)) return false
  const fraction = ++offset
  while (startsWithZero && offset < end && bytes[offset] === ZERO) offset++
  if (offset - fraction > MAX_LEADING_ZEROS) return false
  while (offset < end && isDigit(bytes[offset]!)) offset++
  return offset === end && end > fraction && bytes[end - 1] !== ZERO
}
