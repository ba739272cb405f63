import type RocksDB from 'rocksdb-native'
import type { Logger } from '../../../core/spi/logger.ts'
import { getErrorReason } from './errors.ts'

const CHECK_DELAY_MS = 2000

/**
 * RocksDB reclaims the space of deleted rows only when later writes trigger a compaction. This class compacts once as
 * many rows have been deleted as remain, so that disk usage shrinks without writes, at a cost proportional to the
 * deletions.
 */
export class Compactor {
  private deletedRows = 0
  private clearedGroups = 0
  private timer: NodeJS.Timeout | undefined
  private running = Promise.resolve()

  constructor(
    private readonly database: RocksDB,
    private readonly groupCount: number,
    private readonly log: Logger,
  ) {}

  recordDeletions(deletedRows: number, clearedGroups: number): void {
    if (deletedRows + clearedGroups === 0) return
    this.deletedRows += deletedRows
    this.clearedGroups += clearedGroups
    this.timer ??= setTimeout(() => {
      this.running = this.running
        .then(() => this.compactIfNeeded())
        .catch((error) =>
          this.log.warn({ path: this.database.path }, `RocksDB could not compact: ${getErrorReason(error)}`),
        )
    }, CHECK_DELAY_MS).unref()
  }

  stop(): Promise<void> {
    clearTimeout(this.timer)
    return this.running
  }

  private async compactIfNeeded(): Promise<void> {
    this.timer = undefined
    const liveRows = Number(await this.database.getProperty('rocksdb.estimate-num-keys'))
    if (this.deletedRows < liveRows && this.clearedGroups < this.groupCount / 2) return
    this.deletedRows = this.clearedGroups = 0
    await this.database.compactRange()
  }
}
