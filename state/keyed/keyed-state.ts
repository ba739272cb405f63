import { inspect } from 'node:util'
import type { Rows } from '../../core/spi/backend.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Key, StateDescriptors } from '../../core/spi/state.ts'
import type { MapCell } from '../cells/map-cell.ts'
import { ItemConverter } from '../handles/item-converter.ts'
import { createKeyedHandle } from '../handles/keyed-handle.ts'
import { MutableHandle } from '../handles/mutable-handle.ts'
import { RawMap, RawValue } from '../handles/raw-handles.ts'
import type { Slot } from '../handles/slot.ts'
import type { OperatorSchema } from '../snapshot.ts'
import { KeyEnumerator } from '../sweeps/key-enumerator.ts'
import { TIMER_DOMAINS, type TimerDomain } from '../timers/domains.ts'
import { Expiry } from '../timers/expiry.ts'
import { TimerIndex } from '../timers/timer-index.ts'
import { type OnTimer, Timers } from '../timers/timers.ts'
import type { CacheBudget } from './cache-budget.ts'
import { CountLimit } from './count-limit.ts'
import { EncodedValue } from './encoded-value.ts'
import { ABSENT, type Entry, LOADING, UNKNOWN } from './entries.ts'
import { DIRECTORY_ROW, type GroupWriters } from './group-writer.ts'
import { KeyCache } from './key-cache.ts'
import { KeyScope } from './key-scope.ts'
import { KeyedSlot } from './keyed-slot.ts'
import { Layout } from './layout.ts'
import { type KeyStates, readKey, toKeyStates } from './read-state.ts'
import { Records } from './records.ts'
import type { ReadRows, ScanFields } from './row-requests.ts'
import { WARM_SPAN } from './warm.ts'

const RECORDS_PER_USE = 4

export interface KeyedStateContext {
  readonly groups: readonly number[]
  readonly read: ReadRows | undefined
  readonly scanFields: ScanFields | undefined
  readonly startsEmpty: boolean
  readonly budget: CacheBudget
  readonly now: () => number
}

/** The records that one `prefetch` covers. */
interface SubBatch {
  recordCount: number
  /** The budget's `changedBytes` before the first record. */
  readonly initialChangedBytes: number
}

/** The keyed state and timers of one operator in one subtask. Await `prefetch` and `fireDue` before the next call. */
export class KeyedState {
  /** The state handles by name. They operate on the selected key. */
  readonly handles: Record<string, unknown>
  readonly cache: KeyCache
  /**
   * The index of the first key of the batch that needs another `prefetch`, or Infinity. `select` lowers it once the
   * records since the last `prefetch` have changed `maxSubBatchBytes` of state.
   */
  prefetchEnd = Infinity
  /** The number of records that change about `maxSubBatchBytes` of this state. Infinity before the first record. */
  readonly batchLimit: CountLimit
  private readonly layout: Layout
  private readonly scope: KeyScope
  private readonly records: Records
  /** In the order of `TIMER_DOMAINS`. */
  private readonly timers: readonly Timers[]
  private readonly expiry: Expiry
  private readonly slots = new Map<string, Slot<unknown>>()
  private isPrefetched = false
  /** The keys of the last `prefetch`, if they are looked up in bulk. */
  private batchKeys: readonly Key[] | undefined = undefined
  /** The entries of `batchKeys`, as far as they have been looked up. */
  private readonly batchEntries: Entry[] = []
  private looksUpBySpan = false
  /** The index of the first key that is not yet in the CPU cache. */
  private warmedEnd = 0
  /** The `insertionCount` of the cache when the span was looked up, or -1 if `ABSENT` can mean that a key is not cached. */
  private spanInsertionCount = -1
  private lastBatchSize = 0
  /** The number of calls that set or delete a timer, since the last `prefetch`. */
  private timerUseCount = 0
  /** False while few records use timers, which are then not worth loading into the CPU cache. */
  private warmsTimers = true
  /** The sub-batch that is being processed. Undefined without a store. */
  private subBatch: SubBatch | undefined = undefined

