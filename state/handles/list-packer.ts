import type { ListCell } from '../cells/list-cell.ts'
import { inferRowType, RowLayout } from '../codec/row-layout.ts'

/** A layout is compiled after this many writes have not fitted the current one. */
export const MISSES_BEFORE_COMPILING = 64
/** Bounds the compilation for a state whose elements have many types. */
const MAX_LAYOUTS = 16

const NO_SLOTS: readonly unknown[] = []

/**
 * Stores the elements of one list state as rows, in a layout that it infers from them. A value that cannot be copied is
 * refused like one that does not fit, so that the caller's general path reports it.
 */
export class ListPacker {
  private layout: RowLayout | undefined = undefined
  private layoutCount = 0
  private missCount = 0

  constructor(private readonly hasTtl: boolean) {}

  /** Overwrites `target` with copies of `values`. If it returns false, `target` has undefined contents. */
  pack(target: ListCell, values: readonly unknown[], now: number, replaced: ListCell | undefined): boolean {
    const { layout } = this
    try {
      if (layout && target.overwriteRows(layout, values, now, replaced?.slots ?? NO_SLOTS)) return true
    } catch {
      return false
    }
    this.countMiss(values)
    return false
  }

  /** Appends a copy of `value` to `cell`. Returns false if the cell is not packed, or the value does not fit. */
  append(cell: ListCell, value: unknown, now: number): boolean {
    if (cell.layout === undefined) return false
    try {
      if (cell.appendRow(value, now)) return true
    } catch {
      return false
    }
    if (cell.layout === this.layout) this.countMiss([value])
    return false
  }

  private countMiss(values: readonly unknown[]): void {
    if (++this.missCount < MISSES_BEFORE_COMPILING || this.layoutCount === MAX_LAYOUTS) return
    this.missCount = 0
    const type = inferRowType(values, this.layout?.type)
    if (type === undefined) return
    this.layout = new RowLayout(type, this.hasTtl)
    this.layoutCount++
  }
}
