import pLimit from 'p-limit'
import { getErrorMessage } from '../../core/util/errors.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { CheckpointStorage } from '../../core/spi/storage.ts'

const CONCURRENT_DELETES = 8
const WARNING_INTERVAL_MS = 60_000

/** Deletes superseded files in the background. A failed deletion is retried by the next `deletePending`. */
export class FileCleaner {
  private readonly pending = new Set<string>()
  private deletion: Promise<void> | undefined
  private warnedAt = -Infinity
  private readonly limit = pLimit(CONCURRENT_DELETES)

  constructor(
    private readonly storage: CheckpointStorage,
    private readonly log: Logger,
  ) {}

  add(names: Iterable<string>): void {
    for (const name of names) this.pending.add(name)
  }

  /** Never rejects. */
  deletePending(): Promise<void> {
    this.deletion ??= this.deleteBatch().finally(() => (this.deletion = undefined))
    return this.deletion
  }

  async waitUntilIdle(): Promise<void> {
    await this.deletion
  }

  private async deleteBatch(): Promise<void> {
    const outcomes = await Promise.allSettled([...this.pending].map((name) => this.limit(() => this.delete(name))))
    const failure = outcomes.find((outcome) => outcome.status === 'rejected')
    if (failure) this.warn(failure.reason)
  }

  private async delete(name: string): Promise<void> {
    await this.storage.delete(name)
    this.pending.delete(name)
  }

  private warn(error: unknown): void {
    if (performance.now() - this.warnedAt < WARNING_INTERVAL_MS) return
    this.warnedAt = performance.now()
    this.log.warn({ files: this.pending.size, reason: getErrorMessage(error) }, 'Could not delete old checkpoint files')
  }
}
