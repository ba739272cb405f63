import { MillraceError } from '../../core/util/errors.ts'
import type { Key } from '../../core/spi/state.ts'
import { isOffloaded, Offloader } from '../offload/offloader.ts'
import type { CacheBudget, Evictable } from './cache-budget.ts'
import { EncodedEntries } from './encoded-entries.ts'
import {
  ABSENT,
  CHANGED,
  Entries,
  type Entry,
  FREE,
  getChangeBit,
  MAX_ENTRIES,
  SAVING,
  STORED,
  UNKNOWN,
  USED,
} from './entries.ts'
import { EntryTable } from './entry-table.ts'
import type { Layout } from './layout.ts'
import { WARM_SPAN, warmCells } from './warm.ts'

/**
 * The memory of an entry in the hash table and in the lists of this class, including the unused capacity of their
 * arrays.
 */
const BOOKKEEPING_BYTES = 48
/** The same for an encoded entry, whose lists count only while it is changed. */
const ENCODED_BOOKKEEPING_BYTES = 28
/** Eviction stops if there are more than this many pinned entries per evictable one. */
const MAX_PINNED_PER_CLEAN = 16
/** The entries are compacted once there are this many free ones per entry in use. */
const FREE_PER_USED = 3
const MIN_FREE_ENTRIES = 1024
/** Keeps the value a small integer. */
const MAX_INSERTION_COUNT = 2 ** 30 - 1
/** Fewer entries stay in the CPU cache. */
const MIN_SIZE_TO_WARM = 2048
/** The number of columns to prefetch, in order of first use. A record seldom accesses more. */
const COLUMNS_WARMED = 3
/** An entry that is still larger than this after its collections are offloaded is evicted. */
const MAX_OFFLOADED_ENTRY_BYTES = 64 * 1024

/** The cache of one operator's entries. A changed entry is not evicted until the store has its latest contents. */
export class KeyCache implements Evictable {
  readonly entries: Entries
  /** Equal to `entries`, if they may be encoded. */
  readonly encodedEntries: EncodedEntries | undefined
  readonly offloader: Offloader
  /** Set while a `KeyEnumerator` retains entry numbers, which defers their compaction. */
  keepsEntryNumbers = false
  shareWeight = 1
  /** The number of entries added, which wraps around. While it is unchanged, a key that had no entry still has none. */
  insertionCount = 0
  private bytes = 0
  private readonly table: EntryTable
  private changed: Entry[] = []
  private saving: Entry[] = []
  private readonly emptied = new Set<Entry>()
  private pinnedCount = 0
  private pinDepth = 0
  /** The entry at which the CLOCK eviction algorithm resumes. */
  private clockHand = ABSENT
  /** One key that is too large to fetch at each use, and cannot be offloaded, stays in memory outside the budget. */
  private oversized = ABSENT

  constructor(
    private readonly layout: Layout,
    readonly budget: CacheBudget,
    /** Whether all keys that have state are cached. */
    public isComplete: boolean,
    /** If set, entries are encoded once there are this many. See `EncodedEntries`. */
    minEncodedEntries?: number,
  ) {
    const onResize = (entry: Entry, estimatedBytes: number): void => this.resizeEntry(entry, estimatedBytes)
    this.encodedEntries =
      minEncodedEntries === undefined ? undefined : new EncodedEntries(layout, onResize, minEncodedEntries)
    this.entries = this.encodedEntries ?? new Entries()
    this.table = new EntryTable(this.entries)
    this.offloader = new Offloader(layout, this)
    budget.caches.push(this)
  }

  get budgetedBytes(): number {
    return this.bytes - this.entries.getBytes(this.oversized)
  }

  get cleanBytes(): number {
    return (this.budgetedBytes * (this.size - this.pinnedCount)) / Math.max(this.size, 1)
  }

  get size(): number {
    return this.table.size
  }

  get changedCount(): number {
    return this.changed.length
  }

  get canEvict(): boolean {
    return this.pinDepth === 0
  }

  /** Returns the entry of `key`, `ABSENT` if it has no state, or `UNKNOWN` if it must be fetched. */
  find(key: Key): Entry {
    const entry = this.table.get(key)
    return entry !== ABSENT || this.isComplete ? entry : UNKNOWN
  }

  /** Returns `found`, which has the entries of `keys[start, end)` at the same indexes, or `ABSENT` if not cached. */
  findAll(keys: readonly Key[], found?: Entry[], start?: number, end?: number): Entry[] {
    return this.table.getAll(keys, found, start, end)
  }

