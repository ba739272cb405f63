import type { GroupRows, GroupWrite, StampedRows, StateStore, StoreContext } from '../../../core/spi/backend.ts'
import { declareCapabilities } from '../../../core/util/capabilities.ts'
import { RowWriter } from '../../../core/util/rows.ts'
import type { RedisClient, Request } from './client.ts'
import { RedisConnection } from './connection.ts'
import { PackWriter } from './packs.ts'
import * as requests from './requests.ts'
import type { RedisSettings } from './settings.ts'
import { WriterPool } from './writer-pool.ts'

const FORMAT = 'v1'
const SCAN_START = '0'
/** The reply to each call waits for a time slice of a busy subtask, and the next checkpoint waits for the last reply. */
const WRITE_CALL_BYTES = 640 * 1024

/** Every command is idempotent: a retried write whose reply was lost finds its own version, and returns it. */
export class RedisStore implements StateStore {
  private readonly keys: Buffer[] = []
  private readonly writerPool = new WriterPool()

  private constructor(
    private readonly connection: RedisConnection,
    private readonly keyPrefix: string,
  ) {}

  static async open(settings: RedisSettings, context: StoreContext): Promise<RedisStore> {
    const connection = new RedisConnection(settings, context)
    await connection.open()
    // Escaped, so that braces in a job name do not act as a hash tag and map all its keys to one cluster slot.
    const namespace = encodeURIComponent(context.namespace.toWellFormed())
    const store = new RedisStore(connection, `${settings.keyPrefix}${FORMAT}:${namespace}:`)
    return declareCapabilities(store, { retainsNoBuffers: true, writeCallBytes: WRITE_CALL_BYTES })
  }

  read(reads: readonly GroupRows[]): Promise<StampedRows[]> {
    const resultRows = new RowWriter(sumRowBytes(reads))
    return this.send(reads.map(({ group, rows }) => requests.read(this.getHashKey(group), rows, resultRows)))
  }

  write(writes: readonly GroupWrite[]): Promise<(string | undefined)[]> {
    return this.writerPool.withWriter(2 * sumRowBytes(writes), (out) => {
      const packs = new PackWriter(out)
      return this.send(writes.map((write) => requests.write(this.getHashKey(write.group), write, packs)))
    })
  }

  async *scan(group: number, { fieldsOnly = false } = {}): AsyncIterable<StampedRows> {
    let cursor = SCAN_START
    let cursorClient: RedisClient | undefined
    do {
      const [step] = await this.connection.run((client) => {
        // A cursor is valid only on the server that issued it. Another server would silently skip rows.
        if (client !== cursorClient) cursor = SCAN_START
        cursorClient = client
        return client.send([requests.scan(this.getHashKey(group), cursor, fieldsOnly)])
      })
      yield step!.page
      cursor = step!.cursor
    } while (cursor !== SCAN_START)
  }

  async drop(groups: readonly number[]): Promise<void> {
    await this.send(groups.map((group) => requests.drop(this.getHashKey(group))))
  }

  close(): Promise<void> {
    this.connection.close()
    return Promise.resolve()
  }

  private send<Result>(batch: Request<Result>[]): Promise<Result[]> {
    return this.connection.run((client) => client.send(batch))
  }

  private getHashKey(group: number): Buffer {
    return (this.keys[group] ??= Buffer.from(this.keyPrefix + group))
  }
}

function sumRowBytes(groups: readonly GroupRows[]): number {
  return groups.reduce((sum, { rows }) => sum + rows.length, 0)
}
