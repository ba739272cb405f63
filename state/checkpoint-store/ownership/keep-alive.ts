import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { createKeepAliveName } from './owners.ts'

/** Shorter than the time that `findRunningOwner` allows for a commit. */
const KEEP_ALIVE_INTERVAL_MS = 1500

/**
 * Shows that an owner is running while its commits are overdue, as during an outage of Kafka or a slow checkpoint, by
 * replacing a file in the storage periodically.
 */
export class KeepAlive {
  private readonly timer = setInterval(() => this.renewIfOverdue(), KEEP_ALIVE_INTERVAL_MS).unref()
  private committedAt = performance.now()
  private fileName: string | undefined
  private isRenewing = false

  constructor(
    private readonly storage: CheckpointStorage,
    private readonly owner: number,
    private readonly commitIntervalMs: number,
  ) {}

  onCommit(): void {
    this.committedAt = performance.now()
  }

  /** The next owner deletes the last file. */
  stop(): void {
    clearInterval(this.timer)
  }

  private renewIfOverdue(): void {
    const isOverdue = performance.now() - this.committedAt > this.commitIntervalMs + KEEP_ALIVE_INTERVAL_MS
    if (!isOverdue || this.isRenewing) return
    this.isRenewing = true
    // A storage that fails also fails the commits, which report it.
    void this.replaceFile()
      .catch(() => {})
      .finally(() => (this.isRenewing = false))
  }

  private async replaceFile(): Promise<void> {
    const previousName = this.fileName
    await this.storage.create((this.fileName = createKeepAliveName(this.owner)), new Uint8Array())
    if (previousName !== undefined) await this.storage.delete(previousName)
  }
}