  /** Prefetches up to `WARM_SPAN` entries of `list`, starting at index `from`, into the CPU cache. */
  warm(list: readonly Entry[], from: number, includesTimers = true): void {
    if (this.size < MIN_SIZE_TO_WARM) return
    const { used, timers } = this.layout
    const to = Math.min(from + WARM_SPAN, list.length)
    this.entries.warm(list, from, to)
    if (this.encodedEntries?.isEncoding) return this.encodedEntries.warmEncoded(list, from, to)
    for (let position = 0; position < Math.min(used.length, COLUMNS_WARMED); position++) {
      const isTimers = position === timers.event.position || position === timers.processing.position
      if (isTimers ? includesTimers : position !== timers.expiry.position)
        warmCells(this.entries, list, from, used[position]!)
    }
  }

  create(key: Key): Entry {
    const entry = this.entries.add(key)
    this.insert(entry, 0)
    return entry
  }

  /** Registers an entry that was just added to `entries`. */
  insert(entry: Entry, estimatedBytes: number): void {
    if (this.size >= MAX_ENTRIES) {
      throw new MillraceError(
        'LIMIT_EXCEEDED',
        `Operator '${this.layout.operatorId}' has ${this.size} keys in one subtask's memory, which is the maximum. ` +
          'Raise the parallelism, or keep state in Redis or RocksDB',
      )
    }
    this.table.add(entry)
    this.insertionCount = (this.insertionCount + 1) & MAX_INSERTION_COUNT
    this.setEntrySize(entry, estimatedBytes)
  }

  removeAll(list: readonly Entry[]): void {
    this.table.deleteAll(list)
    for (const entry of list) {
      this.bytes -= this.entries.getBytes(entry)
      this.entries.free(entry)
      if (entry === this.oversized) this.oversized = ABSENT
    }
  }

  setEntrySize(entry: Entry, estimatedBytes: number): void {
    const bookkeepingBytes = this.encodedEntries?.isEncoding ? ENCODED_BOOKKEEPING_BYTES : BOOKKEEPING_BYTES
    const entryBytes = bookkeepingBytes + this.entries.getOverheadBytes(entry) + estimatedBytes
    this.bytes += this.entries.setBytes(entry, entryBytes)
  }

  private resizeEntry(entry: Entry, estimatedBytes: number): void {
    const { bytes } = this
    this.setEntrySize(entry, estimatedBytes)
    if (this.entries.getFlags(entry) & CHANGED) this.budget.changedBytes += this.bytes - bytes
  }

  /** Re-estimates the size of a chunked record from the items that it has in memory. */
  updateEntrySize(entry: Entry): void {
    const log = this.entries.getLog(entry)
    if (entry === this.oversized && (log?.liveBytes ?? 0) <= this.budget.maxSubBatchBytes) this.oversized = ABSENT
    if (log === undefined) return
    let estimatedBytes = 0
    for (let position = 0; position < this.layout.used.length; position++) {
      const cell = this.entries.get(entry, position)
      estimatedBytes += log.getLiveBytes(position) * (isOffloaded(cell) ? cell.residentFraction : 1)
    }
    this.setEntrySize(entry, Math.ceil(estimatedBytes))
  }

  /** Adds `bytes` to the estimate of a changed entry, until the next snapshot recomputes it. */
  grow(entry: Entry, bytes: number): void {
    this.bytes += this.entries.setBytes(entry, this.entries.getBytes(entry) + bytes)
    this.budget.changedBytes += bytes
  }

  markChanged(entry: Entry, position: number): void {
    const { entries } = this
    const flags = entries.getFlags(entry)
    const bit = getChangeBit(position)
    if (flags & bit) return
    entries.setFlags(entry, flags | bit)
    if (entries.getBytes(entry) > this.budget.maxChangedEntryBytes) this.recordLargeEntryChange(entry, position)
    if (flags & CHANGED) return
    if (!(flags & SAVING)) this.pinnedCount++
    this.changed.push(entry)
    this.budget.recordChange(entries.getBytes(entry))
  }

  private recordLargeEntryChange(entry: Entry, position: number): void {
    const cell = this.entries.get(entry, position)
    if (cell === undefined || this.layout.used[position]!.format.isTracked(cell)) return
    // Without a log, the record is written whole.
    this.budget.recordRewrite(this.entries.getLog(entry)?.getLiveBytes(position) ?? this.entries.getBytes(entry))
  }

  /** Calls `write` for each changed entry. `write` returns the entry's estimated size. */
  saveChanged(write: (entry: Entry) => number): void {
    const { changed, entries } = this
    const { hasStore } = this.budget
    const emptyEntries: Entry[] = []
    this.changed = []
    for (let index = 0; index < changed.length; index++) {
      if (index % WARM_SPAN === 0) this.warm(changed, index)
      const entry = changed[index]!
      this.setEntrySize(entry, write(entry))
      if (hasStore) this.updateEntrySize(entry)
      const flags = entries.getFlags(entry)
      entries.setFlags(entry, (flags & ~CHANGED) | (hasStore ? SAVING : 0))
      if (!hasStore && !(flags & STORED)) emptyEntries.push(entry)
    }
    this.removeAll(emptyEntries)
    this.offloader.closeUnused()
    if (hasStore) this.saving = this.saving.length === 0 ? changed : this.saving.concat(changed)
    else this.pinnedCount = 0
  }

