import { Slab } from '../slab.ts'
import type { RawJson } from './raw-json.ts'
import { decodedStringCache } from './string-cache.ts'
import { countPlainBytes, isSpecial, MINUS, POINT, QUOTE, ZERO } from './syntax.ts'

/** From this length, Node's UTF-8 encoder is faster than a JavaScript loop. */
const MIN_LONG_STRING_LENGTH = 48
export const MAX_ESCAPE_BYTES = 6
const BILLION = 1e9
/** `putNumber` and `putShortAscii` touch at most this many bytes. */
export const MAX_SCALAR_BYTES = 28
const MAX_SHORT_STRING_LENGTH = MAX_SCALAR_BYTES - 2

/** The three digits of each number below 1,000, as the low bytes of a little-endian word. */
const DIGIT_GROUPS = Int32Array.from({ length: 1000 }, (_, group) =>
  Buffer.from(`${String(group).padStart(3, '0')}\0`).readInt32LE(),
)

/** The JSON encoding of each ASCII character. */
const ESCAPES = Array.from({ length: 0x80 }, (_, unit) => escapeCodeUnit(unit))

/** Scratch buffer for the UTF-8 of a long string before it is escaped. */
const scratchSlab = new Slab()

export function writeString(out: Slab, text: string): void {
  const { length } = text
  if (length >= MIN_LONG_STRING_LENGTH && text.isWellFormed()) return writeLongString(out, text)
  let offset = out.reserve(length * MAX_ESCAPE_BYTES + 4)
  const { view } = out
  view.setUint8(offset++, QUOTE)
  for (let index = 0; index < length; index++) {
    const unit = text.charCodeAt(index)
    if (unit < 0x80 && !isSpecial(unit)) view.setUint8(offset++, unit)
    else {
      const codePoint = (unit & 0xfc00) === 0xd800 ? text.codePointAt(index)! : unit
      if (codePoint > 0xffff) index++
      offset = putCodePoint(view, offset, codePoint)
    }
  }
  view.setUint8(offset, QUOTE)
  out.position = offset + 1
}

/** Writes a character or a lone surrogate as `JSON.stringify` does. It touches at most `MAX_ESCAPE_BYTES` bytes. */
export function putCodePoint(view: DataView, offset: number, codePoint: number): number {
  if (codePoint < 0x80) return putAscii(view, offset, ESCAPES[codePoint]!)
  if (codePoint < 0x800) {
    view.setUint16(offset, 0xc080 | ((codePoint << 2) & 0x1f00) | (codePoint & 0x3f))
    return offset + 2
  }
  if (codePoint > 0xffff) {
    const high = ((codePoint << 6) & 0x7000000) | ((codePoint << 4) & 0x3f0000)
    view.setInt32(offset, 0xf0808080 | high | ((codePoint << 2) & 0x3f00) | (codePoint & 0x3f))
    return offset + 4
  }
  if ((codePoint & 0xf800) === 0xd800) return putAscii(view, offset, escapeCodeUnit(codePoint))
  view.setInt32(offset, 0x8080e0 | (codePoint >> 12) | ((codePoint << 2) & 0x3f00) | ((codePoint & 0x3f) << 16), true)
  return offset + 3
}

/** Writes a short string that needs no escape, and returns the offset after it. Returns 0 for any other string. */
export function putShortAscii(view: DataView, offset: number, text: string): number {
  const { length } = text
  if (length > MAX_SHORT_STRING_LENGTH) return 0
  view.setUint8(offset++, QUOTE)
  for (let index = 0; index < length; index++) {
    const unit = text.charCodeAt(index)
    if (unit >= 0x80 || isSpecial(unit)) return 0
    view.setUint8(offset++, unit)
  }
  view.setUint8(offset, QUOTE)
  return offset + 1
}

/** Writes `value`, and returns the offset after it. Returns 0 if it is not finite. */
export function putNumber(view: DataView, offset: number, value: number): number {
  const integer = value | 0
  return integer === value && integer >= 0 ? putInt32(view, offset, integer) : putDouble(view, offset, value)
}

