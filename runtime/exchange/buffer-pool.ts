const MAX_SPARE_BUFFERS = 12
const MIN_POOLED_BYTES = 4096

/** Reuses the memory of batches, which saves clearing it, and the garbage collections that new buffers cause. */
export class BufferPool {
  private readonly spareBuffers: ArrayBuffer[] = []

  /** Returns an array with any content, which shares its buffer with nothing else. */
  allocate(length: number): Float64Array<ArrayBuffer> {
    const minByteLength = length * Float64Array.BYTES_PER_ELEMENT
    if (minByteLength < MIN_POOLED_BYTES) return new Float64Array(length)
    // A power of two, so that the buffers of other batches fit.
    const byteLength = 2 ** Math.ceil(Math.log2(minByteLength))
    const index = this.spareBuffers.findLastIndex((buffer) => buffer.byteLength === byteLength)
    const buffer = index < 0 ? new ArrayBuffer(byteLength) : this.spareBuffers.splice(index, 1)[0]!
    return new Float64Array(buffer, 0, length)
  }

  /** Lets a later `allocate` return the buffer of `array`, which must not be used again. */
  recycle(array: Float64Array): void {
    if (isPooled(array) && this.spareBuffers.push(array.buffer as ArrayBuffer) > MAX_SPARE_BUFFERS)
      this.spareBuffers.shift()
  }

  copy(array: Float64Array): Float64Array<ArrayBuffer> {
    const copy = this.allocate(array.length)
    copy.set(array)
    return copy
  }
}

/** Whether `array` is large enough for a pool to reuse its buffer. */
export function isPooled({ buffer }: Float64Array): boolean {
  return buffer.byteLength >= MIN_POOLED_BYTES
}

/** For what is read or written record by record. These buffers stay on one thread, and so in one core's cache. */
export const localBuffers = new BufferPool()

/** For messages between threads. A core reads another's cache much faster in one bulk copy than record by record. */
export const messageBuffers = new BufferPool()
