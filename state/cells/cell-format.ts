import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import type { Item, ItemFormat } from './item-format.ts'

/** The encoding of a cell: the contents of one state, or of one timer domain, for one key. */
export interface CellFormat<Cell = unknown> {
  /** The memory of a cell in bytes, excluding its contents. */
  readonly overhead: number
  count(cell: Cell): number
  /** Lets `cell` start to record its changes, so that `write` can write only those. */
  track(cell: Cell, estimatedBytes: number): void
  untrack(cell: Cell): void
  isTracked(cell: Cell): boolean
  write(cell: Cell, encoder: ValueEncoder, changesOnly: boolean): void
  /** Reads a cell. If `base` is given, reads changes and applies them to `base`. */
  read(decoder: ValueDecoder, base?: Cell): Cell
}

export const DROP = Symbol('drop')

export interface StateFormat<Cell = unknown> extends CellFormat<Cell> {
  readonly item: ItemFormat
  listItems(cell: Cell): Iterable<Item>
  /** Returns a new cell, or undefined if `convert` returned `DROP` for every item. */
  mapItems(cell: Cell, convert: (item: Item) => Item): Cell | undefined
  /** Converts `cell` to a value, an array or a Map, for inspection tools. */
  toPlainValue(cell: Cell): unknown
}
