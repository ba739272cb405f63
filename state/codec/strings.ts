import type { ByteReader, ByteWriter } from '../../core/util/bytes.ts'
import { decodeLatin1 } from '../../core/util/short-strings.ts'
import { SHORT_ASCII, SHORT_ASCII_LIMIT, UTF16, UTF8 } from './format.ts'

/** V8 creates no sliced or concatenated strings shorter than this. */
export const MIN_SLICE_LENGTH = 13

/** Returns an equal string that does not retain a larger string that `text` may be a slice of. */
export function detachString(text: string): string {
  // `join` creates a flat string, whereas `+` would reference its operands.
  return text.length >= MIN_SLICE_LENGTH ? [text[0], text.slice(1)].join('') : text
}

/** Writes the tag and the string. The encoding is deterministic, so the bytes can serve as a key. */
export function writeString(out: ByteWriter, text: string): void {
  if (text.length < SHORT_ASCII_LIMIT && writeShortAscii(out, text)) return
  // UTF-8 cannot hold a lone surrogate.
  const encoding = text.isWellFormed() ? 'utf8' : 'utf16le'
  const size = Buffer.byteLength(text, encoding)
  out.byte(encoding === 'utf8' ? UTF8 : UTF16)
  out.varint(size)
  out.reserve(size)
  out.length += out.buffer.write(text, out.length, size, encoding)
}

// For short strings, a loop is faster than a call into native code.
function writeShortAscii(out: ByteWriter, text: string): boolean {
  const { length } = text
  out.reserve(length + 1)
  const { buffer } = out
  let offset = out.length
  buffer[offset++] = SHORT_ASCII + length
  for (let index = 0; index < length; index++) {
    const code = text.charCodeAt(index)
    if (code > 0x7f) return false
    buffer[offset++] = code
  }
  out.length = offset
  return true
}

export function readShortAscii(input: ByteReader, length: number): string {
  return decodeLatin1(input.buffer, input.skip(length), input.position)
}

export function readString(input: ByteReader, encoding: BufferEncoding): string {
  const start = input.skip(input.varint())
  return input.buffer.toString(encoding, start, input.position)
}
