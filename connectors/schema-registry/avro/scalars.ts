import type { ByteWriter } from '../../../core/util/bytes.ts'
import { checkBoolean, checkInteger, checkNumber, checkString, SchemaValidationError } from '../validation.ts'

/** Encodes `value`, or throws `SchemaValidationError` if it has the wrong type. */
export type Write = (out: ByteWriter, value: unknown) => void

export const SCALAR_WRITERS: Record<'null' | 'boolean' | 'int' | 'long' | 'float' | 'double' | 'string', Write> = {
  null(_, value) {
    if (value !== null) throw SchemaValidationError.createTypeMismatch('null', value)
  },
  boolean: (out, value) => out.byte(Number(checkBoolean(value))),
  int: (out, value) => writeLong(out, checkInteger(value, 32)),
  long: (out, value) => writeLong(out, checkInteger(value, 64)),
  float(out, value) {
    out.reserve(4)
    out.length = out.buffer.writeFloatLE(checkNumber(value), out.length)
  },
  double: (out, value) => out.double(checkNumber(value)),
  string: writeString,
}

export function writeLong(out: ByteWriter, value: number | bigint): void {
  if (typeof value === 'number' && Math.abs(value) < 2 ** 52) return out.varint(value < 0 ? -2 * value - 1 : 2 * value)
  let zigzag = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n)
  for (; zigzag > 0x7fn; zigzag >>= 7n) out.byte(Number(zigzag & 0x7fn) | 0x80)
  out.byte(Number(zigzag))
}

export function writeString(out: ByteWriter, value: unknown): void {
  const text = checkString(value)
  const size = Buffer.byteLength(text)
  writeLong(out, size)
  out.reserve(size)
  out.length += out.buffer.write(text, out.length)
}

export function writeSymbol(out: ByteWriter, symbols: string[], index: number): void {
  if (index === -1) throw new SchemaValidationError(`expected one of ${symbols.join(', ')}`)
  writeLong(out, index)
}

/** Calls `write`. If it throws `SchemaValidationError`, discards its output and returns the error. */
export function tryWrite(out: ByteWriter, write: () => void): SchemaValidationError | undefined {
  const start = out.length
  try {
    write()
    return undefined
  } catch (error) {
    if (!(error instanceof SchemaValidationError)) throw error
    out.length = start
    return error
  }
}
