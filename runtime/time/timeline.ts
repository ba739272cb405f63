import type { RawMap } from '../../state/handles/raw-handles.ts'
import { logArray, setProperty, truncateArray, undoLog } from '../../state/undo/undo-log.ts'
import { mapState, valueState } from '../../core/api/state-descriptors.ts'
import type { StateDescriptors, StateOptions, ValueState } from '../../core/spi/state.ts'

/** Alternating times and values, sorted by time. */
export type Pairs = unknown[]

interface Directory {
  /** For each page, an upper bound of its times that is also a lower bound of the next page's; and the page id. */
  readonly bounds: Pairs
  nextId: number
}

type Pages<V> = Pick<RawMap<number, V>, 'get' | 'put' | 'remove'>

/** Where a timeline keeps its root and its pages. `KeyedState` is one. */
export interface TimelineStorage {
  createRawValue<V>(name: string): ValueState<V>
  createRawMap<V>(name: string): Pages<V>
}

const EMPTY: Pairs = []

/** Applies `migrate` to the part of a timeline's `value` that has the user's type. */
type MigrateValue = (value: unknown, migrate: (old: unknown) => unknown) => unknown

/** `version` and `migrate` apply to each value of the timeline. */
export function createTimelineStates(
  name: string,
  { version, migrate }: Pick<StateOptions<unknown>, 'version' | 'migrate'> = {},
  migrateValue: MigrateValue = (value, migrateWhole) => migrateWhole(value),
): StateDescriptors {
  const migratePage = (page: Pairs | Directory, fromVersion: number): unknown => {
    const migrateChecked = (old: unknown): unknown => {
      const value = migrate!(old, fromVersion)
      if (value === undefined) throw new TypeError('migrate returned nothing')
      return value
    }
    if (!Array.isArray(page)) return page
    return page.map((item, index) => (index % 2 === 0 ? item : migrateValue(item, migrateChecked)))
  }
  const options = { version, migrate: migrate && migratePage }
  return { [name]: valueState(options), [`${name}Pages`]: mapState(options) }
}

/**
 * The current key's values, sorted by time and read through a cursor. A small timeline is one array. A larger one is
 * split into pages, so that the cost of an update and of its checkpoint does not grow on a hot key. Values are not
 * copied.
 */
export class Timeline<V> {
  private readonly root: ValueState<Pairs | Directory>
  private readonly pages: Pages<Pairs>
  private directory: Directory | undefined = undefined
  private pageIndex = 0
  private page = EMPTY
  private index = 0

  constructor(
    state: TimelineStorage,
    name: string,
    private readonly pageSize: number,
  ) {
    this.root = state.createRawValue(name)
    this.pages = state.createRawMap(`${name}Pages`)
  }

  /** The value at the cursor. */
  get value(): V {
    return this.page[this.index + 1] as V
  }

  /**
   * Defined if the timeline has several pages. It is the same object for as long as that holds and the key stays
   * cached.
   */
  get identity(): object | undefined {
    const root = this.root.value()
    return Array.isArray(root) ? undefined : root
  }

  /** Moves the cursor to the first value at or after `time`. Returns that value's time, or Infinity. */
  seek(time: number): number {
    this.locate(time, false)
    return this.getTimeAtCursor()
  }

  /** As `seek`, to the value after the cursor. */
  next(): number {
    this.index += 2
    return this.getTimeAtCursor()
  }

  /** Replaces the value at the cursor. Call it also after changing a value in place. */
  replace(value: V): void {
    this.setElement(this.index + 1, value)
    this.savePage()
  }

  /** As `replace`, and moves the value to a later time, which must be before that of the next. */
  postpone(time: number, value: V): void {
    if (this.directory && time > (this.directory.bounds[this.pageIndex] as number)) {
      this.remove(this.page[this.index] as number, time)
      return this.insert(time, value)
    }
    this.setElement(this.index, time)
    this.replace(value)
  }

