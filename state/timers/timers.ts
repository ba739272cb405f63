import type { Key } from '../../core/spi/state.ts'
import { type Entry, UNKNOWN } from '../keyed/entries.ts'
import type { GroupWriters } from '../keyed/group-writer.ts'
import type { KeyScope } from '../keyed/key-scope.ts'
import type { Column } from '../keyed/layout.ts'
import type { Records } from '../keyed/records.ts'
import { undoLog } from '../undo/undo-log.ts'
import type { TimerIndexEntry } from './index-segment.ts'
import type { TimerIndex } from './timer-index.ts'
import { TimerCell } from './timer-cell.ts'
import { TimerQueue } from './timer-queue.ts'

const MAX_ENTRIES_PER_CALL = 2048
const TIMER_BYTES = 16
const INDEX_ENTRY_BYTES = 150

/** Returns true to stop the firing after this timer. */
export type OnTimer = (key: Key, time: number) => boolean | void

/**
 * One operator's timers in one domain. Each key's record is the source of truth. The timer index has an entry at or
 * before each key's earliest timer, so deleting or postponing a timer does not change the index. An index entry whose
 * time differs from the cell's `indexedTime` is stale, and is skipped.
 */
export class Timers {
  /**
   * Called with its key selected before `fireDue` fires a timer, which it may delete. If it returns true, the firing
   * stops and the timer stays due.
   */
  prepareKey: ((key: Key) => boolean) | undefined = undefined
  /** The cache entries indexed since the last snapshot. They have changed, so they cannot be evicted. */
  private readonly unsaved = new TimerQueue((entries, from) => this.records.cache.warm(entries, from))
  /** Entries taken from `timerIndex` and not yet fired, latest first. */
  private taken: TimerIndexEntry[] = []

  constructor(
    private readonly column: Column,
    private readonly scope: KeyScope,
    private readonly records: Records,
    readonly timerIndex: TimerIndex,
  ) {}

  /** A lower bound on the time of the next timer. */
  get nextDueTime(): number {
    return Math.min(this.unsaved.firstTime, this.nextStored)
  }

  /** The selected key's earliest timer, or Infinity. */
  get firstKeyTimer(): number {
    return this.getCell(this.scope.peek())?.first ?? Infinity
  }

  register(time: number): void {
    const cell = this.getCell(this.scope.peek())
    if (cell === undefined || (cell.size === 0 && time < cell.indexedTime)) this.setOnlyTimer(time)
    else if (time === cell.first || !this.addTimer(cell.toMutable(), time)) return
    if (undoLog.isActive) undoLog.add(deleteTimer, this, time, undefined)
  }

  delete(time: number): void {
    const cell = this.getCell(this.scope.peek())?.toMutable()
    if (!cell?.delete(time)) return
    if (undoLog.isActive) undoLog.add(registerTimer, this, time, undefined)
    this.scope.write(this.column, cell)
  }

  /** For a key that has at most one timer: sets it to `time`, unless it is already earlier. */
  ensureTimerBy(time: number): void {
    const scheduled = this.firstKeyTimer
    if (time >= scheduled) return
    if (scheduled < Infinity) this.delete(scheduled)
    this.register(time)
  }

  /**
   * Fires the selected key's timers up to `until`, before those of other keys. Returns true if `onTimer` stopped the
   * firing.
   */
  fireKeyTimers(until: number, onTimer: OnTimer): boolean {
    for (let time = this.firstKeyTimer; time <= until; time = this.firstKeyTimer) {
      this.delete(time)
      if (onTimer(this.scope.key!, time) === true) return true
    }
    return false
  }

  /** Fires some of the timers up to `until`, in order. May change the selected key. */
  fireDue(until: number, onTimer: OnTimer): Promise<void> | undefined {
    if (this.taken.length === 0 && this.timerIndex.firstTime <= until && this.timerIndex.needsPages) {
      return this.timerIndex.loadDue(this.records.read!, until).then(() => this.fetchAndFire(until, onTimer))
    }
    return this.fetchAndFire(until, onTimer)
  }

