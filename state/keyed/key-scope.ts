import { MillraceError } from '../../core/util/errors.ts'
import type { Key } from '../../core/spi/state.ts'
import { ABSENT, type Entries, type Entry, LOADING, UNKNOWN } from './entries.ts'
import type { KeyCache } from './key-cache.ts'
import type { Column, Layout } from './layout.ts'

/** The selected key. Its entry is looked up on first use, since many records touch no state. */
export class KeyScope {
  key: Key | undefined = undefined
  /** The number of selections that accessed state. */
  useCount = 0
  private readonly entries: Entries
  private entry = UNKNOWN
  private known = UNKNOWN
  private time = NaN

  constructor(
    private readonly layout: Layout,
    private readonly cache: KeyCache,
    private readonly readClock: () => number,
  ) {
    this.entries = cache.entries
  }

  /** Returns the same time until the next selection, since reading the clock costs more than a state access. */
  now(): number {
    if (Number.isNaN(this.time)) this.time = this.readClock()
    return this.time
  }

  /** `known` is the entry of `key` or `ABSENT`, if the caller knows which. */
  select(key: Key | undefined, known = UNKNOWN): void {
    this.key = key
    this.known = known
    this.entry = UNKNOWN
    this.time = NaN
  }

  selectEntry(entry: Entry): void {
    this.key = this.entries.getKey(entry)
    this.entry = entry
    this.time = NaN
  }

  /** Returns the selected key's entry for reading only: it may be the shared `ABSENT`. */
  peek(): Entry {
    return this.entry === UNKNOWN ? this.lookUp() : this.entry
  }

  read(column: Column): unknown {
    return this.entries.get(this.peek(), column.position)
  }

  /** Whether the selected key has any state or timer. */
  hasState(): boolean {
    const entry = this.peek()
    const { used, auxiliary } = this.layout
    for (const column of used) {
      const cell = this.entries.get(entry, column.position)
      if (cell !== undefined && column.format.count(cell) > 0 && !auxiliary.includes(column)) return true
    }
    return false
  }

  write(column: Column, cell: unknown): Entry {
    let entry = this.peek()
    if (entry === ABSENT) entry = this.entry = this.cache.create(this.key!)
    const position = this.layout.assignPosition(column)
    this.entries.set(entry, position, cell)
    this.cache.markChanged(entry, position)
    return entry
  }

  /** Marks an existing cell of the selected key as changed. */
  markChanged(column: Column): void {
    this.cache.markChanged(this.peek(), column.position)
  }

  private lookUp(): Entry {
    this.useCount++
    const entry = this.known !== UNKNOWN ? this.known : this.key === undefined ? UNKNOWN : this.cache.find(this.key)
    if (entry === UNKNOWN || this.entries.getFlags(entry) & LOADING) throw this.createAccessError()
    return (this.entry = entry)
  }

  private createAccessError(): Error {
    const { operatorId } = this.layout
    if (this.key !== undefined) return new Error(`Operator '${operatorId}' used a key that was not prefetched`)
    return new MillraceError(
      'INVALID_JOB',
      `Operator '${operatorId}' used keyed state or a timer where there is no current key. They belong to the key of ` +
        'a record or timer, so use them in processElement or onTimer, before the handler returns',
    )
  }
}
