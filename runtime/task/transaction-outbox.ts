import type { OutputChunk, TransactionOutput } from '../../core/spi/commit-log.ts'

const MAX_UNACKNOWLEDGED_BYTES = 16 * 1024 * 1024

/** Tags a subtask's transactional output with its checkpoint, and bounds how much of it is unacknowledged. */
export class TransactionOutbox implements TransactionOutput {
  private unacknowledgedBytes = 0
  private waiters: (() => void)[] = []

  constructor(
    /** The checkpoint that will commit what is sent now. */
    public checkpointId: number,
    private readonly write: (checkpointId: number, chunk: OutputChunk) => Promise<void>,
    private readonly fail: (error: unknown) => void,
  ) {}

  send(chunk: OutputChunk): void {
    const { length } = chunk.bytes
    this.unacknowledgedBytes += length
    this.write(this.checkpointId, chunk).then(() => {
      this.unacknowledgedBytes -= length
      if (this.unacknowledgedBytes < MAX_UNACKNOWLEDGED_BYTES) for (const resume of this.waiters.splice(0)) resume()
    }, this.fail)
  }

  waitForCapacity(): Promise<void> | undefined {
    if (this.unacknowledgedBytes < MAX_UNACKNOWLEDGED_BYTES) return undefined
    return new Promise((resolve) => this.waiters.push(resolve))
  }
}
