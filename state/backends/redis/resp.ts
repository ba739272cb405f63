// An encoder and decoder for RESP2, the Redis wire format, that allocate nothing per row.
import { ByteReader, type ByteWriter } from '../../../core/util/bytes.ts'

const CR = 13
const LF = 10
const ZERO = 48
export const ARRAY = 42 // *
export const BULK = 36 // $
export const MINUS = 45

export class CommandWriter {
  constructor(private readonly out: ByteWriter) {}

  /** Starts a command of `count` parts, including its name. */
  begin(count: number): void {
    this.header(ARRAY, count)
  }

  part(source: Uint8Array, start = 0, end = source.length): void {
    this.header(BULK, end - start)
    this.out.raw(source, start, end)
    this.endLine()
  }

  command(parts: readonly (Uint8Array | string)[]): void {
    this.begin(parts.length)
    for (const part of parts) this.part(typeof part === 'string' ? Buffer.from(part) : part)
  }

  private header(type: number, size: number): void {
    this.out.byte(type)
    this.decimal(size)
    this.endLine()
  }

  private decimal(value: number): void {
    if (value >= 10) this.decimal(Math.floor(value / 10))
    this.out.byte(ZERO + (value % 10))
  }

  private endLine(): void {
    this.out.byte(CR)
    this.out.byte(LF)
  }
}

/** Reads complete replies whose structure the caller knows. */
export class ReplyReader extends ByteReader {
  /** The offsets in `buffer` of the string that was read last. */
  start = 0
  end = 0

  /** Reads the number on the next line: an integer, or the length of an array or string. Negative for nil. */
  number(): number {
    const { buffer } = this
    let offset = this.position + 1
    const sign = buffer[offset] === MINUS ? -1 : 1
    let value = 0
    for (offset += sign < 0 ? 1 : 0; buffer[offset]! >= ZERO; offset++) value = value * 10 + buffer[offset]! - ZERO
    this.position = offset + 2
    return sign * value
  }

  /** Skips the next string and sets `start` and `end` to its range. Returns false if it is nil. */
  string(): boolean {
    const size = this.number()
    if (size < 0) return false
    this.start = this.position
    this.end = this.start + size
    this.position = this.end + 2
    return true
  }

  text(): string | undefined {
    return this.string() ? this.buffer.toString('utf8', this.start, this.end) : undefined
  }

  /** Returns the offset after the line at `position`, or -1 if the line does not end before `limit`. */
  findLineEnd(limit: number): number {
    for (let offset = this.position; offset < limit; offset++) if (this.buffer[offset] === LF) return offset + 1
    return -1
  }
}
