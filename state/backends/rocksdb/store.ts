import pLimit from 'p-limit'
import type { GroupRows, GroupWrite, StampedRows, StateStore, StoreContext } from '../../../core/spi/backend.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { Database } from './database.ts'
import { getErrorReason, isDamaged } from './errors.ts'

/**
 * Serializes all calls, which keeps rows and versions consistent, and replaces a corrupt database with an empty one.
 */
export class RocksdbStore implements StateStore {
  private readonly mutex = pLimit(1)
  private database: Database | undefined
  private closed = false

  private constructor(
    private readonly directory: string,
    private readonly context: StoreContext,
  ) {}

  static async open(directory: string, context: StoreContext): Promise<RocksdbStore> {
    const store = new RocksdbStore(directory, context)
    await store.withDatabase(() => Promise.resolve())
    return store
  }

  read(requests: readonly GroupRows[]): Promise<StampedRows[]> {
    return this.withDatabase((database) => database.read(requests))
  }

  write(writes: readonly GroupWrite[]): Promise<(string | undefined)[]> {
    return this.withDatabase((database) => database.write(writes))
  }

  async *scan(group: number, { fieldsOnly = false } = {}): AsyncIterable<StampedRows> {
    let position: Buffer | undefined
    do {
      const { after, ...page } = await this.withDatabase((database) => database.page(group, fieldsOnly, position))
      yield page
      position = after
    } while (position)
  }

  drop(groups: readonly number[]): Promise<void> {
    return this.withDatabase((database) => database.drop(groups))
  }

  close(): Promise<void> {
    this.closed = true
    return this.mutex(async () => {
      await this.database?.close()
      this.database = undefined
    })
  }

  private async withDatabase<T>(operation: (database: Database) => Promise<T>): Promise<T> {
    if (this.closed) throw new MillraceError('BACKEND_FAILED', 'The RocksDB store is closed')
    try {
      return await this.mutex(() =>
        this.openAndRun(operation).catch((error) => this.recreateAndRetry(error, operation)),
      )
    } catch (cause) {
      const remedy = 'Check that it is a directory that this user may write, on a disk with free space'
      throw new MillraceError(
        'BACKEND_FAILED',
        `RocksDB failed in ${this.directory}: ${getErrorReason(cause)}. ${remedy}`,
        {
          cause,
        },
      )
    }
  }

  private async openAndRun<T>(operation: (database: Database) => Promise<T>): Promise<T> {
    if (!this.database) {
      this.database = await Database.open(this.directory, this.context)
      await this.database.loadVersions(this.context.groups)
    }
    return operation(this.database)
  }

  /** The new database has no versions, which makes the caller rebuild it. */
  private async recreateAndRetry<T>(error: unknown, operation: (database: Database) => Promise<T>): Promise<T> {
    if (!this.database || !isDamaged(error)) throw error
    const message = `Discarding a damaged RocksDB database, to rebuild it from the checkpoint: ${getErrorReason(error)}`
    this.context.log.warn({ directory: this.directory }, message)
    await this.database.destroy()
    this.database = undefined
    return this.openAndRun(operation)
  }
}
