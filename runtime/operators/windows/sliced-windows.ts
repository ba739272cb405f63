import {
  getFirstWindowStart,
  getFirstOpenWindowStart,
  getLastWindowStart,
  type WindowGrid,
} from '../../../core/api/window-assigners.ts'
import { SliceMerger } from './slice-merger.ts'
import type { FireWindow, WindowContext, Windows } from './windows.ts'

/**
 * Sliding windows whose accumulators can be merged. Time is split into slices at every window start and end, a record
 * is added to the one slice that contains it, and a window's slices are merged when it fires. Slices are stored under
 * their start time.
 */
export class SlicedWindows implements Windows {
  private readonly merger: SliceMerger
  /** The offset of a window end from the preceding window start. */
  private readonly endOffset: number

  constructor(
    private readonly grid: WindowGrid,
    private readonly context: WindowContext,
  ) {
    this.merger = new SliceMerger(context.panes, context.contents, grid.size)
    this.endOffset = grid.size % grid.slide
  }

  add(value: unknown, timestamp: number, watermark: number, cleanupWatermark: number): boolean {
    const { grid, endOffset } = this
    const { panes, contents } = this.context
    const last = getLastWindowStart(grid, timestamp)
    if (last + grid.size - 1 <= cleanupWatermark) return false
    const slice = timestamp - last >= endOffset ? last + endOffset : last
    if (panes.seek(slice) === slice) panes.replace(contents.add(value, timestamp, panes.value))
    else {
      panes.insert(slice, contents.add(value, timestamp, undefined))
      this.context.wakeBy(Math.min(this.getNextDueTime(slice, watermark), this.getCleanupTime(slice)))
    }
    if (slice <= watermark) this.fireAgain(slice, watermark, cleanupWatermark)
    return true
  }

  advance(time: number): void {
    const { grid } = this
    const { panes, contents, allowedLateness, wakeBy } = this.context
    const nextStart = getFirstOpenWindowStart(grid, time)
    if (nextStart - grid.slide + grid.size - 1 === time) this.fire(nextStart - grid.slide)
    const firstRetainedStart = getFirstOpenWindowStart(grid, time - allowedLateness)
    const firstSlice = panes.remove(-Infinity, firstRetainedStart)
    contents.removeBefore?.(firstRetainedStart)
    this.merger.removeBefore(firstRetainedStart)
    const nextDueTime = this.getNextDueTime(panes.seek(nextStart), time)
    wakeBy(allowedLateness === 0 ? nextDueTime : Math.min(nextDueTime, this.getCleanupTime(firstSlice)))
  }

  fireOpen(from: number, to: number, fire: FireWindow): void {
    const { grid, merger } = this
    for (let start = getFirstWindowStart(grid, from); ; start += grid.slide) {
      start = Math.max(start, getFirstWindowStart(grid, this.context.panes.seek(start)))
      if (start > to) break
      fire(start, start + grid.size, merger.mergeWindow(start))
    }
    // The slices of open windows still change, which the running merges would miss.
    merger.removeBefore(Infinity)
  }

  /** When the first of a slice's windows that is still open at `time` is due, or Infinity. */
  private getNextDueTime(slice: number, time: number): number {
    const start = Math.max(getFirstWindowStart(this.grid, slice), getFirstOpenWindowStart(this.grid, time))
    return start <= slice ? start + this.grid.size - 1 : Infinity
  }

  private getCleanupTime(slice: number): number {
    return getLastWindowStart(this.grid, slice) + this.grid.size - 1 + this.context.allowedLateness
  }

  private fireAgain(slice: number, watermark: number, cleanupWatermark: number): void {
    const { grid } = this
    this.merger.invalidateSlice(slice)
    let start = Math.max(getFirstWindowStart(grid, slice), getFirstOpenWindowStart(grid, cleanupWatermark))
    for (; start <= slice && start + grid.size - 1 <= watermark; start += grid.slide) this.fire(start)
  }

  private fire(start: number): void {
    const accumulator = this.merger.mergeWindow(start)
    if (accumulator !== undefined) this.context.fire(start, start + this.grid.size, accumulator)
  }
}
