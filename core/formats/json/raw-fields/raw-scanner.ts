import { isUtf8 } from 'node:buffer'
import { decodeLatin1 } from '../../../util/short-strings.ts'
import { Slab } from '../../slab.ts'
import { parseJson } from '../parse.ts'
import { RawJson } from '../raw-json.ts'
import { findSpecialByte, SHAPE_MISMATCH, type Scanner } from '../scanner.ts'
import { decodedStringCache } from '../string-cache.ts'
import { decodeEscape, getEscapeLength, isDigit, isSpecial, QUOTE } from '../syntax.ts'
import { findNumberEnd, isShortDecimal, writeCanonicalJson } from './canonical-json.ts'

/** The raw fields within this many bytes are slices of one string, which each of them retains. */
const MAX_WINDOW_BYTES = 2048
const MAX_OPEN_NAMES = 256
const PROTO_NAME = Buffer.from('"__proto__"')
const PROTO_HASH = hashBytes(PROTO_NAME, 0, PROTO_NAME.length)

/**
 * Skips the tokens of raw fields for the code that compile-check.ts generates, which references these members by name.
 * Each skip method takes the offset of a token, and returns the offset after it, or -1 if it does not accept the token.
 */
export class RawScanner {
  /** Whether the bytes skipped since `beginField` are those that `json()` writes for their value. */
  isCanonical = true
  /** The number of field names in the dictionaries that are being skipped. */
  nameCount = 0
  private readonly nameHashes = new Int32Array(MAX_OPEN_NAMES)
  private isUtf8Checked = false
  private window = ''
  private windowStart = 0
  private windowEnd = 0
  private readonly out = new Slab()

  constructor(private readonly scanner: Scanner) {}

  beginRecord(): void {
    this.isUtf8Checked = false
    this.windowEnd = 0
  }

  /** Before the first field of a record, one native call checks that the rest of the record is UTF-8. */
  beginField(bytes: Buffer, start: number): void {
    if (!this.isUtf8Checked && !isUtf8(bytes.subarray(start, this.scanner.end))) throw SHAPE_MISMATCH
    this.isUtf8Checked = true
    this.isCanonical = true
    this.nameCount = 0
  }

  /** Returns the field in `bytes[start, end)`, which has just been skipped. */
  finishField(bytes: Buffer, start: number, end: number): RawJson {
    if (!this.isCanonical) return new RawJson(decodeLatin1(this.canonicalize(bytes, start, end), 0, this.out.position))
    if (end > this.windowEnd) {
      this.windowStart = start
      this.windowEnd = Math.max(end, Math.min(start + MAX_WINDOW_BYTES, this.scanner.end))
      this.window = decodeLatin1(bytes, start, this.windowEnd)
    }
    const field = new RawJson(this.window.slice(start - this.windowStart, end - this.windowStart))
    if (this.scanner.isCachingStrings) decodedStringCache.addRawJson(field, start)
    return field
  }

  skipWhitespace(bytes: Buffer, offset: number): number {
    this.isCanonical = false
    return this.scanner.skipWhitespace(bytes, offset)
  }

  /** `beginField` has checked the encoding. */
  skipString(bytes: Buffer, view: DataView, quote: number): number {
    if (bytes[quote] !== QUOTE) return -1
    const offset = findSpecialByte(bytes, view, quote + 1, this.scanner.end, 0)
    return bytes[offset] === QUOTE ? offset + 1 : this.skipEscapedString(bytes, view, offset)
  }

  /**
   * Skips a field name of the dictionary whose first name has the index `firstName`. It does not accept a name that may
   * be repeated, or that JavaScript or zod treats specially: an array index, or `__proto__`.
   */
  skipName(bytes: Buffer, view: DataView, quote: number, firstName: number): number {
    const wasCanonical = this.isCanonical
    this.isCanonical = true
    const end = this.skipString(bytes, view, quote)
    const isNameCanonical = this.isCanonical
    this.isCanonical &&= wasCanonical
    if (end < 0) return -1
    const isAdded = isNameCanonical
      ? this.addName(bytes, quote, end, firstName)
      : this.addName(this.canonicalize(bytes, quote, end), 0, this.out.position, firstName)
    return isAdded ? end : -1
  }

  /** Accepts a finite number, and with `acceptsBigint` also an integer that is decoded as a bigint. */
  skipNumber(bytes: Buffer, start: number, acceptsBigint: boolean): number {
    const end = findNumberEnd(bytes, start, this.scanner.end)
    if (isShortDecimal(bytes, start, end)) return end
    if (end === start) return -1
    const value = this.decodeToken(bytes, start, end)
    if (typeof value === 'bigint') return acceptsBigint ? end : -1
    if (String(value) !== decodeLatin1(bytes, start, end)) this.isCanonical = false
    return Number.isFinite(value) ? end : -1
  }

  /** Decodes a scalar that has just been skipped. */
  decodeScalar(bytes: Buffer, view: DataView, start: number, end: number): unknown {
    if (bytes[start] !== QUOTE) return this.decodeToken(bytes, start, end)
    this.scanner.position = start
    return this.scanner.readString(bytes, view)
  }

  private skipEscapedString(bytes: Buffer, view: DataView, offset: number): number {
    while (bytes[offset] !== QUOTE) {
      const unit = decodeEscape(bytes, offset)
      if (unit < 0) return -1
      const length = getEscapeLength(bytes, offset)
      if (length > 2 || !isSpecial(unit)) this.isCanonical = false
      offset = findSpecialByte(bytes, view, offset + length, this.scanner.end, 0)
    }
    return offset + 1
  }

  private addName(bytes: Buffer, quote: number, end: number, firstName: number): boolean {
    const { nameHashes, nameCount } = this
    if (nameCount === MAX_OPEN_NAMES || isDigit(bytes[quote + 1]!)) return false
    const hash = hashBytes(bytes, quote, end)
    if (hash === PROTO_HASH) return false
    for (let index = firstName; index < nameCount; index++) if (nameHashes[index] === hash) return false
    nameHashes[this.nameCount++] = hash
    return true
  }

  /** Returns the buffer of `out`, which then holds the canonical form of `bytes[start, end)`. */
  private canonicalize(bytes: Buffer, start: number, end: number): Buffer {
    this.out.begin()
    writeCanonicalJson(this.out, bytes, start, end, this.scanner.largeIntegers)
    return this.out.bytes
  }

  private decodeToken(bytes: Buffer, start: number, end: number): unknown {
    return parseJson(bytes, start, end, this.scanner.largeIntegers)
  }
}

function hashBytes(bytes: Buffer, offset: number, end: number): number {
  let hash = 0
  while (offset < end) hash = Math.imul(hash ^ bytes[offset++]!, 0x01000193)
  return hash
}
