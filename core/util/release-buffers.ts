/** The first release makes V8 check every access to a typed array, which a job with little state need not pay for. */
const MIN_RELEASED_BYTES = 4 * 2 ** 20

/**
 * Frees the whole `ArrayBuffer` of each of `views` now, unless they are small in total. Nothing may use that memory
 * again. V8 starts a full garbage collection for every 64 MB of buffers that it is left to free.
 */
export function releaseBuffers(views: readonly Uint8Array[]): void {
  const buffers = [...new Set(views.map(({ buffer }) => buffer as ArrayBuffer))]
  if (buffers.reduce((sum, { byteLength }) => sum + byteLength, 0) < MIN_RELEASED_BYTES) return
  for (const buffer of buffers) buffer.transfer(0)
}
