import type { Rows } from '../../core/spi/backend.ts'
import type { Key } from '../../core/spi/state.ts'
import { RowReader } from '../../core/util/rows.ts'
import { Wakeup } from '../../core/util/wakeup.ts'
import { ValueDecoder } from '../codec/index.ts'
import type { Layout } from '../keyed/layout.ts'
import { ABSENT, CHANGED, type Entry, FREE, SAVING } from '../keyed/entries.ts'
import { HEAD_ROW } from '../keyed/group-writer.ts'
import type { KeyCache } from '../keyed/key-cache.ts'
import type { ScanFields } from '../keyed/row-requests.ts'
import { type KeyPage, KeyPageBuilder } from './key-page.ts'
import { RANK_END } from './sweep-order.ts'

const ENTRIES_PER_STEP = 16_384

/** A page whose scan runs in the background. */
interface PageLoad {
  readonly group: number
  readonly startRank: number
  readonly builder: KeyPageBuilder
  status: 'scanning' | 'complete' | 'failed'
  error?: unknown
}

/**
 * Lists the keys of one operator, in short steps between which records and checkpoints go on. It finds every key that
 * has state from its creation until that key's page is complete, and may find others.
 *
 * Such a key is in the cache entry that it had at the start, or else it has been evicted and is in the store. So each
 * page takes the cached keys first, and then scans the store.
 */
export class KeyEnumerator {
  private readonly entriesByGroup: Entry[][] = []
  private nextEntry = ABSENT + 1
  private readonly endEntry: Entry
  private load: PageLoad | undefined
  private readonly scanProgress = new Wakeup()

  constructor(
    private readonly cache: KeyCache,
    private readonly layout: Layout,
    private readonly groups: readonly number[],
    private readonly scanFields: ScanFields | undefined,
  ) {
    this.endEntry = cache.entries.end
    cache.keepsEntryNumbers = true
  }

  /** Does one step, and returns the page once it is complete. Until then, call it with the same arguments. */
  async loadPage(group: number, startRank: number): Promise<KeyPage | undefined> {
    if (!this.indexEntries()) return undefined
    if (this.load?.group !== group || this.load.startRank !== startRank) this.startLoad(group, startRank)
    const load = this.load!
    if (load.status === 'scanning') await this.scanProgress.wait()
    if (load.status === 'scanning') return undefined
    if (load.status === 'failed') throw load.error
    const page = load.builder.build()
    // The store scans the next page while the caller processes this one.
    if (page.endRank < RANK_END) this.startLoad(group, page.endRank)
    else if (group < this.groups.at(-1)!) this.startLoad(group + 1, 0)
    else this.load = undefined
    return page
  }

  close(): void {
    this.cache.keepsEntryNumbers = false
    this.load = undefined
  }

  /** Returns whether all entries are indexed. */
  private indexEntries(): boolean {
    const { entries, isComplete } = this.cache
    const end = Math.min(this.nextEntry + ENTRIES_PER_STEP, this.endEntry)
    for (; this.nextEntry < end; this.nextEntry++) {
      const flags = entries.getFlags(this.nextEntry)
      if (flags & FREE || !(isComplete || flags & (CHANGED | SAVING))) continue
      ;(this.entriesByGroup[this.layout.getKeyGroup(entries.getKey(this.nextEntry))] ??= []).push(this.nextEntry)
    }
    return end === this.endEntry
  }

  private startLoad(group: number, startRank: number): void {
    const { entries, isComplete } = this.cache
    const builder = new KeyPageBuilder(startRank)
    for (const entry of this.entriesByGroup[group] ?? []) {
      // Since it was indexed, the entry may have been freed, and reused for another key.
      const key = entries.getFlags(entry) & FREE ? undefined : entries.getKey(entry)
      if (key !== undefined && this.layout.getKeyGroup(key) === group) builder.add(key)
    }
    this.load = { group, startRank, builder, status: isComplete ? 'complete' : 'scanning' }
    if (!isComplete) void this.scanStore(this.load)
  }

  private async scanStore(load: PageLoad): Promise<void> {
    try {
      for await (const rows of this.scanFields!(load.group)) {
        if (load !== this.load) return
        this.addStoredKeys(rows, load.builder)
        this.scanProgress.notify()
      }
      load.status = 'complete'
    } catch (error) {
      load.status = 'failed'
      load.error = error
    }
    this.scanProgress.notify()
  }

  private addStoredKeys(rows: Rows, builder: KeyPageBuilder): void {
    const decoder = new ValueDecoder(rows)
    for (const row = new RowReader(rows); row.next();) {
      const isHead = decoder.begin(rows, row.fieldStart).varint() === this.layout.prefix && decoder.byte() === HEAD_ROW
      if (isHead) builder.add(decoder.read() as Key)
    }
  }
}