  constructor(
    private readonly schema: OperatorSchema,
    descriptors: StateDescriptors,
    private readonly context: KeyedStateContext,
    minEncodedEntries?: number,
  ) {
    const layout = (this.layout = new Layout(schema))
    this.cache = new KeyCache(layout, context.budget, context.startsEmpty, minEncodedEntries)
    this.scope = new KeyScope(layout, this.cache, context.now)
    this.batchLimit = new CountLimit(context.budget.maxSubBatchBytes, Infinity)
    this.records = new Records(layout, this.cache, context.read)
    this.timers = TIMER_DOMAINS.map((domain, index) => {
      const timerIndex = new TimerIndex(layout, index, context.groups)
      return new Timers(layout.timers[domain], this.scope, this.records, timerIndex)
    })
    this.expiry = new Expiry(this.getTimers('expiry'))
    this.handles = this.createHandles(descriptors)
  }

  /** The key groups of the subtask, in ascending order. */
  get groups(): readonly number[] {
    return this.context.groups
  }

  /** As `getNextDueTime('event')`. */
  get nextEventTime(): number {
    return this.timers[0]!.nextDueTime
  }

  /**
   * Loads the keys from index `from` up to `prefetchEnd`, at least one, and pins them until `release` or the next
   * `prefetch`. Returns undefined if it completes synchronously.
   */
  prefetch(keys: readonly Key[], from: number): Promise<void> | undefined {
    this.release()
    this.cache.pin()
    this.isPrefetched = true
    this.prefetchEnd = Infinity
    if (keys.length === 0) return undefined
    // A bulk lookup is much faster per key, but is wasted if few records access state.
    const useBulkLookup = !this.cache.isComplete || this.scope.useCount * RECORDS_PER_USE >= this.lastBatchSize
    this.warmsTimers = this.timerUseCount * RECORDS_PER_USE >= this.lastBatchSize
    this.scope.useCount = this.timerUseCount = 0
    this.lastBatchSize = keys.length
    this.batchKeys = useBulkLookup ? keys : undefined
    this.batchEntries.length = keys.length
    this.warmedEnd = 0
    // With nothing to fetch, each span is looked up just before its records, so that it is still in the CPU cache.
    this.looksUpBySpan = this.cache.isComplete
    if (!this.looksUpBySpan) this.cache.findAll(keys, this.batchEntries, from)
    if (!this.context.budget.hasStore) return undefined
    const fetching = this.records.fetch(keys, from, this.batchEntries)
    if (fetching) return fetching.then(() => this.beginSubBatch())
    this.beginSubBatch()
    return undefined
  }

  release(): void {
    this.endSubBatch()
    this.scope.select(undefined)
    this.batchKeys = undefined
    if (!this.isPrefetched) return
    this.isPrefetched = false
    this.cache.unpin()
  }

  /** `index` is the index of `key` in the keys last passed to `prefetch`, which avoids a lookup. It must not decrease. */
  select(key: Key | undefined, index?: number): void {
    if (this.subBatch !== undefined && index !== undefined) this.countRecord(this.subBatch, index)
    if (index === undefined || this.batchKeys === undefined) return this.scope.select(key)
    if (index >= this.warmedEnd) this.warmSpan(this.batchKeys, index)
    const entry = this.batchEntries[index]!
    const isCurrent = entry !== ABSENT || this.cache.insertionCount === this.spanInsertionCount
    this.scope.select(key, isCurrent ? entry : UNKNOWN)
  }

  /** Whether the selected key has any state or timer. */
  hasState(): boolean {
    return this.scope.hasState()
  }

  /** Removes the selected key's state that is due for TTL cleanup. */
  removeExpired(): void {
    const cleanupTime = this.getTimers('expiry').firstKeyTimer
    if (cleanupTime < Infinity && cleanupTime <= this.scope.now()) this.expiry.sweep(this.scope.now())
  }

