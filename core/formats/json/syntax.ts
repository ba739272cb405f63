export const QUOTE = 0x22
export const BACKSLASH = 0x5c
export const COMMA = 0x2c
export const OPEN_ARRAY = 0x5b
export const CLOSE_ARRAY = 0x5d
export const OPEN_OBJECT = 0x7b
export const CLOSE_OBJECT = 0x7d
export const MINUS = 0x2d
export const POINT = 0x2e
export const ZERO = 0x30
export const HIGH_BITS = 0x80808080 | 0

/** Whether a string must escape this character. */
export function isSpecial(code: number): boolean {
  return code < 0x20 || code === QUOTE || code === BACKSLASH
}

/** Returns how many of the four little-endian bytes of `word` precede the first special byte, or 4 if there is none. */
export function countPlainBytes(word: number): number {
  return countUnmarkedBytes(markSpecialBytes(word, 0))
}

/** As `countPlainBytes`, and it also stops at a byte that is not ASCII. */
export function countPlainAsciiBytes(word: number): number {
  return countUnmarkedBytes(markSpecialBytes(word, HIGH_BITS))
}

/**
 * Sets the high bit of the first byte of `word` that is special or has one of `stopBits`, which is 0 or `HIGH_BITS`, and
 * no bit of an earlier byte.
 */
export function markSpecialBytes(word: number, stopBits: number): number {
  // Of the ASCII bytes, the lowest at which one of these subtractions borrows is the first special one.
  const borrows = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101)
  return (borrows & ~word & HIGH_BITS) | (word & stopBits)
}

export function countUnmarkedBytes(marks: number): number {
  return marks === 0 ? 4 : (31 - Math.clz32(marks & -marks)) >> 3
}

export function isWhitespace(byte: number): boolean {
  return byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09
}

export function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= 0x39
}

export function isExponentMark(byte: number): boolean {
  return (byte | 0x20) === 0x65
}

export function isExponentByte(byte: number): boolean {
  return isExponentMark(byte) || byte === MINUS || byte === 0x2b || isDigit(byte)
}

/** Returns the length of the escape sequence whose backslash is at `offset`. */
export function getEscapeLength(bytes: Buffer, offset: number): number {
  return bytes[offset + 1] === 0x75 ? 6 : 2
}

/** Decodes the escape sequence at `offset` to a UTF-16 code unit. Returns a negative number if it is invalid. */
export function decodeEscape(bytes: Buffer, offset: number): number {
  if (bytes[offset] !== BACKSLASH) return -1
  if (getEscapeLength(bytes, offset) === 2) return ESCAPED_CODE_UNITS[bytes[offset + 1]!] ?? -1
  let unit = 0
  for (let index = offset + 2; index < offset + 6; index++) unit = (unit << 4) | (HEX_DIGITS[bytes[index]!] ?? -1)
  return unit
}

const ESCAPED_CODE_UNITS = createAsciiTable((letter) => '"\\/\b\f\n\r\t'.codePointAt('"\\/bfnrt'.indexOf(letter)) ?? -1)
const HEX_DIGITS = createAsciiTable((digit) => '0123456789abcdef'.indexOf(digit.toLowerCase()))

function createAsciiTable(getValue: (character: string) => number): Int8Array {
  return Int8Array.from({ length: 0x80 }, (_, code) => getValue(String.fromCharCode(code)))
}
