import { copyBytes } from '../../../core/util/bytes.ts'
import { ViewCache } from '../../../core/util/view-cache.ts'
import { decodeField } from '../../../core/formats/utf8.ts'
import { toNumberIfSafe } from '../longs.ts'

/** Bounds the zero-length items, such as nulls, with which a tiny record could otherwise exhaust memory. */
const MAX_EMPTY_ITEMS = 1_000_000
const MAX_VARINT_BYTES = 10

/** Reads Avro's binary encoding, within the bounds of one record. */
export class AvroInput {
  private readonly views = new ViewCache()
  private bytes: Buffer = Buffer.alloc(0)
  private view = this.views.of(this.bytes)
  private position = 0
  private end = 0
  private excessItemCount = 0

  open(bytes: Buffer, start: number, end: number): this {
    if (bytes !== this.bytes) {
      this.bytes = bytes
      this.view = this.views.of(bytes)
    }
    this.position = start
    this.end = end
    this.excessItemCount = start - end
    return this
  }

  readBoolean(): boolean {
    const byte = this.bytes[this.skip(1)]!
    if (byte > 1) throw createMalformedError('a boolean is neither 0 nor 1')
    return byte === 1
  }

  readInt(): number {
    const value = this.readLong()
    if (typeof value !== 'number' || (value | 0) !== value) throw createMalformedError('an int is out of range')
    return value | 0
  }

  /** Reads a zigzag varint. Up to four bytes fit in a 32-bit integer, and up to seven in a double. */
  readLong(): number | bigint {
    const { bytes, position: start } = this
    let offset = start
    let low = 0
    let byte = 0x80
    for (let shift = 0; byte > 0x7f && shift < 28; shift += 7) low |= ((byte = bytes[offset++]!) & 0x7f) << shift
    if (!(byte > 0x7f)) {
      this.skip(offset - start)
      return (low >>> 1) ^ -(low & 1)
    }
    let high = 0
    for (let shift = 0; byte > 0x7f && shift < 21; shift += 7) high |= ((byte = bytes[offset++]!) & 0x7f) << shift
    if (byte > 0x7f) return this.readLargeLong()
    this.skip(offset - start)
    const size = high * 2 ** 27 + (low >>> 1)
    return low & 1 ? -size - 1 : size
  }

  readFloat(): number {
    return this.view.getFloat32(this.skip(4), true)
  }

  readDouble(): number {
    return this.view.getFloat64(this.skip(8), true)
  }

  readString(): string {
    return decodeField(this.bytes, this.view, this.skip(this.readInt()), this.position)
  }

  /** Returns a copy of `size` bytes. By default the size is read from a length prefix. */
  readBytes(size = this.readInt()): Buffer {
    return copyBytes(this.bytes.subarray(this.skip(size), this.position))
  }

  /** Reads the index of an enum symbol or union branch, and returns that element of `choices`. */
  readChoice<T>(choices: readonly T[]): T {
    const choice = choices[this.readInt()]
    if (choice === undefined) throw createMalformedError('an enum or union index is out of range')
    return choice
  }

  /** Reads the item count of the next block of an array or map. Zero marks the end. */
  readBlockCount(): number {
    const count = this.readInt()
    // A negative count is followed by the block's size in bytes.
    if (count < 0) this.readLong()
    this.excessItemCount += Math.abs(count)
    if (this.excessItemCount > MAX_EMPTY_ITEMS) throw createMalformedError('an array or map declares too many items')
    return Math.abs(count)
  }

  private readLargeLong(): number | bigint {
    let zigzag = 0n
    for (let index = 0; index < MAX_VARINT_BYTES; index++) {
      const byte = this.bytes[this.skip(1)]!
      zigzag |= BigInt(byte & 0x7f) << BigInt(index * 7)
      if (byte <= 0x7f && zigzag >> 64n === 0n) return toNumberIfSafe((zigzag >> 1n) ^ -(zigzag & 1n))
    }
    throw createMalformedError('a long is out of range')
  }

  /** Advances by `count` bytes, and returns the previous position. */
  private skip(count: number): number {
    const start = this.position
    if (count < 0 || start + count > this.end)
      throw createMalformedError(`unexpected end of record: ${count} bytes required, ${this.end - start} available`)
    this.position = start + count
    return start
  }
}

function createMalformedError(reason: string): Error {
  return new Error(`not valid Avro for its schema: ${reason}`)
}
