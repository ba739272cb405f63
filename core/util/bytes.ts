import { ViewCache } from './view-cache.ts'

const MAX_LOOP_COPY_BYTES = 32

/**
 * Appends to a buffer that grows as needed. Varints are unsigned LEB128, up to 2^53. With more than three subclasses,
 * V8 would make these methods several times slower for all: hold a writer rather than extend it.
 */
export class ByteWriter {
  buffer: Buffer
  length = 0
  private readonly views = new ViewCache()

  constructor(capacity = 256) {
    this.buffer = Buffer.allocUnsafeSlow(capacity)
  }

  /** A view of `buffer`. */
  get dataView(): DataView {
    return this.views.of(this.buffer)
  }

  /** Ensures capacity for `count` more bytes, which may replace `buffer`. */
  reserve(count: number): void {
    if (this.length + count <= this.buffer.length) return
    const grown = Buffer.allocUnsafeSlow(Math.max(this.length + count, this.buffer.length * 2))
    this.buffer.copy(grown, 0, 0, this.length)
    this.buffer = grown
  }

  byte(value: number): void {
    this.reserve(1)
    this.buffer[this.length++] = value
  }

  varint(value: number): void {
    this.reserve(8)
    const { buffer } = this
    let position = this.length
    for (; value > 0x7fffffff; value = Math.floor(value / 128)) buffer[position++] = (value & 0x7f) | 0x80
    for (; value > 0x7f; value >>>= 7) buffer[position++] = (value & 0x7f) | 0x80
    buffer[position++] = value
    this.length = position
  }

  double(value: number): void {
    this.reserve(8)
    this.dataView.setFloat64(this.length, value, true)
    this.length += 8
  }

  raw(source: Uint8Array, start = 0, end = source.length): void {
    this.reserve(end - start)
    const { buffer } = this
    let position = this.length
    this.length += end - start
    // A native copy costs more than a short loop.
    if (end - start > MAX_LOOP_COPY_BYTES)
      buffer.set(end - start === source.length ? source : source.subarray(start, end), position)
    else while (start < end) buffer[position++] = source[start++]!
  }

  /** As `raw`, and faster for up to a few hundred bytes. */
  rawFromView(source: DataView, start: number, end: number): void {
    this.reserve(end - start)
    copyViewBytes(source, start, end, this.dataView, this.length)
    this.length += end - start
  }

  /** Returns the written bytes without copying. Valid until the writer is reused. */
  view(): Buffer {
    return this.buffer.subarray(0, this.length)
  }
}

/** Reads what `ByteWriter` wrote. */
export class ByteReader {
  constructor(
    public buffer: Buffer,
    public position = 0,
  ) {}

  byte(): number {
    if (this.position >= this.buffer.length) throw this.createEndOfBufferError(1)
    return this.buffer[this.position++]!
  }

  varint(): number {
    let byte = this.byte()
    let value = byte & 0x7f
    for (let scale = 128; byte > 0x7f; scale *= 128) {
      byte = this.byte()
      value += (byte & 0x7f) * scale
    }
    return value
  }

  double(): number {
    return this.buffer.readDoubleLE(this.skip(8))
  }

  /** Skips `count` bytes and returns their start position. */
  skip(count: number): number {
    const start = this.position
    if (!(start + count <= this.buffer.length)) throw this.createEndOfBufferError(count)
    this.position += count
    return start
  }

  private createEndOfBufferError(count: number): RangeError {
    const availableBytes = Math.max(this.buffer.length - this.position, 0)
    return new RangeError(
      `Unexpected end of buffer: ${count} bytes required at offset ${this.position}, ${availableBytes} available`,
    )
  }
}

/** Copies `source[start, end)` to `offset` in `target`, with no native call. The ranges must not overlap. */
export function copyViewBytes(source: DataView, start: number, end: number, target: DataView, offset: number): void {
  const shift = offset - start
  const last = end - 8
  if (last < start) {
    for (; start < end; start++) target.setUint8(start + shift, source.getUint8(start))
    return
  }
  // Optimized code allocates no bigint here. The last word overlaps the one before.
  for (; start < last; start += 8) target.setBigInt64(start + shift, source.getBigInt64(start, true), true)
  target.setBigInt64(last + shift, source.getBigInt64(last, true), true)
}

/**
 * Copies into a dedicated `ArrayBuffer`. A slice of Node's buffer pool would retain the whole pool, and cannot be
 * transferred.
 */
export function copyBytes(source: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafeSlow(source.length)
  copy.set(source)
  return copy
}
