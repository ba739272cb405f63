import type { ValueState } from '../../core/spi/state.ts'
import { getStoredValue, type Item, TimestampedItem } from '../cells/item-format.ts'
import { StoredObjects } from '../codec/stored-objects.ts'
import { undoLog } from '../undo/undo-log.ts'
import type { ItemConverter } from './item-converter.ts'
import type { Slot } from './slot.ts'

/** The base of the states that have one item per key. */
export abstract class SingleHandle {
  constructor(
    protected readonly slot: Slot<Item>,
    protected readonly converter: ItemConverter,
  ) {}

  clear(): void {
    this.slot.set(undefined)
  }

  protected readStoredValue(): unknown {
    const item = this.slot.get()
    const { ttl } = this.converter
    if (ttl === undefined || item === undefined) return item
    const { storedValue, lastAccessTimestamp } = item as TimestampedItem
    const now = ttl.now()
    if (ttl.isExpired(lastAccessTimestamp, now)) this.clear()
    else if (ttl.isRenewed(lastAccessTimestamp, now)) this.writeStoredValue(storedValue)
    return ttl.isVisible(lastAccessTimestamp, now) ? storedValue : undefined
  }

  protected writeStoredValue(storedValue: unknown): void {
    const { ttl } = this.converter
    const old = ttl === undefined ? this.slot.set(storedValue) : this.writeTimestamped(storedValue, ttl.now())
    this.slot.trackMemory(storedValue, old === undefined)
  }

  protected writeValue(value: unknown): void {
    if (value === undefined) this.clear()
    else this.writeStoredValue(this.converter.toStored(value))
  }

  /** Returns the previous item, if any. */
  private writeTimestamped(storedValue: unknown, now: number): Item {
    const old = this.slot.get()
    if (old === undefined) this.slot.set(new TimestampedItem(storedValue, now))
    else this.overwrite(old as TimestampedItem, storedValue, now)
    return old
  }

  /** Reuses `item`, since a new object would have to be promoted by the garbage collector. */
  private overwrite(item: TimestampedItem, storedValue: unknown, lastAccessTimestamp: number): void {
    if (undoLog.isActive) undoLog.add(setItem, item, item.storedValue, item.lastAccessTimestamp)
    setItem(item, storedValue, lastAccessTimestamp)
    this.slot.markChanged()
  }
}

function setItem(item: TimestampedItem, storedValue: unknown, lastAccessTimestamp: number): void {
  item.storedValue = storedValue
  item.lastAccessTimestamp = lastAccessTimestamp
}

export class ValueHandle extends SingleHandle implements ValueState<unknown> {
  /** The stored value that the transaction `spareTransactionId` replaced. A later one may overwrite it. */
  private spare: unknown = undefined
  private spareTransactionId = -1
  private readonly objects = this.converter.serializer ? undefined : new StoredObjects()

  value(): unknown {
    const storedValue = this.readStoredValue()
    if (storedValue === undefined) return undefined
    const copy = typeof storedValue === 'object' && storedValue !== null ? this.objects?.read(storedValue) : undefined
    return copy ?? this.converter.toValue(storedValue)
  }

  update(value: unknown): void {
    if (typeof value !== 'object') return this.writeValue(value)
    const replaced = getStoredValue(this.slot.get())
    if (undoLog.isActive) this.updateReversibly(value, replaced)
    else this.writeStoredValue(this.toStoredObject(value, replaced))
  }

  /** `reusable` may be overwritten. */
  private toStoredObject(value: unknown, reusable: unknown): unknown {
    return this.objects?.write(value, reusable) ?? this.converter.toStored(value)
  }

  /** A rollback needs `replaced` unchanged, so `value` is copied into the spare instead, which avoids garbage. */
  private updateReversibly(value: unknown, replaced: unknown): void {
    const isSpareFree = this.spareTransactionId !== undoLog.transactionId
    const storedValue = this.toStoredObject(value, isSpareFree ? this.spare : undefined)
    this.spare = undefined
    this.writeStoredValue(storedValue)
    undoLog.add(ValueHandle.dropSpare, this, undefined, undefined)
    this.spare = replaced
    this.spareTransactionId = undoLog.transactionId
  }

  private static dropSpare(this: void, handle: ValueHandle): void {
    handle.spare = undefined
  }
}
