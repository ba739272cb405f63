import { ByteWriter } from '../../../core/util/bytes.ts'

/** A larger buffer is left to the garbage collector. */
export const MAX_REUSED_BYTES = 2 * 2 ** 20
const MAX_IDLE_WRITERS = 4

/** Reuses the buffers of requests, since V8 starts a full collection whenever buffers have grown by a few megabytes. */
export class WriterPool {
  private readonly idleWriters: ByteWriter[] = []

  /** Passes an empty writer to `use`. If that rejects, a socket may still refer to its bytes, so it is not reused. */
  async withWriter<Result>(capacity: number, use: (out: ByteWriter) => Promise<Result>): Promise<Result> {
    const out = this.idleWriters.pop() ?? new ByteWriter(capacity)
    out.length = 0
    out.reserve(capacity)
    const result = await use(out)
    if (out.buffer.length <= MAX_REUSED_BYTES && this.idleWriters.length < MAX_IDLE_WRITERS) this.idleWriters.push(out)
    return result
  }
}
