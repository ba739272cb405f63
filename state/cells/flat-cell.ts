import type { ValueEncoder } from '../codec/index.ts'
import { type Item, type ItemFormat, TimestampedItem } from './item-format.ts'

/** Large enough that the number of epochs since 1970 is a V8 small integer. */
const EPOCH_MS = 2 ** 20

/**
 * Stores items contiguously in `slots`, addressed by slot index. With a TTL, the slot after a value has the offset of
 * its last access timestamp from the cell's epoch. The offset is a small integer, so an item adds no heap object that
 * would cause a cache miss or garbage collection work.
 */
export abstract class FlatCell {
  slots: unknown[] = []
  private epoch = 0

  constructor(readonly hasTtl: boolean) {}

  getValue(slotIndex: number): unknown {
    return this.slots[slotIndex]
  }

  /** Returns the item's last access timestamp, or 0 if the state has no TTL. */
  getTimestamp(slotIndex: number): number {
    return this.hasTtl ? this.epoch * EPOCH_MS + (this.slots[slotIndex + 1] as number) : 0
  }

  setTimestamp(slotIndex: number, lastAccessTimestamp: number): void {
    if (this.hasTtl) this.slots[slotIndex + 1] = this.toEpochOffset(lastAccessTimestamp)
  }

  /** Returns the item in the representation that all cell types share. Allocates if the state has a TTL. */
  getItem(slotIndex: number): Item {
    return this.hasTtl
      ? new TimestampedItem(this.getValue(slotIndex), this.getTimestamp(slotIndex))
      : this.getValue(slotIndex)
  }

  writeItem(slotIndex: number, format: ItemFormat, encoder: ValueEncoder): void {
    format.write(this.getValue(slotIndex), this.getTimestamp(slotIndex), encoder)
  }

  /** Takes ownership of the items of `source`, which must not be used again. */
  protected adoptSlots(source: FlatCell): void {
    this.slots = source.slots
    this.epoch = source.epoch
  }

  /** Returns an unboxed small integer if the offset fits one. The first item's timestamp sets the epoch. */
  protected toEpochOffset(lastAccessTimestamp: number): number {
    if (this.slots.length === 0) this.epoch = Math.floor(lastAccessTimestamp / EPOCH_MS) | 0
    const offset = lastAccessTimestamp - this.epoch * EPOCH_MS
    return (offset | 0) === offset ? offset | 0 : offset
  }
}
