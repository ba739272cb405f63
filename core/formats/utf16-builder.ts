import { decodeUtf16 } from '../util/short-strings.ts'

/** The capacity in UTF-16 code units. For longer strings, Node's UTF-8 decoder is equally fast. */
export const MAX_CODE_UNITS = 4096

const units = new Uint16Array(MAX_CODE_UNITS + 4)
const unitBytes = Buffer.from(units.buffer)

// These functions build one string at a time in `units`. They take its current `length` and return the new one.

export function appendCodeUnit(length: number, unit: number): number {
  units[length] = unit
  return length + 1
}

/** Appends the UTF-8 in `bytes[offset, end)`, and throws if it is invalid. `view` must cover `bytes`. */
export function appendUtf8(length: number, bytes: Buffer, view: DataView, offset: number, end: number): number {
  // Reading `view.byteLength` instead would cost a function call in V8.
  const lastWordOffset = bytes.length - 4
  while (offset < end) {
    // A word contains one to four characters. Bytes after `end` are read but discarded.
    const word = offset <= lastWordOffset ? view.getInt32(offset, true) : readPartialWord(view, offset)
    if ((word & 0x80) === 0) {
      units[length] = word & 0x7f
      units[length + 1] = (word >> 8) & 0x7f
      units[length + 2] = (word >> 16) & 0x7f
      units[length + 3] = word >>> 24
      const high = word & 0x80808080
      const count = (32 - Math.clz32(~high & (high - 1))) >> 3
      offset += count
      length += count
      if (offset > end) return length - (offset - end)
    } else if ((word & 0xc0e0) === 0x80c0 && (word & 0x1e) !== 0) {
      units[length++] = ((word & 0x1f) << 6) | ((word >> 8) & 0x3f)
      offset += 2
    } else if ((word & 0xc0c0f0) === 0x8080e0) {
      const codePoint = ((word & 0x0f) << 12) | ((word >> 2) & 0xfc0) | ((word >> 16) & 0x3f)
      if (codePoint < 0x800 || (codePoint & 0xf800) === 0xd800) throw createInvalidUtf8Error()
      units[length++] = codePoint
      offset += 3
    } else {
      const codePoint = ((word & 7) << 18) | ((word & 0x3f00) << 4) | ((word >> 10) & 0xfc0) | ((word >> 24) & 0x3f)
      if ((word & 0xc0c0c0f8) !== (0x808080f0 | 0) || codePoint < 0x10000 || codePoint > 0x10ffff)
        throw createInvalidUtf8Error()
      units[length++] = 0xd7c0 + (codePoint >> 10)
      units[length++] = 0xdc00 | (codePoint & 0x3ff)
      offset += 4
    }
  }
  if (offset > end) throw createInvalidUtf8Error()
  return length
}

/** Returns a flat string that retains no buffer. */
export function buildString(length: number): string {
  return decodeUtf16(units, unitBytes, length)
}

export function createInvalidUtf8Error(): Error {
  return new Error('not valid UTF-8')
}

function readPartialWord(view: DataView, offset: number): number {
  let word = 0
  for (let index = view.byteLength - 1; index >= offset; index--) word = (word << 8) | view.getUint8(index)
  return word
}
