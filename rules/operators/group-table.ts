import { randomInt } from 'node:crypto'
import { allocateObjectArray } from '../../core/util/arrays.ts'
import type { GroupKey } from '../matching/grouping.ts'

/** The longest key that a `GroupTable` takes. */
export const MAX_KEY_LENGTH = 256
/** The number of lookups that are done together. */
const SPAN_LENGTH = 64
const SLOT_COUNT = 2 ** 16
export const MAX_GROUP_COUNT = SLOT_COUNT / 2

// A row is words: its group, a header, and the key. The header is the rule's index and the key's length code.
const LENGTH_BITS = 9
/** A string key's length code is its length, and it takes one word for every two characters. A number takes two. */
const NUMBER_LENGTH_CODE = MAX_KEY_LENGTH + 1
const MAX_ROW_LENGTH = 2 + MAX_KEY_LENGTH / 2

/** Random per process, so that no fixed set of keys always collides. */
const SEED = randomInt(2 ** 30)
const numberKey = new Float64Array(1)
const numberKeyWords = new Int32Array(numberKey.buffer)
/** Receives what the prefetch reads, so that the compiler cannot eliminate the reads. */
const prefetched = new Int32Array(1)

/** A rule's `index` must identify it until the table is cleared. */
export interface IndexedRule {
  readonly index: number
  readonly stateId: number
}

/**
 * Numbers the distinct pairs of a key and a rule. It is a hash table with linear probing. Its lookups wait until there are
 * enough for their cache misses to overlap, and compare words, so that they dereference no string.
 */
export class GroupTable {
  /** By group. */
  keys: GroupKey[] = []
  stateIds: number[] = []
  private readonly groupSlots = new Uint16Array(MAX_GROUP_COUNT)
  /** The offset in `rows` of a row's header, or 0 if the slot is empty. */
  private readonly slots = new Int32Array(SLOT_COUNT)
  private rows = new Int32Array(SPAN_LENGTH * MAX_ROW_LENGTH)
  private rowsEnd = 0
  private pendingCount = 0
  private pendingKeys = allocateObjectArray<GroupKey>(SPAN_LENGTH)
  private readonly pendingStateIds = new Float64Array(SPAN_LENGTH)
  private readonly pendingSlots = new Uint16Array(SPAN_LENGTH)
  /** The header and the key of each pending lookup. */
  private readonly pendingWords = new Int32Array(SPAN_LENGTH * MAX_ROW_LENGTH)
  private pendingEnd = 0

  /** Whether the table must be cleared before the next `startLookup`. */
  get isFull(): boolean {
    return this.keys.length > MAX_GROUP_COUNT - SPAN_LENGTH
  }

  /** Returns true if `finishLookups` must precede the next call. */
  startLookup(key: GroupKey, rule: IndexedRule): boolean {
    const index = this.pendingCount++
    const hash = typeof key === 'string' ? this.packString(key, rule.index) : this.packNumber(key, rule.index)
    this.pendingSlots[index] = Math.imul(hash, 0x2c1b3c6d) >>> 16
    this.pendingKeys[index] = key
    this.pendingStateIds[index] = rule.stateId
    return index === SPAN_LENGTH - 1
  }

  /** Writes the groups of the pending lookups to the elements of `groups` before `end`. It adds those that are new. */
  finishLookups(groups: Uint16Array, end: number): void {
    this.reserveRows()
    const { pendingCount, pendingSlots, pendingWords, slots, rows } = this
    let sum = 0
    for (let index = 0; index < pendingCount; index++) sum ^= rows[slots[pendingSlots[index]!]!]!
    prefetched[0] = sum
    for (let index = 0, start = 0; index < pendingCount; index++) {
      const header = pendingWords[start]!
      const length = getWordCount(header)
      for (let slot = pendingSlots[index]!; ; slot = (slot + 1) & (SLOT_COUNT - 1)) {
        const row = slots[slot]! || this.addRow(index, start, slot)
        if (rows[row] !== header) continue
        let offset = 1
        while (offset < length && rows[row + offset] === pendingWords[start + offset]) offset++
        if (offset < length) continue
        groups[end - pendingCount + index] = rows[row - 1]!
        break
      }
      start += length
    }
    this.pendingCount = this.pendingEnd = 0
    // Storing a new string in an old array would take the slow path of the write barrier.
    this.pendingKeys = allocateObjectArray(SPAN_LENGTH)
  }

  /** There must be no pending lookup. */
  clear(): void {
    for (let group = 0; group < this.keys.length; group++) this.slots[this.groupSlots[group]!] = 0
    this.keys = []
    this.stateIds = []
    this.rowsEnd = 0
  }

  /** Appends to `pendingWords`, and returns a hash. */
  private packString(key: string, ruleIndex: number): number {
    const { pendingWords } = this
    const { length } = key
    let end = this.pendingEnd
    let hash = mixWord(SEED, (pendingWords[end++] = (ruleIndex << LENGTH_BITS) | length))
    for (let offset = 1; offset < length; offset += 2)
      hash = mixWord(hash, (pendingWords[end++] = key.charCodeAt(offset - 1) | (key.charCodeAt(offset) << 16)))
    if ((length & 1) === 1) hash = mixWord(hash, (pendingWords[end++] = key.charCodeAt(length - 1)))
    this.pendingEnd = end
    return hash
  }

  /** As `packString`. */
  private packNumber(key: number, ruleIndex: number): number {
    const { pendingWords } = this
    numberKey[0] = key
    let hash = mixWord(SEED, (pendingWords[this.pendingEnd++] = (ruleIndex << LENGTH_BITS) | NUMBER_LENGTH_CODE))
    hash = mixWord(hash, (pendingWords[this.pendingEnd++] = numberKeyWords[0]!))
    return mixWord(hash, (pendingWords[this.pendingEnd++] = numberKeyWords[1]!))
  }

  private reserveRows(): void {
    const { rows } = this
    if (this.rowsEnd + this.pendingCount + this.pendingEnd <= rows.length) return
    this.rows = new Int32Array(2 * rows.length)
    this.rows.set(rows)
  }

  /** Adds the pending lookup `index`, whose words are at `start`. Returns the new content of `slot`. */
  private addRow(index: number, start: number, slot: number): number {
    const { rows, pendingWords } = this
    const group = (rows[this.rowsEnd++] = this.keys.length)
    this.keys.push(this.pendingKeys[index]!)
    this.stateIds.push(this.pendingStateIds[index]!)
    this.groupSlots[group] = slot
    const row = (this.slots[slot] = this.rowsEnd)
    const length = getWordCount(pendingWords[start]!)
    for (let offset = 0; offset < length; offset++) rows[row + offset] = pendingWords[start + offset]!
    this.rowsEnd += length
    return row
  }
}

/** Returns the number of words of a header and its key. */
function getWordCount(header: number): number {
  const lengthCode = header & ((1 << LENGTH_BITS) - 1)
  return 1 + (lengthCode === NUMBER_LENGTH_CODE ? 2 : (lengthCode + 1) >> 1)
}

function mixWord(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x9e3779b1)
  return product ^ (product >>> 15)
}