  /** Starts to list the keys that have state or timers. Close the result before the next call. */
  enumerateKeys(): KeyEnumerator {
    return new KeyEnumerator(this.cache, this.layout, this.groups, this.context.scanFields)
  }

  /** See `Timers.prepareKey`. TTL cleanup does not call it. */
  prepareKeysForTimers(prepareKey: (key: Key) => boolean): void {
    for (const domain of ['event', 'processing'] as const) this.getTimers(domain).prepareKey = prepareKey
  }

  registerTimer(domain: 'event' | 'processing', time: number): void {
    this.timerUseCount++
    this.getTimers(domain).register(this.checkTime(time))
  }

  deleteTimer(domain: 'event' | 'processing', time: number): void {
    this.timerUseCount++
    this.getTimers(domain).delete(this.checkTime(time))
  }

  /** Sets the selected key's only timer to `time`, unless it is already earlier. Does nothing for Infinity. */
  ensureTimerBy(domain: TimerDomain, time: number): void {
    this.timerUseCount++
    this.getTimers(domain).ensureTimerBy(time)
  }

  /** Fires the selected key's timers up to `until`. Returns true if `onTimer` stopped the firing. */
  fireKeyTimers(domain: 'event' | 'processing', until: number, onTimer: OnTimer): boolean {
    return this.getTimers(domain).fireKeyTimers(until, onTimer)
  }

  /** Returns a lower bound on the time of the next timer, or Infinity if none is pending. */
  getNextDueTime(domain: TimerDomain): number {
    return this.getTimers(domain).nextDueTime
  }

  /**
   * Fires some of the timers up to `until`, in order and each with its key selected. Call it again while the next due
   * time is at most `until`. For 'expiry', removes the state that has expired by `until` and does not call `onTimer`.
   */
  fireDue(domain: TimerDomain, until: number, onTimer: OnTimer): Promise<void> | undefined {
    const selected = this.scope.key
    const finish = (): void => {
      this.scope.select(selected)
      this.cache.unpin()
    }
    this.cache.pin()
    let firing: Promise<void> | undefined
    try {
      firing = this.getTimers(domain).fireDue(until, domain === 'expiry' ? () => this.expiry.sweep(until) : onTimer)
      return firing?.finally(finish)
    } finally {
      if (!firing) finish()
    }
  }

  getKeyGroup(key: Key): number {
    return this.layout.getKeyGroup(key)
  }

  /** Returns the current states of `key`, if this subtask owns it. Does not affect the cache or refresh a TTL. */
  async peek(key: Key): Promise<KeyStates | undefined> {
    if (!this.context.groups.includes(this.getKeyGroup(key))) return undefined
    const entry = this.cache.find(key)
    const { entries } = this.cache
    return entry !== UNKNOWN && !(entries.getFlags(entry) & LOADING)
      ? toKeyStates(entries, entry, this.layout)
      : readKey(this.schema, key, this.context.read!)
  }

  /** Preserves shared references within values across a restore, for operators that keep accumulators in raw states. */
  preserveReferences(): void {
    for (const { format } of this.layout.states) format.item.preservesReferences = true
  }

  createRawMap<K extends Key, V>(name: string): RawMap<K, V> {
    return new RawMap(this.getSlot(name) as Slot<MapCell>)
  }

  createRawValue<V>(name: string): RawValue<V> {
    return this.cache.encodedEntries ? this.createEncodedValue(name) : new RawValue(this.getSlot(name) as Slot<V>)
  }

  /** Only for an operator that was opened with `minEncodedEntries`. */
  createEncodedValue<V>(name: string): EncodedValue<V> {
    const column = this.layout.states.find((state) => state.name === name)!
    return new EncodedValue(this.getSlot(name) as Slot<V>, column, this.scope, this.cache.encodedEntries!)
  }

  getSlot(name: string): Slot<unknown> {
    const slot = this.slots.get(name)
    if (!slot) throw new Error(`Operator '${this.layout.operatorId}' has no keyed state '${name}'`)
    return slot
  }

