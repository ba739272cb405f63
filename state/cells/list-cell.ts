import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import type { RowLayout, Rows } from '../codec/row-layout.ts'
import { DROP, type StateFormat } from './cell-format.ts'
import { FlatCell } from './flat-cell.ts'
import { getItemTimestamp, getStoredValue, type Item, type ItemFormat, TimestampedItem } from './item-format.ts'
import { growNumbers, releaseNumbers } from './number-arrays.ts'

// These stand for an array in which a cell has no column, and are never written. Their element kinds are those of the
// arrays in use, which keeps the code that reads them monomorphic.
const NO_SLOTS: unknown[] = [null]
const NO_NUMBERS = [0.5]

/**
 * A list whose items are either stored values, or packed as rows. Items are only appended, unless `swapItems` replaces
 * them all.
 */
export class ListCell extends FlatCell implements Rows {
  /** The number of items that are already written. Undefined unless changes are tracked. */
  savedCount: number | undefined = undefined
  /** Set if the items are packed. Their slot index is then their index. */
  layout: RowLayout | undefined = undefined
  numbers = NO_NUMBERS
  /** Whether the last change to packed items was an append, from which a prefetch predicts the next. */
  wasAppended = false
  /** The number of packed items. */
  rowCount = 0

  get length(): number {
    if (this.layout !== undefined) return this.rowCount
    return this.hasTtl ? this.slots.length >> 1 : this.slots.length
  }

  getSlotIndex(index: number): number {
    return this.hasTtl && this.layout === undefined ? 2 * index : index
  }

  override getValue(slotIndex: number): unknown {
    return this.layout === undefined ? this.slots[slotIndex] : this.layout.read(this, slotIndex)
  }

  override getTimestamp(slotIndex: number): number {
    const { layout } = this
    if (layout === undefined || !this.hasTtl) return super.getTimestamp(slotIndex)
    return this.numbers[slotIndex * layout.numberCount]!
  }

  /** Unpacks the items, if they are packed. */
  push(storedValue: unknown, lastAccessTimestamp: number): void {
    if (this.layout !== undefined) this.unpack()
    const { slots } = this
    // `push` on an empty array reserves 16 extra elements, and many lists never exceed one item.
    if (slots.length === 0)
      this.slots = this.hasTtl ? [storedValue, this.toEpochOffset(lastAccessTimestamp)] : [storedValue]
    else if (this.hasTtl) slots.push(storedValue, this.toEpochOffset(lastAccessTimestamp))
    else slots.push(storedValue)
  }

  /** Appends a copy of `value` to packed items. Returns false if it does not fit their layout. */
  appendRow(value: unknown, lastAccessTimestamp: number): boolean {
    const layout = this.layout!
    const length = (this.rowCount + 1) * layout.numberCount
    // Unlike V8's spare capacity, spare elements can be prefetched, and a store to one does not read the capacity.
    if (length > this.numbers.length) this.numbers = growNumbers(this.numbers, length)
    if (!layout.write(this, this.rowCount, value, lastAccessTimestamp)) return false
    this.rowCount++
    this.wasAppended = true
    return true
  }

  /** Reverts a `push` or an `appendRow` that no snapshot has seen. */
  pop(): void {
    if (this.layout !== undefined) this.truncateRows(this.rowCount - 1)
    else this.slots.length -= this.hasTtl ? 2 : 1
  }

  /** See `RowLayout.writeAll`. Reuses the arrays of packed items. */
  overwriteRows(
    layout: RowLayout,
    values: readonly unknown[],
    lastAccessTimestamp: number,
    replacedSlots: readonly unknown[],
  ): boolean {
    if (this.layout !== layout) {
      this.layout = layout
      this.slots = NO_SLOTS.slice()
      this.numbers = NO_NUMBERS.slice()
    }
    if (!layout.writeAll(this, values, lastAccessTimestamp, replacedSlots)) return false
    this.truncateRows(values.length)
    return true
  }