  /** Must be called after the records are written, which removes empty cells. */
  snapshot(writers: GroupWriters): void {
    this.unsaved.drain((time, entry) => {
      if (this.getCell(entry)?.indexedTime === time)
        this.timerIndex.add({ time, key: this.records.cache.entries.getKey(entry) })
    })
    for (const indexEntry of this.taken.splice(0)) this.timerIndex.add(indexEntry)
    this.timerIndex.save(writers, ({ time, key }) => {
      const entry = this.records.cache.find(key)
      return entry === UNKNOWN || this.getCell(entry)?.indexedTime === time
    })
  }

  private get nextStored(): number {
    const { taken } = this
    return taken.length > 0 ? taken[taken.length - 1]!.time : this.timerIndex.firstTime
  }

  private fetchAndFire(until: number, onTimer: OnTimer): Promise<void> | undefined {
    if (this.taken.length === 0) this.taken = this.timerIndex.take(until, MAX_ENTRIES_PER_CALL).reverse()
    const { records, taken } = this
    const { isComplete } = records.cache
    const fetching = isComplete ? undefined : records.fetch(taken.map(({ key }) => key).reverse(), 0)
    if (fetching) return fetching.then(() => this.fire(until, onTimer, taken.length - records.fetchedEnd))
    this.fire(until, onTimer, 0)
    return undefined
  }

  /**
   * The keys of the first `unfetchedCount` entries in `taken` may not be cached, so those are left for the next call.
   */
  private fire(until: number, onTimer: OnTimer, unfetchedCount: number): void {
    const { unsaved, taken, scope } = this
    const { budget } = this.records.cache
    const maxChangedBytes = budget.changedBytes + budget.maxSubBatchBytes
    for (let remaining = MAX_ENTRIES_PER_CALL; remaining > 0 && budget.changedBytes <= maxChangedBytes; remaining--) {
      const time = this.nextDueTime
      if (time > until || time === Infinity) return
      if (taken.length > unfetchedCount && this.nextStored === time) scope.select(taken.pop()!.key)
      else if (unsaved.firstTime === time) scope.selectEntry(unsaved.takeFirst())
      else return
      if (this.fireIndexEntry(time, onTimer)) return
    }
  }

  /** Returns true if `onTimer` stopped the firing. */
  private fireIndexEntry(time: number, onTimer: OnTimer): boolean {
    const { scope, column } = this
    const entry = scope.peek()
    const indexedCell = this.getCell(entry)
    if (indexedCell?.indexedTime !== time) return false
    if (indexedCell.first === time && indexedCell.size === 1 && this.prepareKey === undefined) {
      scope.write(column, undefined)
      return onTimer(scope.key!, time) === true
    }
    const cell = indexedCell.toMutable()
    cell.indexedTime = Infinity
    scope.write(column, cell)
    let isStopped = cell.first === time && this.prepareKey?.(scope.key!) === true
    if (cell.first === time && !isStopped) {
      cell.delete(time)
      isStopped = onTimer(scope.key!, time) === true
    }
    this.ensureIndexed(entry, cell)
    return isStopped
  }

  /** For a key that has no timer, and no timer index entry at or before `time`. */
  private setOnlyTimer(time: number): void {
    const { cache } = this.records
    const entry = this.scope.write(this.column, undefined)
    cache.entries.set(entry, this.column.position, this.unsaved.add(time, entry) ?? TimerCell.createShared(time))
    cache.grow(entry, TIMER_BYTES + INDEX_ENTRY_BYTES)
  }

  /** Returns whether the timer is new. */
  private addTimer(cell: TimerCell, time: number): boolean {
    if (!cell.add(time)) return false
    const entry = this.scope.write(this.column, cell)
    this.records.cache.grow(entry, TIMER_BYTES)
    this.ensureIndexed(entry, cell)
    return true
  }

  private ensureIndexed(entry: Entry, cell: TimerCell): void {
    if (cell.first >= cell.indexedTime) return
    cell.indexedTime = cell.first
    this.unsaved.add(cell.indexedTime, entry)
    this.records.cache.grow(entry, INDEX_ENTRY_BYTES)
  }

  private getCell(entry: Entry): TimerCell | undefined {
    return this.records.cache.entries.get(entry, this.column.position) as TimerCell | undefined
  }
}

function registerTimer(timers: Timers, time: number): void {
  timers.register(time)
}

function deleteTimer(timers: Timers, time: number): void {
  timers.delete(time)
}
