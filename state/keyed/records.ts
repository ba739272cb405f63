import type { Key } from '../../core/spi/state.ts'
import { CountLimit } from './count-limit.ts'
import { ABSENT, type Entry, LOADING, UNKNOWN, USED } from './entries.ts'
import type { GroupWriters } from './group-writer.ts'
import type { KeyCache } from './key-cache.ts'
import type { Layout } from './layout.ts'
import { RecordReader } from './record-reader.ts'
import { RecordWriter } from './record-writer.ts'
import type { ReadRows } from './row-requests.ts'

/** A head row written in format 1 may be of any size, so the first fetch from restored state is small. */
const INITIAL_FETCH_COUNT = { restored: 32, empty: 8192 }

/** Loads one operator's records from the store into its cache, and writes the changed ones as rows. */
export class Records {
  readonly reader: RecordReader
  /** The index of the first key that the last `fetch` did not load. Valid once that call has resolved. */
  fetchedEnd = 0
  private readonly writer: RecordWriter
  private readonly fetchLimit: CountLimit

  constructor(
    layout: Layout,
    readonly cache: KeyCache,
    readonly read: ReadRows | undefined,
  ) {
    this.reader = new RecordReader(layout, cache.entries, cache.encodedEntries)
    this.writer = new RecordWriter(layout, cache.entries, cache.encodedEntries)
    const initialCount = INITIAL_FETCH_COUNT[cache.isComplete ? 'empty' : 'restored']
    this.fetchLimit = new CountLimit(cache.budget.maxSubBatchBytes, initialCount)
  }

  /**
   * Loads the keys from index `from` up to `fetchedEnd` into the cache, which the caller must have pinned. `fetchedEnd`
   * is less than `keys.length` if more keys would exceed `maxSubBatchBytes`. Returns undefined if all keys are cached.
   * `found` is the result of `findAll` for `keys`, and is updated in place.
   */
  fetch(keys: readonly Key[], from: number, found?: Entry[]): Promise<void> | undefined {
    const { cache } = this
    this.fetchedEnd = keys.length
    if (cache.isComplete) return undefined
    found ??= cache.findAll(keys)
    const { entries } = cache
    const { maxCount } = this.fetchLimit
    const missing: Entry[] = []
    let index = from
    for (; index < keys.length && missing.length < maxCount; index++) {
      const entry = found[index] === ABSENT ? (found[index] = cache.find(keys[index]!)) : found[index]!
      if (entry === UNKNOWN) missing.push((found[index] = cache.create(keys[index]!)))
      else entries.setFlags(entry, entries.getFlags(entry) | USED)
    }
    this.fetchedEnd = index
    // Only a later batch sets the USED flag of a new entry, so that a scan of cold keys does not evict hot ones.
    for (const entry of missing) entries.setFlags(entry, LOADING)
    return missing.length > 0 ? this.load(missing, found, from) : undefined
  }

  snapshot(writers: GroupWriters): void {
    this.cache.saveChanged((entry) => this.writer.write(entry, writers))
  }

  private async load(missing: readonly Entry[], found: readonly Entry[], from: number): Promise<void> {
    const { entries, budget } = this.cache
    const isLoading = (entry: Entry): boolean => (entries.getFlags(entry) & LOADING) !== 0
    let loadedCount = 0
    let loadedBytes = 0
    const onLoaded = (entry: Entry, estimatedBytes: number): void => {
      entries.setFlags(entry, entries.getFlags(entry) & ~LOADING)
      this.cache.setEntrySize(entry, estimatedBytes)
      loadedCount++
      loadedBytes += estimatedBytes
    }
    try {
      await this.reader.fetch(missing, this.read!, onLoaded, budget.maxSubBatchBytes)
      if (loadedCount < missing.length) this.fetchedEnd = found.indexOf(missing.find(isLoading)!, from)
      this.fetchLimit.addSample(loadedCount, loadedBytes)
    } finally {
      if (loadedCount < missing.length) this.cache.removeAll(missing.filter(isLoading))
    }
  }
}
