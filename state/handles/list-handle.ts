import { MillraceError } from '../../core/util/errors.ts'
import type { ListState } from '../../core/spi/state.ts'
import { ListCell } from '../cells/list-cell.ts'
import { undoLog } from '../undo/undo-log.ts'
import type { ItemConverter } from './item-converter.ts'
import { ListPacker } from './list-packer.ts'
import type { Slot } from './slot.ts'
import type { Ttl } from './ttl.ts'

/** The arrays of a longer list are not kept for reuse, since their memory would be outside the cache's budget. */
const MAX_SPARE_LENGTH = 256

export class ListHandle implements ListState<unknown> {
  private readonly hasTtl: boolean
  private readonly packer: ListPacker | undefined
  /**
   * Receives the rows of the next list, which then takes its arrays in exchange for its own. New arrays would have to be
   * promoted by the garbage collector.
   */
  private spare: ListCell | undefined = undefined
  /** The transaction whose rollback needs the rows in `spare`. */
  private spareTransactionId = -1

  constructor(
    private readonly slot: Slot<ListCell>,
    private readonly converter: ItemConverter,
  ) {
    this.hasTtl = converter.ttl !== undefined
    this.packer = converter.serializer ? undefined : new ListPacker(this.hasTtl)
  }

  get(): unknown[] {
    const cell = this.slot.get()
    if (cell === undefined) return []
    const { ttl } = this.converter
    if (ttl === undefined || !isChangedByRead(cell, ttl)) return this.copyValues(cell)
    const now = ttl.now()
    const values: unknown[] = []
    for (let index = 0; index < cell.length; index++) {
      const slotIndex = cell.getSlotIndex(index)
      if (ttl.isVisible(cell.getTimestamp(slotIndex), now))
        values.push(this.converter.toValue(cell.getValue(slotIndex)))
    }
    this.slot.set(applyTtlOnRead(cell, ttl, now))
    return values
  }

  add(value: unknown): void {
    const cell = this.slot.get()
    if (cell === undefined) this.update([value])
    else if (this.packer?.append(cell, value, this.converter.now())) this.finishAppend(cell, value)
    else this.append(cell, this.converter.toStored(value))
  }

  addAll(values: Iterable<unknown>): void {
    const all = this.toArray(values)
    const cell = this.slot.get()
    if (cell === undefined) return this.update(all)
    // All are converted before any is stored, so that an unstorable value leaves the list unchanged.
    for (const storedValue of this.toStoredValues(all)) {
      if (this.packer?.append(cell, storedValue, this.converter.now())) this.finishAppend(cell, storedValue)
      else this.append(cell, storedValue)
    }
  }

  update(values: Iterable<unknown>): void {
    const all = this.toArray(values)
    if (all.length === 0) return this.clear()
    const replaced = this.slot.get()
    const replacedLength = replaced?.length ?? 0
    const cell = this.replacePacked(all, replaced) ?? this.replaceUnpacked(all)
    for (let index = replacedLength; index < all.length; index++)
      this.slot.trackMemory(cell.layout ? all[index] : cell.getValue(cell.getSlotIndex(index)), true)
  }

  clear(): void {
    const cell = this.slot.set(undefined)
    if (!undoLog.isActive) cell?.release()
  }

  private copyValues(cell: ListCell): unknown[] {
    if (cell.layout) return cell.layout.readAll(cell, cell.length)
    const values: unknown[] = []
    for (let index = 0; index < cell.length; index++)
      values.push(this.converter.toValue(cell.getValue(cell.getSlotIndex(index))))
    return values
  }

  /** Returns the key's cell, or undefined if `values` cannot be packed. */
  private replacePacked(values: readonly unknown[], replaced: ListCell | undefined): ListCell | undefined {
    if (this.packer === undefined) return undefined
    const isSpareFree = !undoLog.isActive || this.spareTransactionId !== undoLog.transactionId
    const spare = (isSpareFree ? this.spare : undefined) ?? new ListCell(this.hasTtl)
    this.spare = undefined
    let cell: ListCell | undefined
    if (!this.packer.pack(spare, values, this.converter.now(), replaced)) cell = undefined
    else if (replaced?.layout === undefined) this.slot.set((cell = spare.cloneRows()))
    else this.swapRows((cell = replaced), spare)
    if (Math.max(values.length, spare.length) <= MAX_SPARE_LENGTH) this.spare = spare
    return cell
  }

  private swapRows(cell: ListCell, spare: ListCell): void {
    cell.swapItems(spare)
    this.slot.markChanged()
    if (!undoLog.isActive) return
    undoLog.add(swapItems, cell, spare, undefined)
    this.spareTransactionId = undoLog.transactionId
  }

  private replaceUnpacked(values: readonly unknown[]): ListCell {
    const cell = new ListCell(this.hasTtl)
    for (const storedValue of this.toStoredValues(values)) cell.push(storedValue, this.converter.now())
    this.slot.set(cell)
    return cell
  }

  private append(cell: ListCell, storedValue: unknown): void {
    // A rollback may have to swap the rows of `cell`, so they are not unpacked in place.
    if (cell.layout && undoLog.isActive) this.slot.set((cell = cell.cloneRows()))
    cell.push(storedValue, this.converter.now())
    this.finishAppend(cell, storedValue)
  }

  private finishAppend(cell: ListCell, value: unknown): void {
    if (undoLog.isActive) undoLog.add(removeLastItem, cell, undefined, undefined)
    this.slot.markChanged()
    this.slot.trackMemory(value, true)
  }

  private toStoredValues(values: readonly unknown[]): unknown[] {
    const storedValues: unknown[] = []
    for (const value of values) storedValues.push(this.converter.toStored(value))
    return storedValues
  }

  private toArray(values: Iterable<unknown>): readonly unknown[] {
    if (Array.isArray(values)) return values
    if (typeof values === 'object' && typeof values?.[Symbol.iterator] === 'function') return [...values]
    throw new MillraceError(
      'INVALID_JOB',
      `${this.converter.label}: update and addAll take an array. For one value, use add`,
    )
  }
}

function swapItems(cell: ListCell, other: ListCell): void {
  cell.swapItems(other)
}

/** Whether a read removes or refreshes an item. */
function isChangedByRead(cell: ListCell, ttl: Ttl): boolean {
  const now = ttl.now()
  for (let index = 0; index < cell.length; index++) {
    const lastAccessTimestamp = cell.getTimestamp(cell.getSlotIndex(index))
    if (ttl.isExpired(lastAccessTimestamp, now) || ttl.isRenewed(lastAccessTimestamp, now)) return true
  }
  return false
}

function removeLastItem(cell: ListCell): void {
  cell.pop()
}

/** Returns a copy of `cell` without expired items. The others are refreshed if the TTL is updated on read. */
function applyTtlOnRead(cell: ListCell, ttl: Ttl, now: number): ListCell | undefined {
  let live: ListCell | undefined
  for (let index = 0; index < cell.length; index++) {
    const slotIndex = cell.getSlotIndex(index)
    const lastAccessTimestamp = cell.getTimestamp(slotIndex)
    if (ttl.isExpired(lastAccessTimestamp, now)) continue
    live ??= new ListCell(true)
    live.push(cell.getValue(slotIndex), ttl.isRenewed(lastAccessTimestamp, now) ? now : lastAccessTimestamp)
  }
  return live
}
