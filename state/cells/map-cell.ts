import { detachString } from '../codec/strings.ts'
import { FlatCell } from './flat-cell.ts'
import type { MapKeyId } from './map-keys.ts'

/** The slot index returned for a missing key. */
export const NOT_FOUND = -1

/** Up to this many keys, a linear search is faster than a hash index. */
const MAX_LINEAR_NUMBER_KEYS = 16
const MAX_LINEAR_STRING_KEYS = 4
/** Marks the slot of a removed key. */
const REMOVED = Symbol('gap')

/** Applying `removed` and then `written` gives the same entries in the same order. */
export interface MapChanges {
  readonly removed: Set<MapKeyId>
  readonly written: Set<MapKeyId>
}

export function createMapChanges(): MapChanges {
  return { removed: new Set(), written: new Set() }
}

/** Stores keys and items alternately, in insertion order. A removal may invalidate all slot indexes. */
export class MapCell extends FlatCell {
  size = 0
  changes: MapChanges | undefined = undefined
  private index: Map<MapKeyId, number> | undefined = undefined

  find(id: MapKeyId): number {
    const { slots, index, width } = this
    if (index !== undefined) return index.get(id) ?? NOT_FOUND
    // A separate loop per type keeps each comparison monomorphic; V8 compiles a polymorphic one to a call.
    if (typeof id === 'number') {
      for (let offset = 0; offset < slots.length; offset += width)
        if (typeof slots[offset] === 'number' && slots[offset] === id) return offset + 1
    } else {
      for (let offset = 0; offset < slots.length; offset += width) if (slots[offset] === id) return offset + 1
    }
    return NOT_FOUND
  }

  /** Returns the slot index of the item after `slotIndex`, or of the first item if it is omitted. */
  next(slotIndex?: number): number {
    return this.findNextSlotIndex(slotIndex)
  }

  getKeyId(slotIndex: number): MapKeyId {
    return this.slots[slotIndex - 1] as MapKeyId
  }

  /** Returns whether the key is new. */
  put(id: MapKeyId, storedValue: unknown, lastAccessTimestamp: number): boolean {
    const slotIndex = this.find(id)
    if (slotIndex === NOT_FOUND) this.add(id, storedValue, lastAccessTimestamp)
    else this.replace(slotIndex, storedValue, lastAccessTimestamp)
    return slotIndex === NOT_FOUND
  }

  /** The key must be new. */
  add(id: MapKeyId, storedValue: unknown, lastAccessTimestamp: number): void {
    this.size++
    id = this.appendSlots(id, storedValue, lastAccessTimestamp)
    this.changes?.written.add(id)
  }

  replace(slotIndex: number, storedValue: unknown, lastAccessTimestamp: number): void {
    this.slots[slotIndex] = storedValue
    this.setTimestamp(slotIndex, lastAccessTimestamp)
    this.changes?.written.add(this.getKeyId(slotIndex))
  }

  remove(id: MapKeyId, mayCompact = true): boolean {
    const slotIndex = this.find(id)
    if (slotIndex === NOT_FOUND) return false
    this.slots[slotIndex - 1] = REMOVED
    this.slots[slotIndex] = 0
    this.index?.delete(id)
    this.size--
    if (mayCompact && this.isSparse) this.compactSlots()
    this.changes?.written.delete(id)
    this.changes?.removed.add(id)
    return true
  }

  /**
   * As `remove`, for a key that exists. Returns a function that puts the entry back at its position, once all later
   * changes are reverted.
   */
  removeReversibly(id: MapKeyId): () => void {
    const slotIndex = this.find(id)
    const { slots } = this
    const storedId = this.getKeyId(slotIndex)
    const storedValue = this.getValue(slotIndex)
    const lastAccessTimestamp = this.getTimestamp(slotIndex)
    this.remove(id, false)
    if (this.isSparse) {
      this.slots = slots.slice()
      this.compactSlots()
    }
    return () => {
      const isCompacted = this.slots !== slots
      this.slots = slots
      slots[slotIndex - 1] = storedId
      slots[slotIndex] = storedValue
      this.setTimestamp(slotIndex, lastAccessTimestamp)
      this.size++
      if (isCompacted) this.buildIndex()
      else this.index?.set(storedId, slotIndex)
      this.forgetChanges()
    }
  }

  /** Returns the value to store in a `Slot`: an empty map is equivalent to no state. */
  orUndefinedIfEmpty(): this | undefined {
    return this.size > 0 ? this : undefined
  }

  /** Makes the next snapshot write all entries. Recorded changes cannot express an entry's return to its position. */
  protected forgetChanges(): void {
    this.changes = undefined
  }

  private get isSparse(): boolean {
    return 2 * this.size * this.width < this.slots.length
  }

  protected get width(): number {
    return this.hasTtl ? 3 : 2
  }

  /** Changes neither `size` nor `changes`. Returns the normalized `id` that was stored. */
  protected appendSlots(id: MapKeyId, storedValue: unknown, lastAccessTimestamp: number): MapKeyId {
    id = typeof id === 'string' ? detachString(id) : id === 0 ? 0 : id
    const { slots } = this
    const slotIndex = slots.length + 1
    if (slotIndex === 1)
      this.slots = this.hasTtl ? [id, storedValue, this.toEpochOffset(lastAccessTimestamp)] : [id, storedValue]
    else if (this.hasTtl) slots.push(id, storedValue, this.toEpochOffset(lastAccessTimestamp))
    else slots.push(id, storedValue)
    if (this.index !== undefined) this.index.set(id, slotIndex)
    else if (!isSearchable(id, this.size)) this.buildIndex()
    return id
  }

  protected override adoptSlots(source: MapCell): void {
    super.adoptSlots(source)
    this.index = source.index
  }

  private findNextSlotIndex(slotIndex = 1 - this.width): number {
    const { slots, width } = this
    for (slotIndex += width; slotIndex < slots.length; slotIndex += width)
      if (slots[slotIndex - 1] !== REMOVED) return slotIndex
    return NOT_FOUND
  }

  private compactSlots(): void {
    const { slots, width } = this
    let length = 0
    for (
      let slotIndex = this.findNextSlotIndex();
      slotIndex !== NOT_FOUND;
      slotIndex = this.findNextSlotIndex(slotIndex)
    ) {
      this.index?.set(this.getKeyId(slotIndex), length + 1)
      for (let offset = slotIndex - 1; offset < slotIndex - 1 + width; offset++) slots[length++] = slots[offset]
    }
    slots.length = length
  }

  private buildIndex(): void {
    this.index = new Map()
    for (
      let slotIndex = this.findNextSlotIndex();
      slotIndex !== NOT_FOUND;
      slotIndex = this.findNextSlotIndex(slotIndex)
    ) {
      this.index.set(this.getKeyId(slotIndex), slotIndex)
    }
  }
}

/** Whether a linear search suffices. NaN does not equal itself, so it requires the hash index. */
function isSearchable(id: MapKeyId, size: number): boolean {
  return typeof id === 'number' ? size <= MAX_LINEAR_NUMBER_KEYS && !Number.isNaN(id) : size <= MAX_LINEAR_STRING_KEYS
}