  /** Adds a value after any others of its time. Invalidates the cursor. */
  insert(time: number, value: V): void {
    this.locate(time, true)
    const { page, index: offset } = this
    if (page === EMPTY) return this.root.update([time, value])
    if (offset === page.length) {
      if (undoLog.isActive) undoLog.add(truncateArray, page, offset, undefined)
      page.push(time, value)
    } else {
      logArray(page)
      page.splice(offset, 0, time, value)
    }
    if (page.length > 2 * this.pageSize) this.split()
    else this.savePage()
  }

  /** Removes the value at the cursor. Invalidates the cursor. */
  removeAtCursor(): void {
    if (this.page.length === 2) return this.dropPage()
    logArray(this.page)
    this.page.splice(this.index, 2)
    this.savePage()
  }

  /** Removes the values from `from` up to, but not at, `to`. Then does as `seek(from)`. */
  remove(from: number, to: number): number {
    let time = this.seek(from)
    for (; time < to; time = this.seek(from)) {
      const { page, index: offset } = this
      const count = searchPairs(page, to, false) - offset
      if (count === page.length) this.dropPage()
      else {
        logArray(page)
        for (let index = offset + count; index < page.length; index++) page[index - count] = page[index]
        for (let remaining = count; remaining > 0; remaining--) page.pop()
        this.savePage()
      }
    }
    return time
  }

  private locate(time: number, afterEqual: boolean): void {
    const root = this.root.value() ?? EMPTY
    if (Array.isArray(root)) {
      this.directory = undefined
      this.page = root
    } else {
      this.directory = root
      this.loadPage(searchPairs(root.bounds, time, afterEqual))
    }
    this.index = searchPairs(this.page, time, afterEqual)
  }

  private loadPage(pageIndex: number): void {
    this.pageIndex = pageIndex
    this.page = this.pages.get(this.pageId)!
    this.index = 0
  }

  private get pageId(): number {
    return this.directory!.bounds[this.pageIndex + 1] as number
  }

  private getTimeAtCursor(): number {
    if (this.index >= this.page.length) {
      if (this.directory === undefined || this.pageIndex + 2 === this.directory.bounds.length) return Infinity
      this.loadPage(this.pageIndex + 2)
    }
    return this.page[this.index] as number
  }

  private setElement(index: number, element: unknown): void {
    const { page } = this
    if (undoLog.isActive && page[index] !== element) undoLog.add(setProperty, page, index, page[index])
    page[index] = element
  }

  private savePage(): void {
    if (this.directory) this.pages.put(this.pageId, this.page)
    else this.root.update(this.page)
  }

  private split(): void {
    if (this.directory === undefined) {
      this.directory = { bounds: [Infinity, 0], nextId: 1 }
      this.pageIndex = 0
    }
    const { directory, page } = this
    logArray(page)
    logArray(directory.bounds)
    const earlierPairs = page.splice(0, this.pageSize & ~1)
    this.savePage()
    this.pages.put(directory.nextId, earlierPairs)
    directory.bounds.splice(this.pageIndex, 0, earlierPairs.at(-2), directory.nextId++)
    this.root.update(directory)
  }

  private dropPage(): void {
    const { directory } = this
    if (directory === undefined) return this.root.clear()
    const { bounds } = directory
    logArray(bounds)
    this.pages.remove(this.pageId)
    bounds.splice(this.pageIndex, 2)
    bounds[bounds.length - 2] = Infinity
    if (bounds.length > 2) return this.root.update(directory)
    this.loadPage(0)
    this.pages.remove(this.pageId)
    this.root.update(this.page)
  }
}

/**
 * Binary search: returns the index of the first pair at or after `time`, or strictly after it if `afterEqual` is set.
 */
export function searchPairs(pairs: Pairs, time: number, afterEqual: boolean): number {
  let low = 0
  for (let high = pairs.length >> 1; low < high;) {
    const middle = (low + high) >> 1
    const found = pairs[2 * middle] as number
    if (found < time || (afterEqual && found === time)) low = middle + 1
    else high = middle
  }
  return 2 * low
}
