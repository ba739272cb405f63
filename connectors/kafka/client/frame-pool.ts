// V8 frees a long-lived buffer only in a full garbage collection, and starts one for every 64 MB of such buffers.
// Pooling the response buffers avoids most full collections, which are slow in a job with large state.

const MIN_POOLED_FRAME_BYTES = 128 * 1024
const MAX_FREE_BYTES = 20 * 1024 * 1024

const buffersInUse = new WeakSet<ArrayBufferLike>()
/** Oldest first. */
const freeBuffers: ArrayBufferLike[] = []
let freeBytes = 0

/** Returns an uninitialized buffer of `size` bytes. */
export function allocateFrame(size: number): Buffer {
  if (size < MIN_POOLED_FRAME_BYTES) return Buffer.allocUnsafe(size)
  const freeIndex = freeBuffers.findLastIndex(({ byteLength }) => byteLength >= size && byteLength <= 2 * size)
  const memory = freeIndex < 0 ? Buffer.allocUnsafeSlow(size + (size >> 3)).buffer : takeFreeBuffer(freeIndex)
  buffersInUse.add(memory)
  return Buffer.from(memory, 0, size)
}

/**
 * Returns `memory` to the pool, after which it must not be read. Ignores memory that `allocateFrame` did not allocate.
 */
export function recycleFrame(memory: ArrayBufferLike): void {
  if (!buffersInUse.delete(memory)) return
  freeBuffers.push(memory)
  freeBytes += memory.byteLength
  while (freeBytes > MAX_FREE_BYTES) takeFreeBuffer(0)
}

function takeFreeBuffer(index: number): ArrayBufferLike {
  const [memory] = freeBuffers.splice(index, 1)
  freeBytes -= memory!.byteLength
  return memory!
}
