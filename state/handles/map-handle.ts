import type { MapState } from '../../core/spi/state.ts'
import { MapCell, NOT_FOUND } from '../cells/map-cell.ts'
import { decodeMapKey, encodeMapKey, isOwnId, type MapKeyId } from '../cells/map-keys.ts'
import { wrapStateError } from '../labels.ts'
import type { ItemConverter } from './item-converter.ts'
import { addEntry, removeEntry, replaceEntry } from './map-changes.ts'
import type { Slot } from './slot.ts'
import type { Ttl } from './ttl.ts'

export type MapEntries = Iterable<readonly [unknown, unknown]> | Readonly<Record<string, unknown>>

export function putItem(slot: Slot<MapCell>, id: MapKeyId, storedValue: unknown, ttl?: Ttl): void {
  const now = ttl?.now() ?? 0
  const existing = slot.get()
  const cell = existing ?? new MapCell(ttl !== undefined)
  const slotIndex = cell.find(id)
  // An expired key is reinserted at the end, so that the order does not depend on when cleanup ran.
  const isAddition =
    slotIndex === NOT_FOUND ||
    (ttl !== undefined && ttl.isExpired(cell.getTimestamp(slotIndex), now) && removeEntry(cell, id))
  if (isAddition) addEntry(cell, id, storedValue, now)
  else replaceEntry(cell, slotIndex, storedValue, now)
  if (existing) slot.markChanged()
  else slot.set(cell)
  slot.trackMemory(storedValue, isAddition)
}

export function removeItem(slot: Slot<MapCell>, id: MapKeyId): void {
  const cell = slot.get()
  if (cell && removeEntry(cell, id)) slot.set(cell.orUndefinedIfEmpty())
}

/** Map state. Iterates in insertion order. */
export class MapHandle implements MapState<unknown, unknown> {
  constructor(
    private readonly slot: Slot<MapCell>,
    protected readonly converter: ItemConverter,
  ) {}

  get(key: unknown): unknown {
    const id = this.encodeKey(key)
    const cell = this.slot.get()
    const slotIndex = cell?.find(id) ?? NOT_FOUND
    if (slotIndex === NOT_FOUND) return undefined
    const storedValue = cell!.getValue(slotIndex)
    if (this.refreshOnRead(cell!, slotIndex)) return this.toValue(storedValue)
    removeItem(this.slot, id)
    return this.converter.ttl!.returnsExpired ? this.toValue(storedValue) : undefined
  }

  contains(key: unknown): boolean {
    const id = this.encodeKey(key)
    const cell = this.slot.get()
    const slotIndex = cell?.find(id) ?? NOT_FOUND
    if (slotIndex === NOT_FOUND) return false
    if (this.refreshOnRead(cell!, slotIndex) || this.converter.ttl!.returnsExpired) return true
    removeItem(this.slot, id)
    return false
  }

  keys(): unknown[] {
    return this.collect(decodeMapKey, false)
  }

  values(): unknown[] {
    return this.collect((_, storedValue) => this.toValue(storedValue), true)
  }

  entries(): [unknown, unknown][] {
    return this.collect((id, storedValue) => [decodeMapKey(id), this.toValue(storedValue)], true)
  }

  isEmpty(): boolean {
    const cell = this.slot.get()
    const { ttl } = this.converter
    if (cell === undefined || ttl === undefined) return cell === undefined
    const expired: MapKeyId[] = []
    for (let slotIndex = cell.next(); slotIndex !== NOT_FOUND; slotIndex = cell.next(slotIndex)) {
      if (ttl.isVisible(cell.getTimestamp(slotIndex), ttl.now())) break
      expired.push(cell.getKeyId(slotIndex))
    }
    for (const id of expired) removeItem(this.slot, id)
    return cell.size === 0
  }

  put(key: unknown, value: unknown): void {
    putItem(this.slot, this.encodeKey(key), this.converter.toStored(value), this.converter.ttl)
  }

  putAll(entries: MapEntries): void {
    const pairs = Symbol.iterator in entries ? entries : Object.entries(entries)
    // Converts all entries before any is stored, so that an unstorable value leaves the map unchanged.
    const converted = Array.from(
      pairs,
      ([key, value]) => [this.encodeKey(key), this.converter.toStored(value)] as const,
    )
    for (const [id, storedValue] of converted) putItem(this.slot, id, storedValue, this.converter.ttl)
  }

  remove(key: unknown): void {
    removeItem(this.slot, this.encodeKey(key))
  }

  clear(): void {
    this.slot.set(undefined)
  }

  protected toValue(storedValue: unknown): unknown {
    return this.converter.toValue(storedValue)
  }

  /** With `returnsExpired`, an expired value is returned once and then removed. */
  private collect<T>(pick: (id: MapKeyId, storedValue: unknown) => T, readsValue: boolean): T[] {
    const cell = this.slot.get()
    if (cell === undefined) return []
    const returnsExpired = this.converter.ttl?.returnsExpired
    const picked: T[] = []
    const expired: MapKeyId[] = []
    for (let slotIndex = cell.next(); slotIndex !== NOT_FOUND; slotIndex = cell.next(slotIndex)) {
      const isLive = this.refreshOnRead(cell, slotIndex)
      if (isLive || returnsExpired) picked.push(pick(cell.getKeyId(slotIndex), cell.getValue(slotIndex)))
      if (!isLive && (readsValue || !returnsExpired)) expired.push(cell.getKeyId(slotIndex))
    }
    for (const id of expired) removeItem(this.slot, id)
    return picked
  }

  /** Refreshes the item's timestamp if the TTL is updated on read. Returns false if the item has expired. */
  private refreshOnRead(cell: MapCell, slotIndex: number): boolean {
    const { ttl } = this.converter
    if (ttl === undefined) return true
    const now = ttl.now()
    const lastAccessTimestamp = cell.getTimestamp(slotIndex)
    if (ttl.isRenewed(lastAccessTimestamp, now)) {
      replaceEntry(cell, slotIndex, cell.getValue(slotIndex), now)
      this.slot.markChanged()
    }
    return !ttl.isExpired(lastAccessTimestamp, now)
  }

  private encodeKey(key: unknown): MapKeyId {
    return isOwnId(key) ? key : this.encodeOtherKey(key)
  }

  private encodeOtherKey(key: unknown): MapKeyId {
    try {
      return encodeMapKey(key)
    } catch (error) {
      throw wrapStateError(`${this.converter.label} cannot use this key`, 'UNSTORABLE_VALUE', error)
    }
  }
}
