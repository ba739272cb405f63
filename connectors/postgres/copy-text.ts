// The text format of COPY, in which rows are staged: one line for each row, with a tab between its fields.
import { createUnwritableError } from '../../core/formats/unwritable.ts'
import type { ByteWriter } from '../../core/util/bytes.ts'
import { putInteger } from '../../core/util/digits.ts'

const TAB = 0x09
const LF = 0x0a
const SPACE = 0x20
const MINUS = 0x2d
const BACKSLASH = 0x5c
const MAX_INTEGER_FIELD_BYTES = 18
const NULL_FIELD = '\\N'
/** Up to this length, a loop costs less than the native calls. */
const MAX_SHORT_TEXT_LENGTH = 48
const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' }
const UNESCAPES = Object.fromEntries(Object.entries(ESCAPES).map(([character, escape]) => [escape, character]))

/** Appends a field and its separator. Throws `OUTPUT_REFUSED` for text that PostgreSQL cannot store. */
export function writeField(out: ByteWriter, text: string | null): void {
  if (text === null || text.length > MAX_SHORT_TEXT_LENGTH || !writePlainAscii(out, text)) {
    const escaped = text === null ? NULL_FIELD : escapeText(text)
    out.reserve(Buffer.byteLength(escaped) + 1)
    out.length += out.buffer.write(escaped, out.length)
  }
  out.buffer[out.length++] = TAB
}

/** As `writeField(out, String(value))` for a safe integer, without creating the string. */
export function writeIntegerField(out: ByteWriter, value: number): void {
  out.reserve(MAX_INTEGER_FIELD_BYTES)
  if (value < 0) out.buffer[out.length++] = MINUS
  out.length = putInteger(out.buffer, out.length, Math.abs(value))
  out.buffer[out.length++] = TAB
}

/** Ends a row, which must have at least one field. */
export function endRow(out: ByteWriter): void {
  out.buffer[out.length - 1] = LF
}

/** Returns the fields of each row. */
export function parseRows(bytes: Buffer): (string | null)[][] {
  const lines = bytes.toString('utf8', 0, bytes.length - 1).split('\n')
  return lines.map((line) => (line.includes('\\') ? line.split('\t').map(parseField) : line.split('\t')))
}

function parseField(field: string): string | null {
  return field === NULL_FIELD ? null : field.replaceAll(/\\./g, (escape) => UNESCAPES[escape]!)
}

/** Returns false, and appends nothing, if `text` needs escaping or is not ASCII. */
function writePlainAscii(out: ByteWriter, text: string): boolean {
  out.reserve(text.length + 1)
  const { buffer, length } = out
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    if (code < SPACE || code > 0x7f || code === BACKSLASH) return false
    buffer[length + index] = code
  }
  out.length += text.length
  return true
}

function escapeText(text: string): string {
  if (text.includes('\0')) throw createUnwritableError('PostgreSQL cannot store the character U+0000 in text')
  if (!text.isWellFormed()) throw createUnwritableError('UTF-8 cannot encode a lone surrogate. Call toWellFormed()')
  return text.replaceAll(/[\\\t\n\r]/g, (character) => ESCAPES[character]!)
}