  /** Returns a new cell with the same packed items, in arrays with no spare capacity. */
  cloneRows(): ListCell {
    const clone = new ListCell(this.hasTtl)
    const layout = (clone.layout = this.layout!)
    clone.slots = layout.slotCount > 0 ? this.slots.slice() : NO_SLOTS
    clone.numbers = layout.numberCount > 0 ? this.numbers.slice(0, this.rowCount * layout.numberCount) : NO_NUMBERS
    clone.rowCount = this.rowCount
    return clone
  }

  /** Exchanges the items of two packed cells. Both must then be written in full. */
  swapItems(other: ListCell): void {
    const { layout, slots, numbers, rowCount } = this
    this.layout = other.layout
    this.slots = other.slots
    this.numbers = other.numbers
    this.rowCount = other.rowCount
    other.layout = layout
    other.slots = slots
    other.numbers = numbers
    other.rowCount = rowCount
    this.wasAppended = false
    this.savedCount = other.savedCount = undefined
  }

  /** Lets other lists reuse the memory of this one, which must not be used again. */
  release(): void {
    releaseNumbers(this.numbers)
    this.numbers = NO_NUMBERS
  }

  private truncateRows(rowCount: number): void {
    const { slots, numbers } = this
    const { slotCount, numberCount } = this.layout!
    this.rowCount = rowCount
    if (slotCount > 0 && slots.length > rowCount * slotCount) slots.length = rowCount * slotCount
    if (numberCount > 0 && numbers.length > rowCount * numberCount) numbers.length = rowCount * numberCount
  }

  private unpack(): void {
    const unpacked = new ListCell(this.hasTtl)
    for (let index = 0; index < this.rowCount; index++) unpacked.push(this.getValue(index), this.getTimestamp(index))
    this.adoptSlots(unpacked)
    this.layout = undefined
    this.numbers = NO_NUMBERS
  }
}

export function createListCell(items: readonly Item[]): ListCell | undefined {
  if (items.length === 0) return undefined
  const cell = new ListCell(items[0] instanceof TimestampedItem)
  for (const item of items) cell.push(getStoredValue(item), getItemTimestamp(item))
  return cell
}

export class ListFormat implements StateFormat<ListCell> {
  readonly overhead = 160

  constructor(readonly item: ItemFormat) {}

  count(cell: ListCell): number {
    return cell.length
  }

  track(cell: ListCell): void {
    cell.savedCount = cell.length
  }

  untrack(cell: ListCell): void {
    cell.savedCount = undefined
  }

  isTracked(cell: ListCell): boolean {
    return cell.savedCount !== undefined
  }

  write(cell: ListCell, encoder: ValueEncoder, changesOnly: boolean): void {
    const { length } = cell
    const start = changesOnly ? cell.savedCount! : 0
    encoder.out.varint(length - start)
    if (cell.layout) return cell.layout.encode(cell, start, length, encoder)
    for (let index = start; index < length; index++) cell.writeItem(cell.getSlotIndex(index), this.item, encoder)
  }

  read(decoder: ValueDecoder, cell = new ListCell(this.item.hasTtl)): ListCell {
    for (let remaining = decoder.varint(); remaining > 0; remaining--) {
      const item = this.item.read(decoder)
      cell.push(getStoredValue(item), getItemTimestamp(item))
    }
    return cell
  }

  listItems(cell: ListCell): Item[] {
    const items: Item[] = []
    for (let index = 0; index < cell.length; index++) items.push(cell.getItem(cell.getSlotIndex(index)))
    return items
  }

  mapItems(cell: ListCell, convert: (item: Item) => Item): ListCell | undefined {
    const converted = this.listItems(cell).map((item) => convert(item))
    return createListCell(converted.filter((item) => item !== DROP))
  }

  toPlainValue(cell: ListCell): unknown[] {
    return this.listItems(cell).map((item) => this.item.getContent(item))
  }
}
