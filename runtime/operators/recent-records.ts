import type { Key } from '../../core/spi/state.ts'
import { allocateObjectArray } from '../../core/util/arrays.ts'
import { MAX_KEY_WORDS, packKey } from '../../state/keyed/packed-key.ts'
import { setProperty, undoLog } from '../../state/undo/undo-log.ts'

const CAPACITY = 2 ** 15
const INDEX_MASK = CAPACITY - 1
const SLOT_COUNT = 2 * CAPACITY
/** Sequence numbers start at 1, so that an empty slot is before the oldest record. */
const NONE = 0
const MAX_SEQUENCE = 2 ** 30

const keyWords = new Int32Array(MAX_KEY_WORDS)

/** Returns the slot of `key`, which is the same in every `RecentRecords`. */
export function getKeySlot(key: Key): number {
  return packKey(key, keyWords, 0) & (SLOT_COUNT - 1)
}

/** Receives records that leave a `RecentRecords`. Those of one key come in the order in which they were added. */
export type RecordConsumer = (timestamp: number, value: unknown) => void

/**
 * A ring buffer of records in arrival order, with an index by key. A record expires when the start of the ring passes
 * it, which needs no timer and no update of the index. A slot of the index links the records of only one key, so a
 * lookup is one probe, and `add` rejects a key whose slot another key occupies.
 */
export class RecentRecords {
  /** The sequence numbers of the oldest record and of the next. A record's index is its number modulo `CAPACITY`. */
  private start = NONE + 1
  private end = NONE + 1
  private readonly keys = allocateObjectArray<Key | null>(CAPACITY)
  private readonly values = allocateObjectArray<unknown>(CAPACITY)
  private readonly timestamps = new Float64Array(CAPACITY)
  /** By index, the sequence number of the key's previous record. */
  private readonly previous = new Int32Array(CAPACITY)
  /** By slot, the sequence number of the newest record. A record that no slot leads to has been taken. */
  private readonly newest = new Int32Array(SLOT_COUNT)

  /** A record expires once the watermark exceeds its timestamp by more than `lifetimeMs`. */
  constructor(
    private readonly lifetimeMs: number,
    private readonly consume: RecordConsumer,
  ) {}

  /** Returns false if the ring is full, or if another key occupies `slot`. */
  add(key: Key, slot: number, timestamp: number, value: unknown, watermark: number): boolean {
    this.removeExpired(watermark)
    const { start, end } = this
    const previous = this.newest[slot]!
    if (end - start === CAPACITY || end === MAX_SEQUENCE) return false
    if (previous >= start && this.keys[previous & INDEX_MASK] !== key) return false
    const index = end & INDEX_MASK
    this.keys[index] = key
    this.values[index] = value
    this.timestamps[index] = timestamp
    this.previous[index] = previous
    this.setNewest(slot, this.end++)
    return true
  }

  /** Removes the records of `key`, and passes those that have not expired to the consumer. */
  take(key: Key, slot: number, watermark: number): void {
    const newest = this.newest[slot]!
    if (newest < this.start || this.keys[newest & INDEX_MASK] !== key) return
    this.setNewest(slot, NONE)
    const indexes: number[] = []
    for (let sequence = newest; sequence >= this.start; sequence = this.previous[sequence & INDEX_MASK]!)
      indexes.push(sequence & INDEX_MASK)
    for (const index of indexes.reverse())
      if (!this.isExpired(index, watermark)) this.consume(this.timestamps[index]!, this.values[index])
  }

  /** As `take`, for all keys, each after a call of `selectKey`. It cannot be rolled back. */
  takeAll(watermark: number, selectKey: (key: Key) => void): void {
    if (this.end === NONE + 1) return
    this.removeExpired(watermark)
    for (let sequence = this.start; sequence < this.end; sequence++) {
      const key = this.keys[sequence & INDEX_MASK]!
      selectKey(key)
      this.take(key, getKeySlot(key), watermark)
    }
    this.removeExpired(Infinity)
    this.newest.fill(NONE)
    this.start = this.end = NONE + 1
  }

  /** Stops at the first record that has not expired. */
  private removeExpired(watermark: number): void {
    for (; this.start < this.end && this.isExpired(this.start & INDEX_MASK, watermark); this.start++)
      this.keys[this.start & INDEX_MASK] = this.values[this.start & INDEX_MASK] = null
  }

  private isExpired(index: number, watermark: number): boolean {
    return this.timestamps[index]! + this.lifetimeMs < watermark
  }

  private setNewest(slot: number, sequence: number): void {
    if (undoLog.isActive) undoLog.add(setProperty, this.newest, slot, this.newest[slot]!)
    this.newest[slot] = sequence
  }
}
