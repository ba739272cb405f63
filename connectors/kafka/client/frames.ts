import { allocateFrame } from './frame-pool.ts'

const MAX_FRAME_BYTES = 256 * 1024 * 1024

/**
 * Splits a stream into size-prefixed frames. Each byte is copied once, so the caller may reuse a chunk after `push`.
 */
export class FrameAssembler {
  private readonly prefix = Buffer.alloc(4)
  private target: Buffer = this.prefix
  private filledBytes = 0

  constructor(private readonly onFrame: (frame: Buffer) => void) {}

  push(chunk: Buffer): void {
    for (let position = 0; position < chunk.length;) {
      const copiedBytes = chunk.copy(this.target, this.filledBytes, position)
      position += copiedBytes
      this.filledBytes += copiedBytes
      if (this.filledBytes === this.target.length) this.onTargetFilled()
    }
  }

  private onTargetFilled(): void {
    const { target, prefix } = this
    this.filledBytes = 0
    if (target !== prefix) {
      this.target = prefix
      return this.onFrame(target)
    }
    const size = prefix.readInt32BE()
    if (size < 4 || size > MAX_FRAME_BYTES) throw new Error("its response is not in Kafka's protocol")
    this.target = allocateFrame(size)
  }
}
