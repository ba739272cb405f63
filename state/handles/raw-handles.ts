import type { Key, ValueState } from '../../core/spi/state.ts'
import { type MapCell, NOT_FOUND } from '../cells/map-cell.ts'
import { putItem, removeItem } from './map-handle.ts'
import type { Slot } from './slot.ts'

// Handles for the runtime's own operators, on states with no TTL or serializer. Nothing is copied: the caller owns the
// objects, and must store one again after mutating it.

export class RawValue<V> implements ValueState<V> {
  constructor(private readonly slot: Slot<V>) {}

  value(): V | undefined {
    return this.slot.get()
  }

  update(value: V): void {
    const isAddition = this.slot.get() === undefined
    this.slot.set(value)
    if (value !== undefined) this.slot.trackMemory(value, isAddition)
  }

  clear(): void {
    this.slot.set(undefined)
  }
}

export class RawMap<K extends Key, V> {
  constructor(private readonly slot: Slot<MapCell>) {}

  get size(): number {
    return this.slot.get()?.size ?? 0
  }

  /** In insertion order. */
  keys(): K[] {
    const cell = this.slot.get()
    const keys: K[] = []
    for (let slotIndex = cell?.next() ?? NOT_FOUND; slotIndex !== NOT_FOUND; slotIndex = cell!.next(slotIndex))
      keys.push(cell!.getKeyId(slotIndex) as K)
    return keys
  }

  get(key: K): V | undefined {
    const cell = this.slot.get()
    const slotIndex = cell?.find(key) ?? NOT_FOUND
    return slotIndex === NOT_FOUND ? undefined : (cell!.getValue(slotIndex) as V)
  }

  put(key: K, value: V): void {
    putItem(this.slot, key, value)
  }

  remove(key: K): void {
    removeItem(this.slot, key)
  }
}
