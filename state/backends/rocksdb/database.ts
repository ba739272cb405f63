import type RocksDB from 'rocksdb-native'
import type { WriteBatch } from 'rocksdb-native'
import type { GroupRows, GroupWrite, Rows, StampedRows, StoreContext } from '../../../core/spi/backend.ts'
import { ByteWriter } from '../../../core/util/bytes.ts'
import { RowReader, RowWriter } from '../../../core/util/rows.ts'
import { Compactor } from './compactor.ts'
import { claimDatabase, destroyDatabase } from './directories.ts'

// A RocksDB key is the key group in two bytes, then the field. The version is stored under the empty field, which no
// row has.
const GROUP_BYTES = 2
const MAX_PAGE_ROWS = 1000
const MAX_PAGE_BYTES = 4 << 20

export interface Page extends StampedRows {
  /** The key after which the next page starts. Undefined on the last page. */
  readonly after: Buffer | undefined
}

/** The rows and versions of one subtask, in a database that it has open exclusively. Calls must not overlap. */
export class Database {
  private readonly versions = new Map<number, string>()
  private readonly compactor: Compactor

  private constructor(
    private readonly rocks: RocksDB,
    { groups, log }: StoreContext,
  ) {
    this.compactor = new Compactor(rocks, groups.length, log)
  }

  static async open(directory: string, context: StoreContext): Promise<Database> {
    return new Database(await claimDatabase(directory, context), context)
  }

  async loadVersions(groups: readonly number[]): Promise<void> {
    const versions = await this.getAll(groups.map(createVersionKey))
    for (const [index, version] of versions.entries())
      if (version) this.versions.set(groups[index]!, version.toString())
  }

  async read(requests: readonly GroupRows[]): Promise<StampedRows[]> {
    const scratch = new ByteWriter(4096)
    const keys: Buffer[] = []
    for (const { group, rows } of requests) {
      for (const row = new RowReader(rows); row.next();) keys.push(createRowKey(group, row, scratch))
    }
    const values = await this.getAll(keys)
    const out = new RowWriter(2 * scratch.length)
    let index = 0
    return requests.map(({ group, rows }) => {
      const start = out.length
      for (const row = new RowReader(rows); row.next();) {
        const value = values[index++]
        out.raw(rows, row.rowStart, row.fieldEnd)
        if (value) out.value(value)
        else out.noValue()
      }
      return { stamp: this.versions.get(group), rows: out.buffer.subarray(start, out.length) }
    })
  }

  /**
   * Writes one batch, which the write-ahead log makes atomic. It is not synced, since the checkpoint has the same data.
   */
  async write(writes: readonly GroupWrite[]): Promise<(string | undefined)[]> {
    const accepted = writes.filter(({ group, expectedStamp }) => this.versions.get(group) === expectedStamp)
    const cleared = accepted.filter(({ group, replace }) => replace && this.versions.has(group))
    const batch = this.rocks.write({ autoDestroy: true })
    const scratch = new ByteWriter(4096)
    let deletions = 0
    for (const { group } of cleared) clearGroup(batch, group)
    for (const { group, rows, stamp: version } of accepted) {
      deletions += addRows(batch, group, rows, scratch)
      batch.tryPut(createVersionKey(group), Buffer.from(version))
    }
    await batch.flush()
    for (const { group, stamp: version } of accepted) this.versions.set(group, version)
    this.compactor.recordDeletions(deletions, cleared.length)
    return writes.map(({ group }) => this.versions.get(group))
  }

  async page(group: number, fieldsOnly: boolean, after = createVersionKey(group)): Promise<Page> {
    const out = new RowWriter()
    const version = this.versions.get(group)
    let count = 0
    for await (const { key, value } of this.rocks.iterator({
      gt: after,
      lt: createVersionKey(group + 1),
      capacity: fieldsOnly ? MAX_PAGE_ROWS : 100,
      values: !fieldsOnly,
    })) {
      out.field(key, GROUP_BYTES)
      if (value) out.value(value)
      else out.noValue()
      if (++count === MAX_PAGE_ROWS || out.length >= MAX_PAGE_BYTES)
        return { stamp: version, rows: out.view(), after: key }
    }
    return { stamp: version, rows: out.view(), after: undefined }
  }

  async drop(groups: readonly number[]): Promise<void> {
    const batch = this.rocks.write({ autoDestroy: true })
    for (const group of groups) clearGroup(batch, group)
    await batch.flush()
    this.compactor.recordDeletions(0, groups.filter((group) => this.versions.delete(group)).length)
  }

  async close(): Promise<void> {
    if (this.versions.size === 0) return this.destroy()
    await this.compactor.stop()
    await this.rocks.close()
  }

  async destroy(): Promise<void> {
    await this.compactor.stop()
    await destroyDatabase(this.rocks)
  }

  private async getAll(keys: readonly Buffer[]): Promise<(Buffer | null)[]> {
    if (keys.length === 0) return []
    const batch = this.rocks.read({ autoDestroy: true })
    const values = Promise.all(keys.map((key) => batch.get(key)))
    return (await Promise.all([values, batch.flush()]))[0]
  }
}

/** Returns the number of deletions. */
function addRows(batch: WriteBatch, group: number, rows: Rows, scratch: ByteWriter): number {
  let deletions = 0
  for (const row = new RowReader(rows); row.next();) {
    const key = createRowKey(group, row, scratch)
    if (row.hasValue) {
      batch.tryPut(key, row.value()!)
    } else {
      batch.tryDelete(key)
      deletions++
    }
  }
  return deletions
}

function clearGroup(batch: WriteBatch, group: number): void {
  batch.tryDeleteRange(createVersionKey(group), createVersionKey(group + 1))
}

function createVersionKey(group: number): Buffer {
  return Buffer.from([group >> 8, group])
}

function createRowKey(group: number, row: RowReader, scratch: ByteWriter): Buffer {
  const start = scratch.length
  scratch.byte(group >> 8)
  scratch.byte(group)
  scratch.raw(row.rows, row.fieldStart, row.fieldEnd)
  return scratch.buffer.subarray(start, scratch.length)
}