  /** May renumber all entries, so call it only after a snapshot, when no entry number is retained elsewhere. */
  compactIfSparse(): void {
    if (!this.canEvict || this.keepsEntryNumbers) return
    if (this.entries.end - this.size < Math.max(FREE_PER_USED * this.size, MIN_FREE_ENTRIES)) return
    const moved = this.entries.compact()
    this.table.renumber(moved)
    this.oversized = moved[this.oversized]!
    this.saving = this.saving.map((entry) => moved[entry]!)
  }

  markApplied(): void {
    const { entries } = this
    for (const entry of this.saving) {
      const flags = entries.getFlags(entry)
      entries.setFlags(entry, flags & ~SAVING)
      if (!(flags & CHANGED)) this.pinnedCount--
      if (!(flags & STORED)) this.emptied.add(entry)
    }
    this.saving = []
    if (this.canEvict) this.removeEmptied()
  }

  /** Prevents the removal of any entry until the matching `unpin`. */
  pin(): void {
    this.pinDepth++
  }

  unpin(): void {
    if (--this.pinDepth > 0) return
    if (this.emptied.size > 0) this.removeEmptied()
    this.budget.trim()
  }

  evict(bytes: number): void {
    const target = this.budgetedBytes - bytes
    // A table is often rewritten in the same order again. A hand that goes round would evict each row before its next use.
    if (this.encodedEntries?.isEncoding) this.clockHand = Math.floor(Math.random() * this.entries.end)
    // The first pass over the entries may only clear their USED flags, and it may start in the middle.
    for (let passCount = 0; passCount < 3 && this.budgetedBytes > target; passCount++) {
      if ((this.size - this.pinnedCount) * MAX_PINNED_PER_CLEAN <= this.pinnedCount) break
      this.evictAll(this.selectVictims(this.budgetedBytes - target))
    }
    this.offloader.closeUnused()
    const excess = new Set(this.offloader.getExcessKeys().map((key) => this.find(key)))
    if (excess.size === 0) return
    this.evictAll([...excess].filter((entry) => !(this.entries.getFlags(entry) & (CHANGED | SAVING))))
    this.offloader.closeUnused()
  }

  private evictAll(victims: readonly Entry[]): void {
    this.isComplete &&= !victims.some((entry) => this.entries.getFlags(entry) & STORED)
    this.removeAll(victims)
  }

  /** Advances `clockHand`, at most to the last entry. Skips pinned entries, and gives used entries a second chance. */
  private selectVictims(bytes: number): Entry[] {
    const { entries } = this
    const victims: Entry[] = []
    let entry = this.clockHand + 1 < entries.end ? this.clockHand : ABSENT
    while (bytes > 0 && entry + 1 < entries.end) {
      const flags = entries.getFlags(++entry)
      if (flags & (FREE | CHANGED | SAVING | USED)) {
        entries.setFlags(entry, flags & ~USED)
        continue
      }
      if (entries.getLog(entry)) {
        const { budgetedBytes } = this
        const isKept = this.shrink(entry)
        bytes -= budgetedBytes - this.budgetedBytes
        if (isKept) continue
      }
      bytes -= entries.getBytes(entry)
      victims.push(entry)
    }
    this.clockHand = entry
    return victims
  }

  /** Offloads the large collections of a chunked record. Returns whether the entry stays in the cache. */
  private shrink(entry: Entry): boolean {
    const { entries, budget } = this
    const log = entries.getLog(entry)!
    if (log.liveBytes < budget.minOffloadBytes || !this.offloader.offload(entry)) return false
    this.updateEntrySize(entry)
    const bytes = entries.getBytes(entry)
    if (bytes <= MAX_OFFLOADED_ENTRY_BYTES) return bytes < log.liveBytes
    if (log.liveBytes <= budget.maxSubBatchBytes) return false
    if (this.oversized !== ABSENT && this.oversized !== entry) {
      if (entries.getFlags(this.oversized) & (CHANGED | SAVING | USED)) return false
      this.evictAll([this.oversized])
    }
    this.oversized = entry
    return true
  }

  private removeEmptied(): void {
    this.removeAll([...this.emptied].filter((entry) => !(this.entries.getFlags(entry) & (CHANGED | SAVING | STORED))))
    this.emptied.clear()
  }
}
