import { decodeLatin1 } from '../../util/short-strings.ts'
import { appendCodeUnit, appendUtf8, buildString, MAX_CODE_UNITS } from '../utf16-builder.ts'
import { decodeUtf8 } from '../utf8.ts'
import { mayContainLargeInteger, parseWithBigints, restoreInteger, type LargeIntegers } from './large-integers.ts'
import { decodedStringCache, MIN_CACHED_RECORD_BYTES } from './string-cache.ts'
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  countPlainAsciiBytes,
  countUnmarkedBytes,
  decodeEscape,
  getEscapeLength,
  HIGH_BITS,
  isDigit,
  isExponentByte,
  isExponentMark,
  isWhitespace,
  isSpecial,
  markSpecialBytes,
  OPEN_ARRAY,
  OPEN_OBJECT,
  POINT,
  QUOTE,
  ZERO,
} from './syntax.ts'

/** A double represents every integer of this many digits exactly. */
export const MAX_EXACT_DIGITS = 15
const POWERS_OF_TEN = Float64Array.from({ length: MAX_EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`))

const unescaped = Buffer.alloc(MAX_CODE_UNITS + 4)
const unescapedView = new DataView(unescaped.buffer, unescaped.byteOffset, unescaped.length)

/** Thrown for any input that the generated reader does not handle, whether or not it is valid JSON. */
export const SHAPE_MISMATCH = new Error('The record does not have the compiled shape')

/**
 * Reads JSON values from bytes for the code that compile-reader.ts generates, which references these members by name.
 * Each read method expects `position` at the first byte of a value and advances it past the last. The result may exceed
 * `end`, so the caller must check the final position.
 */
export class Scanner {
  position = 0
  end = 0
  /** The number of values in the current record that were passed to `JSON.parse`. */
  fallbackCount = 0
  /** Whether the record has a bigint or an infinity where its shape has a number, or a raw field that was decoded. */
  hasIrregularValue = false
  isCachingStrings = false

  constructor(readonly largeIntegers: LargeIntegers = 'bigint') {}

  beginRecord(bytes: Buffer, start: number, end: number): void {
    this.end = end
    this.fallbackCount = 0
    this.hasIrregularValue = false
    this.isCachingStrings =
      end - start >= MIN_CACHED_RECORD_BYTES && decodedStringCache.beginDecoding(bytes, start, end)
  }

  readString(bytes: Buffer, view: DataView): string {
    const start = this.position + 1
    const stop = findSpecialByte(bytes, view, start, this.end, HIGH_BITS)
    if (bytes[stop] === QUOTE) return this.finishString(decodeLatin1(bytes, start, stop), stop, true)
    const escapedAscii = bytes[stop] === BACKSLASH ? this.readEscapedAscii(bytes, view) : undefined
    return escapedAscii ?? this.readComplexString(bytes, view, findSpecialByte(bytes, view, stop, this.end, 0))
  }

  /**
   * Reads a number that is not a short integer.
   * `value` is the value of the digits in `[first, offset)`, or NaN if the fast path does not apply. The result is
   * exact: the digits and the power of ten are both exact doubles, so their quotient is correctly rounded.
   */
  readNumberTail(bytes: Buffer, first: number, offset: number, value: number): number | bigint {
    const { end, position } = this
    if (offset === end || bytes[offset] !== POINT) {
      const isInteger = offset > first && bytes[first] !== ZERO && (offset === end || !isExponentMark(bytes[offset]!))
      return isInteger ? this.readLongInteger(bytes, offset) : this.readNumberWithFallback(bytes, offset)
    }
    const fraction = ++offset
    for (; offset < end && isDigit(bytes[offset]!); offset++) value = value * 10 + (bytes[offset]! - ZERO)
    const isSimple = value >= 0 && offset > fraction && offset - first - 1 <= MAX_EXACT_DIGITS
    if (!isSimple || (offset < end && isExponentMark(bytes[offset]!))) return this.readNumberWithFallback(bytes, offset)
    this.position = offset
    return (first === position ? value : -value) / POWERS_OF_TEN[offset - fraction]!
  }

  /** Reads an object or array of opaque shape with `JSON.parse`. */
  readContainer(bytes: Buffer): unknown {
    const start = this.position
    let depth = 0
    let offset = start
    do {
      const byte = bytes[offset++]
      if (byte === QUOTE) offset = this.findStringEnd(bytes, offset)
      else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--
    } while (depth > 0 && offset < this.end)
    const source = this.consumeForFallback(bytes, offset)
    const needsBigints = this.largeIntegers === 'bigint' && mayContainLargeInteger(bytes, start, offset)
    return needsBigints ? parseWithBigints(source) : JSON.parse(source)
  }

  /** Returns the first position at or after `offset` that is not whitespace. */
  skipWhitespace(bytes: Buffer, offset: number): number {
    while (offset < this.end && isWhitespace(bytes[offset]!)) offset++
    return offset
  }

  /** Returns the position after `byte`. Throws unless `byte` is the next byte other than whitespace. */
  skipExpected(bytes: Buffer, offset: number, byte: number): number {
    offset = this.skipWhitespace(bytes, offset)
    if (bytes[offset] !== byte) throw SHAPE_MISMATCH
    return offset + 1
  }

  /** Reads a string that is ASCII but for escapes of one letter, in one pass. Returns undefined for any other. */
  private readEscapedAscii(bytes: Buffer, view: DataView): string | undefined {
    let offset = this.position + 1
    let length = 0
    let isCanonical = true
    // A word may extend past the end of the record, but not past that of the buffer.
    const end = Math.min(this.end, bytes.length - 3, offset + MAX_CODE_UNITS)
    while (offset < end) {
      const word = view.getInt32(offset, true)
      unescapedView.setInt32(length, word, true)
      const plainByteCount = countPlainAsciiBytes(word)
      // With constant steps, the next load does not wait for the count.
      if (plainByteCount === 4) {
        offset += 4
        length += 4
        continue
      }
      offset += plainByteCount
      length += plainByteCount
      if (offset >= end) break
      if (bytes[offset] === QUOTE) return this.finishString(decodeLatin1(unescaped, 0, length), offset, isCanonical)
      const code = getEscapeLength(bytes, offset) === 2 ? decodeEscape(bytes, offset) : -1
      if (code < 0) break
      unescaped[length++] = code
      offset += 2
      isCanonical &&= isSpecial(code)
    }
    return undefined
  }

  /** Reads a string with escapes or non-ASCII characters. `stop` is the position of its first special byte. */
  private readComplexString(bytes: Buffer, view: DataView, stop: number): string {
    const start = this.position + 1
    let length = 0
    let isCanonical = true
    for (let offset = start; stop - start < MAX_CODE_UNITS; stop = findSpecialByte(bytes, view, offset, this.end, 0)) {
      length = appendUtf8(length, bytes, view, offset, stop)
      if (bytes[stop] === QUOTE) return this.finishString(buildString(length), stop, isCanonical)
      const unit = decodeEscape(bytes, stop)
      if (unit < 0) throw SHAPE_MISMATCH
      length = appendCodeUnit(length, unit)
      offset = stop + getEscapeLength(bytes, stop)
      isCanonical &&= offset === stop + 2 && isSpecial(unit)
    }
    return JSON.parse(this.consumeForFallback(bytes, this.findStringEnd(bytes, start))) as string
  }

  /** Advances past the closing `quote`. `isCanonical` is true if the source bytes equal `JSON.stringify(text)`. */
  private finishString(text: string, quote: number, isCanonical: boolean): string {
    if (this.isCachingStrings && isCanonical) decodedStringCache.add(text, this.position, quote + 1)
    this.position = quote + 1
    return text
  }

  /** Reads a valid integer literal of more than `MAX_EXACT_DIGITS` digits, which ends at `end`. */
  private readLongInteger(bytes: Buffer, end: number): number | bigint {
    const source = decodeLatin1(bytes, this.position, end)
    const rounded = Number(source)
    const value = this.largeIntegers === 'bigint' ? restoreInteger(rounded, source) : rounded
    this.hasIrregularValue ||= !Number.isFinite(value)
    this.position = end
    return value
  }

  private readNumberWithFallback(bytes: Buffer, offset: number): number {
    while (offset < this.end && isExponentByte(bytes[offset]!)) offset++
    return JSON.parse(this.consumeForFallback(bytes, offset)) as number
  }

  private findStringEnd(bytes: Buffer, offset: number): number {
    while (offset < this.end && bytes[offset] !== QUOTE) offset += bytes[offset] === BACKSLASH ? 2 : 1
    return offset + 1
  }

  /** Advances to `end`, and returns the skipped text for `JSON.parse`. */
  private consumeForFallback(bytes: Buffer, end: number): string {
    const start = this.position
    if (end > this.end) throw SHAPE_MISMATCH
    this.position = end
    this.fallbackCount++
    return decodeUtf8(bytes, start, end)
  }
}

/**
 * Returns the offset of the next quote, backslash or control character, and throws if there is none before `end`. If
 * `stopBits` is `HIGH_BITS` instead of 0, it also stops at a byte that is not ASCII.
 */
export function findSpecialByte(bytes: Buffer, view: DataView, offset: number, end: number, stopBits: number): number {
  for (; offset + 8 <= end; offset += 8) {
    const low = markSpecialBytes(view.getInt32(offset, true), stopBits)
    const high = markSpecialBytes(view.getInt32(offset + 4, true), stopBits)
    if ((low | high) === 0) continue
    // Selects the word without a branch, which would often be mispredicted.
    const lowMask = (low | (0 - low)) >> 31
    return offset + (4 & ~lowMask) + countUnmarkedBytes(low | (high & ~lowMask))
  }
  while (offset < end && !isSpecial(bytes[offset]!) && (bytes[offset]! & stopBits) === 0) offset++
  if (offset >= end) throw SHAPE_MISMATCH
  return offset
}
