import { isUtf8 } from 'node:buffer'
import { decodeLatin1, MAX_SHORT_STRING_LENGTH } from '../util/short-strings.ts'
import { appendUtf8, buildString, createInvalidUtf8Error } from './utf16-builder.ts'

/** Decodes `bytes[start, end)`. Throws on invalid UTF-8, which Node would silently replace. */
export function decodeUtf8(bytes: Buffer, start: number, end: number): string {
  if (end - start <= MAX_SHORT_STRING_LENGTH && isAscii(bytes, start, end)) return decodeLatin1(bytes, start, end)
  const decoded = bytes.toString(undefined, start, end)
  if (decoded.includes('\ufffd') && !isUtf8(bytes.subarray(start, end))) throw createInvalidUtf8Error()
  return decoded
}

/** Like `decodeUtf8`, but faster for short strings that are not ASCII. `view` must cover `bytes`. */
export function decodeField(bytes: Buffer, view: DataView, start: number, end: number): string {
  if (end - start > MAX_SHORT_STRING_LENGTH) return decodeUtf8(bytes, start, end)
  if (isAscii(bytes, start, end)) return decodeLatin1(bytes, start, end)
  return buildString(appendUtf8(0, bytes, view, start, end))
}

function isAscii(bytes: Buffer, start: number, end: number): boolean {
  let bits = 0
  for (let offset = start; offset < end; offset++) bits |= bytes[offset]!
  return bits < 0x80
}

/** Returns the offset after a leading byte order mark in `bytes[start, end)`, or `start` if there is none. */
export function skipByteOrderMark(bytes: Buffer, start: number, end: number): number {
  const hasByteOrderMark =
    end - start >= 3 && bytes[start] === 0xef && bytes[start + 1] === 0xbb && bytes[start + 2] === 0xbf
  return hasByteOrderMark ? start + 3 : start
}