  restore(group: number, rows: Rows): void {
    const restorePages: (() => void)[] = []
    this.records.reader.readGroup(
      rows,
      (entry, estimatedBytes) => this.cache.insert(entry, estimatedBytes),
      (tag, field, value) => {
        const { timerIndex } = this.timers[field.varint()]!
        if (tag === DIRECTORY_ROW) return timerIndex.restoreDirectory(group, value)
        const [segmentId, page] = [field.varint(), field.varint()]
        restorePages.push(() => timerIndex.restorePage(group, segmentId, page, value))
      },
    )
    for (const restorePage of restorePages) restorePage()
  }

  async start(): Promise<void> {
    const { read, startsEmpty } = this.context
    if (read && !startsEmpty) await Promise.all(this.timers.map(({ timerIndex }) => timerIndex.start(read)))
  }

  snapshot(writers: GroupWriters): void {
    this.endSubBatch()
    // The snapshot may free or renumber the entries that the scope and `batchEntries` refer to.
    this.scope.select(this.scope.key)
    this.batchKeys = undefined
    this.records.snapshot(writers)
    for (const timers of this.timers) timers.snapshot(writers)
    this.cache.compactIfSparse()
  }

  markApplied(): void {
    this.cache.markApplied()
    for (const { timerIndex } of this.timers) timerIndex.markApplied()
  }

  private warmSpan(keys: readonly Key[], from: number): void {
    this.warmedEnd = Math.min(from + WARM_SPAN, keys.length)
    if (this.looksUpBySpan) this.cache.findAll(keys, this.batchEntries, from, this.warmedEnd)
    this.spanInsertionCount = this.looksUpBySpan && this.cache.isComplete ? this.cache.insertionCount : -1
    this.cache.warm(this.batchEntries, from, this.warmsTimers)
  }

  private beginSubBatch(): void {
    this.prefetchEnd = this.records.fetchedEnd
    this.subBatch = { recordCount: 0, initialChangedBytes: this.context.budget.changedBytes }
  }

  private countRecord(subBatch: SubBatch, index: number): void {
    const { changedBytes, maxSubBatchBytes } = this.context.budget
    subBatch.recordCount++
    if (changedBytes - subBatch.initialChangedBytes > maxSubBatchBytes) this.prefetchEnd = index + 1
  }

  private endSubBatch(): void {
    const { subBatch } = this
    this.subBatch = undefined
    if (subBatch)
      this.batchLimit.addSample(subBatch.recordCount, this.context.budget.changedBytes - subBatch.initialChangedBytes)
  }

  private createHandles(descriptors: StateDescriptors): Record<string, unknown> {
    const boundedCache = this.context.budget.hasStore ? this.cache : undefined
    const handles = this.layout.states.map((column) => {
      const descriptor = descriptors[column.name]!
      const converter = new ItemConverter(column.label, descriptor.options, () => this.scope.now())
      const { ttl } = converter
      const slot = new KeyedSlot(column, this.scope, boundedCache, ttl && (() => this.expiry.scheduleCleanup(ttl)))
      if (ttl) this.expiry.watch({ slot, format: column.format, ttl })
      this.slots.set(column.name, slot)
      if (!descriptor.isMutable) return [column.name, createKeyedHandle(descriptor, slot, converter)] as const
      column.format.item.mutableSerializer = converter
      return [column.name, new MutableHandle(slot, converter, boundedCache !== undefined)] as const
    })
    return Object.fromEntries(handles)
  }

  private getTimers(domain: TimerDomain): Timers {
    return this.timers[domain === 'event' ? 0 : domain === 'processing' ? 1 : 2]!
  }

  private checkTime(time: number): number {
    if (Number.isFinite(time)) return time + 0
    throw new MillraceError(
      'INVALID_JOB',
      `Operator '${this.layout.operatorId}' gave ${inspect(time)} as a timer's time. Give a finite number of ` +
        'milliseconds; Number.MAX_SAFE_INTEGER stands for the end of input',
    )
  }
}
