import { allocateArray } from '../../core/util/arrays.ts'
import type { Key } from '../../core/spi/state.ts'
import { ABSENT, type Entries, type Entry } from './entries.ts'
import { MAX_KEY_WORDS, packKey } from './packed-key.ts'
import { WARM_SPAN, warmed } from './warm.ts'

const MIN_CAPACITY = 64
const MAX_LOAD = 0.5

const spanHashes = new Int32Array(WARM_SPAN)
const spanWords = new Int32Array(WARM_SPAN * MAX_KEY_WORDS)
const keyWords = new Int32Array(MAX_KEY_WORDS)

/**
 * A hash table from key to entry, with linear probing. It is faster than a Map, which dereferences every key that it
 * probes, calls into the runtime to hash each new string, and rehashes repeatedly as entries are added and removed.
 */
export class EntryTable {
  size = 0
  /** A bucket is two slots: an entry, or `ABSENT` if it is empty, and the hash of its key. */
  private slots = new Int32Array(2 * MIN_CAPACITY)
  /** Maps a hash, or the slot index after a bucket, to the first slot of a bucket. */
  private mask = this.slots.length - 2

  constructor(private readonly entries: Entries) {}

  /** Returns `ABSENT` if `key` is not in the table. */
  get(key: Key): Entry {
    const { slots, mask } = this
    const hash = packKey(key, keyWords, 0)
    for (let offset = hash & mask; slots[offset] !== ABSENT; offset = (offset + 2) & mask) {
      if (slots[offset + 1] === hash && this.entries.hasKey(slots[offset]!, key, keyWords, 0)) return slots[offset]!
    }
    return ABSENT
  }

  /**
   * Sets `found[start, end)` to the result of `get` for the keys at those indexes. It runs each phase for many keys at
   * once, so that their cache misses overlap.
   */
  getAll(keys: readonly Key[], found = allocateArray<Entry>(keys.length), start = 0, end = keys.length): Entry[] {
    const { entries } = this
    for (let from = start; from < end; from += WARM_SPAN) {
      const to = Math.min(from + WARM_SPAN, end)
      for (let index = from; index < to; index++) {
        spanHashes[index - from] = packKey(keys[index]!, spanWords, (index - from) * MAX_KEY_WORDS)
      }
      this.findByHash(found, from, to)
      entries.warm(found, from, to)
      for (let index = from; index < to; index++) {
        const entry = found[index]!
        if (entry === ABSENT || entries.hasKey(entry, keys[index]!, spanWords, (index - from) * MAX_KEY_WORDS)) continue
        found[index] = this.get(keys[index]!)
      }
    }
    return found
  }

  /** The entry's key must be new. */
  add(entry: Entry): void {
    if (++this.size > (this.slots.length >> 1) * MAX_LOAD) this.rebuild(this.slots.length)
    this.insert(entry, this.entries.getHash(entry))
  }

  deleteAll(list: readonly Entry[]): void {
    for (let from = 0; from < list.length; from += WARM_SPAN) {
      const count = Math.min(WARM_SPAN, list.length - from)
      for (let index = 0; index < count; index++) spanHashes[index] = this.entries.getHash(list[from + index]!)
      this.warm(count)
      for (let index = 0; index < count; index++) this.delete(list[from + index]!, spanHashes[index]!)
    }
  }

  /** Applies the result of `Entries.compact`, and shrinks the table to fit. */
  renumber(moved: Int32Array): void {
    const { slots } = this
    for (let offset = 0; offset < slots.length; offset += 2) slots[offset] = moved[slots[offset]!]!
    this.rebuild(Math.max(MIN_CAPACITY, 2 ** Math.ceil(Math.log2(3 * this.size))))
  }

  private delete(entry: Entry, hash: number): void {
    const { slots, mask } = this
    let gap = hash & mask
    while (slots[gap] !== entry) gap = (gap + 2) & mask
    // Backward-shift deletion: moves back each entry that a probe would no longer reach.
    for (let offset = (gap + 2) & mask; slots[offset] !== ABSENT; offset = (offset + 2) & mask) {
      if (((offset - (slots[offset + 1]! & mask)) & mask) < ((offset - gap) & mask)) continue
      slots[gap] = slots[offset]!
      slots[gap + 1] = slots[offset + 1]!
      gap = offset
    }
    slots[gap] = ABSENT
    this.size--
  }

  /**
   * For each hash in `spanHashes`, finds the first entry with that hash, which is nearly always the entry of the key.
   */
  private findByHash(found: Entry[], from: number, to: number): void {
    const { slots, mask } = this
    this.warm(to - from)
    for (let index = from; index < to; index++) {
      const hash = spanHashes[index - from]!
      let offset = hash & mask
      while (slots[offset + 1] !== hash && slots[offset] !== ABSENT) offset = (offset + 2) & mask
      found[index] = slots[offset]!
    }
  }

  private warm(count: number): void {
    const { slots, mask } = this
    let sum = 0
    for (let index = 0; index < count; index++) sum ^= slots[spanHashes[index]! & mask]!
    warmed.sum = sum
  }

  private insert(entry: Entry, hash: number): void {
    const { slots, mask } = this
    let offset = hash & mask
    while (slots[offset] !== ABSENT) offset = (offset + 2) & mask
    slots[offset] = entry
    slots[offset + 1] = hash
  }

  private rebuild(capacity: number): void {
    const old = this.slots
    this.slots = new Int32Array(2 * capacity)
    this.mask = this.slots.length - 2
    for (let offset = 0; offset < old.length; offset += 2)
      if (old[offset] !== ABSENT) this.insert(old[offset]!, old[offset + 1]!)
  }
}
