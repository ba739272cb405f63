import type { GroupRows, GroupWrite, StateStore } from '../../../core/spi/backend.ts'
import { applyEntries, type Entries, toEntries, toRows } from './rows.ts'

export class MemoryStore implements StateStore {
  groups = new Map<number, { stamp: string; entries: Entries }>()
  /** Every write that was requested. */
  readonly writes: GroupWrite[] = []

  entries(group: number): Entries {
    return { ...this.groups.get(group)?.entries }
  }

  async read(requests: readonly GroupRows[]) {
    return requests.map(({ group, rows }) => {
      const stored = this.groups.get(group)
      const found = Object.keys(toEntries(rows)).map((field) => [field, stored?.entries[field] ?? null])
      return { stamp: stored?.stamp, rows: toRows(Object.fromEntries(found)) }
    })
  }

  async write(writes: readonly GroupWrite[]) {
    if (new Set(writes.map(({ group }) => group)).size < writes.length) throw new Error('A group is written twice')
    this.writes.push(...writes)
    return writes.map(({ group, rows, expectedStamp, stamp, replace }) => {
      const stored = this.groups.get(group)
      if (stored?.stamp !== expectedStamp) return stored?.stamp
      this.groups.set(group, { stamp, entries: applyEntries(replace ? {} : (stored?.entries ?? {}), toEntries(rows)) })
      return stamp
    })
  }

  async *scan(group: number) {
    yield { stamp: this.groups.get(group)?.stamp, rows: toRows(this.entries(group)) }
  }

  async drop(groups: readonly number[]) {
    for (const group of groups) this.groups.delete(group)
  }

  async close() {}
}
