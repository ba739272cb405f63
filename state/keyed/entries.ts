import { allocateArray } from '../../core/util/arrays.ts'
import { decodeLatin1 } from '../../core/util/short-strings.ts'
import type { Key } from '../../core/spi/state.ts'
import { detachString } from '../codec/strings.ts'
import { getWordCount, MAX_KEY_WORDS, NOT_PACKED, packKey } from './packed-key.ts'
import type { RecordLog } from './record-log.ts'
import { warmed } from './warm.ts'

/** The index in `Entries` of one operator's state for one key. It is reused after it is freed. */
export type Entry = number

/** The sentinel for a key that has no state. Its cells are always empty. */
export const ABSENT: Entry = 0
/** The sentinel for a key that is not cached and may have state in the store. */
export const UNKNOWN: Entry = -1

/** Flag: the entry is in a snapshot that the store has not applied yet. */
export const SAVING = 1
/** Flag: the entry has a row, as of the last snapshot. */
export const STORED = 2
/** Flag: the entry was used since the last eviction pass. */
export const USED = 4
/** Flag: the entry is being fetched. */
export const LOADING = 8
/** Flag: the entry is on the free list. */
export const FREE = 16
const FIRST_CHANGE_BIT = 5
const LAST_CHANGE_BIT = 29
/** The mask of all change bits. If any is set, the entry has changed since the last snapshot. */
export const CHANGED = (2 << LAST_CHANGE_BIT) - (1 << FIRST_CHANGE_BIT)

/** Returns the flag that marks the cell at `position` as changed. The highest positions share one bit. */
export function getChangeBit(position: number): number {
  return 1 << Math.min(FIRST_CHANGE_BIT + position, LAST_CHANGE_BIT)
}

// An entry's row is three words and its packed key. A key that cannot be packed is stored in `otherKeys`.
const FLAGS = 0
const BYTES = 1
/** The key's hash, or the next free entry. */
const HASH = 2
const KEY = 3

const packed = new Int32Array(MAX_KEY_WORDS)

/** Well below the length at which V8 switches an array to dictionary mode. */
export const MAX_ENTRIES = 3 * 2 ** 23
const INITIAL_CAPACITY = 16
const MAX_ENTRY_BYTES = 2 ** 31 - 1
const POINTER_BYTES = 8
const OTHER_KEY_BYTES = 32

/**
 * The entries of one operator. There may be millions, so they are not objects: each is a row of one typed array and an
 * element of one array per column. The garbage collector then has only the cells to move and mark.
 */
export class Entries {
  /** The exclusive upper bound of all entry numbers. */
  end: Entry = ABSENT + 1
  /** The number of words per row. Grows with the longest key. */
  private width = 4
  private words = new Int32Array(INITIAL_CAPACITY * this.width)
  private bytes = Buffer.from(this.words.buffer)
  private view = new DataView(this.words.buffer)
  /** The cells, indexed by column position and then by entry. */
  private readonly columns: unknown[][] = []
  private otherKeys: unknown[] | undefined = undefined
  /** Only chunked records have a log. */
  private logs = new Map<Entry, RecordLog>()
  private firstFree = ABSENT

  add(key: Key): Entry {
    const entry = this.firstFree === ABSENT ? this.append() : this.firstFree
    if (entry === this.firstFree) this.firstFree = this.getHash(entry)
    this.setKey(entry, key)
    this.setFlags(entry, 0)
    this.setBytes(entry, 0)
    return entry
  }

  free(entry: Entry): void {
    for (const column of this.columns) column[entry] = undefined
    if (this.otherKeys) this.otherKeys[entry] = undefined
    this.setLog(entry, undefined)
    this.setFlags(entry, FREE)
    this.setHash(entry, this.firstFree)
    this.firstFree = entry
  }

  getKey(entry: Entry): Key {
    const offset = 4 * (entry * this.width + KEY)
    const length = this.bytes[offset]!
    if (length === NOT_PACKED) return this.otherKeys![entry] as Key
    return decodeLatin1(this.bytes, offset + 1, offset + 1 + length)
  }

  /** Whether `entry` has `key`, which must have been packed at `words[from]`. */
  hasKey(entry: Entry, key: Key, words: Int32Array, from: number): boolean {
    const { view } = this
    const offset = 4 * (entry * this.width + KEY)
    const first = words[from]!
    if (view.getInt32(offset, true) !== first) return false
    if (first === NOT_PACKED) return this.otherKeys![entry] === key
    for (let index = getWordCount(first) - 1; index > 0; index--) {
      if (view.getInt32(offset + 4 * index, true) !== words[from + index]) return false
    }
    return true
  }

  getFlags(entry: Entry): number {
    return this.words[entry * this.width + FLAGS]!
  }