/** Integers and numbers with up to three decimals need no intermediate string. */
function putDouble(view: DataView, offset: number, value: number): number {
  const size = Math.abs(value)
  const integerPart = Math.floor(size)
  const thousandths = Math.round(size * 1000)
  const isSimple = integerPart === size ? size < 1e15 : size < BILLION && thousandths / 1000 === size
  if (!isSimple) return Number.isFinite(value) ? putAscii(view, offset, String(value)) : 0
  if (value < 0) view.setUint8(offset++, MINUS)
  if (integerPart >= BILLION) {
    const billions = Math.floor(integerPart / BILLION)
    return putNineDigits(view, putInt32(view, offset, billions | 0), (integerPart - billions * BILLION) | 0)
  }
  offset = putInt32(view, offset, integerPart | 0)
  if (integerPart === size) return offset
  view.setUint8(offset, POINT)
  offset = putGroup(view, offset + 1, (thousandths - integerPart * 1000) | 0)
  while (view.getUint8(offset - 1) === ZERO) offset--
  return offset
}

/** `value` must not be negative. */
function putInt32(view: DataView, offset: number, value: number): number {
  if (value < 1000) return putLeadingGroup(view, offset, value)
  if (value >= BILLION)
    return putNineDigits(view, putLeadingGroup(view, offset, (value / BILLION) | 0), value % BILLION)
  const thousands = (value / 1000) | 0
  offset =
    thousands < 1000
      ? putLeadingGroup(view, offset, thousands)
      : putGroup(view, putLeadingGroup(view, offset, (thousands / 1000) | 0), thousands % 1000)
  return putGroup(view, offset, value % 1000)
}

function putNineDigits(view: DataView, offset: number, value: number): number {
  const thousands = (value / 1000) | 0
  offset = putGroup(view, offset, (thousands / 1000) | 0)
  return putGroup(view, putGroup(view, offset, thousands % 1000), value % 1000)
}

function putGroup(view: DataView, offset: number, group: number): number {
  view.setInt32(offset, DIGIT_GROUPS[group]!, true)
  return offset + 3
}

/** As `putGroup`, without leading zeros. */
function putLeadingGroup(view: DataView, offset: number, group: number): number {
  const zeroCount = Number(group < 100) + Number(group < 10)
  view.setInt32(offset, DIGIT_GROUPS[group]! >> (8 * zeroCount), true)
  return offset + 3 - zeroCount
}

/** Returns false if `value` is not finite. */
export function writeNumber(out: Slab, value: number): boolean {
  const offset = out.reserve(MAX_SCALAR_BYTES)
  out.position = putNumber(out.view, offset, value) || offset
  return out.position > offset
}

export function writeAscii(out: Slab, text: string): void {
  const offset = out.reserve(text.length)
  out.position = putAscii(out.view, offset, text)
}

export function writeRawJson(out: Slab, field: RawJson): void {
  if (decodedStringCache.copyRawJsonTo(field, out)) return
  const offset = out.reserve(field.latin1.length)
  out.position = offset + out.bytes.write(field.latin1, offset, 'latin1')
}

function writeLongString(out: Slab, text: string): void {
  scratchSlab.reserve(text.length * 3 + 4)
  const { view: source, bytes } = scratchSlab
  const size = bytes.write(text)
  // The closing quote also ends the search for special bytes.
  bytes[size] = QUOTE
  out.writeByte(QUOTE)
  for (let from = 0; from <= size; from++) {
    let offset = out.reserve(size - from + MAX_ESCAPE_BYTES)
    const { view } = out
    let plainByteCount
    for (; ; from += 4, offset += 4) {
      const word = source.getInt32(from, true)
      view.setInt32(offset, word, true)
      plainByteCount = countPlainBytes(word)
      if (plainByteCount < 4) break
    }
    from += plainByteCount
    out.position =
      from === size ? offset + plainByteCount + 1 : putAscii(view, offset + plainByteCount, ESCAPES[bytes[from]!]!)
  }
}

function escapeCodeUnit(unit: number): string {
  return JSON.stringify(String.fromCharCode(unit)).slice(1, -1)
}

function putAscii(view: DataView, offset: number, text: string): number {
  for (let index = 0; index < text.length; index++) view.setUint8(offset++, text.charCodeAt(index))
  return offset
}