  setFlags(entry: Entry, flags: number): void {
    this.words[entry * this.width + FLAGS] = flags
  }

  /** Returns the entry's estimated memory. */
  getBytes(entry: Entry): number {
    return this.words[entry * this.width + BYTES]!
  }

  /** Returns the change in the estimate. */
  setBytes(entry: Entry, bytes: number): number {
    const before = this.getBytes(entry)
    this.words[entry * this.width + BYTES] = Math.min(bytes, MAX_ENTRY_BYTES)
    return this.getBytes(entry) - before
  }

  /** Returns the entry's memory, excluding its cells. */
  getOverheadBytes(entry: Entry): number {
    const other = this.otherKeys?.[entry]
    const keyBytes = other === undefined ? 0 : OTHER_KEY_BYTES + (typeof other === 'string' ? other.length : 0)
    return 4 * this.width + POINTER_BYTES * this.columns.length + keyBytes
  }

  getHash(entry: Entry): number {
    return this.words[entry * this.width + HASH]!
  }

  private setHash(entry: Entry, hash: number): void {
    this.words[entry * this.width + HASH] = hash
  }

  getLog(entry: Entry): RecordLog | undefined {
    return this.logs.size === 0 ? undefined : this.logs.get(entry)
  }

  setLog(entry: Entry, log: RecordLog | undefined): void {
    if (log) this.logs.set(entry, log)
    else if (this.logs.size > 0) this.logs.delete(entry)
  }

  /** `position` is negative for a column that no key has used. */
  get(entry: Entry, position: number): unknown {
    const { columns } = this
    return position >= 0 && position < columns.length ? columns[position]![entry] : undefined
  }

  set(entry: Entry, position: number, cell: unknown): void {
    const { columns } = this
    while (position >= columns.length) columns.push(this.createColumn())
    columns[position]![entry] = cell
  }

  /** Prefetches the rows of `list[from, to)` into the CPU cache. */
  warm(list: readonly Entry[], from: number, to: number): void {
    const { words, width } = this
    let sum = 0
    for (let index = from; index < to; index++) {
      const row = list[index]! * width
      sum ^= words[row]! ^ words[row + width - 1]!
    }
    warmed.sum = sum
  }

  /**
   * Makes the entries contiguous and releases the memory of free ones. Returns the new entry numbers, indexed by the
   * old.
   */
  compact(): Int32Array {
    const { words, width, end } = this
    const columns = this.otherKeys ? [...this.columns, this.otherKeys] : this.columns
    const moved = new Int32Array(end)
    let next = ABSENT + 1
    for (let entry = next; entry < end; entry++) {
      if (this.getFlags(entry) & FREE) continue
      for (let word = 0; word < width; word++) words[next * width + word] = words[entry * width + word]!
      for (const column of columns) column[next] = column[entry]
      moved[entry] = next++
    }
    for (const column of columns) column.length = next
    this.logs = new Map(Array.from(this.logs, ([entry, log]) => [moved[entry]!, log]))
    this.firstFree = ABSENT
    this.end = next
    this.resize(Math.max(2 * next, INITIAL_CAPACITY), width)
    return moved
  }

  /** Removes all columns, and returns them. */
  protected takeColumns(): unknown[][] {
    return this.columns.splice(0)
  }

  private append(): Entry {
    if (this.end * this.width === this.words.length) this.resize(2 * this.end, this.width)
    for (const column of this.columns) column.push(undefined)
    this.otherKeys?.push(undefined)
    return this.end++
  }

  private setKey(entry: Entry, key: Key): void {
    this.setHash(entry, packKey(key, packed, 0))
    const count = getWordCount(packed[0]!)
    if (KEY + count > this.width) this.resize(this.words.length / this.width, KEY + count)
    const offset = 4 * (entry * this.width + KEY)
    for (let index = 0; index < count; index++) this.view.setInt32(offset + 4 * index, packed[index]!, true)
    if (packed[0] !== NOT_PACKED) return
    this.otherKeys ??= this.createColumn()
    this.otherKeys[entry] = typeof key === 'string' ? detachString(key) : key
  }

  private resize(capacity: number, width: number): void {
    const old = this.words
    const words = new Int32Array(capacity * width)
    if (width === this.width) words.set(old.subarray(0, this.end * width))
    else {
      for (let entry = 0; entry < this.end; entry++) {
        for (let word = 0; word < this.width; word++) words[entry * width + word] = old[entry * this.width + word]!
      }
    }
    this.words = words
    this.bytes = Buffer.from(words.buffer)
    this.view = new DataView(words.buffer)
    this.width = width
  }

  private createColumn(): unknown[] {
    return allocateArray(this.end).fill(undefined)
  }
}
