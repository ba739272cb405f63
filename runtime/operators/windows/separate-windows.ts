import { copyValue } from '../../../state/codec/index.ts'
import { getFirstWindowStart, getFirstOpenWindowStart, type WindowGrid } from '../../../core/api/window-assigners.ts'
import { addToPane, advancePanes, fireOpenPanes } from './panes.ts'
import type { FireWindow, WindowContext, Windows } from './windows.ts'

/** Tumbling windows, and sliding ones that cannot merge: each has an accumulator of its own, under its due time. */
export class SeparateWindows implements Windows {
  constructor(
    private readonly grid: WindowGrid,
    private readonly context: WindowContext,
  ) {}

  add(value: unknown, timestamp: number, watermark: number, cleanupWatermark: number): boolean {
    const { grid } = this
    let start = getFirstWindowStart(grid, timestamp)
    if (start + grid.size - 1 <= cleanupWatermark) start = getFirstOpenWindowStart(grid, cleanupWatermark)
    if (start > timestamp) return false
    for (; start + grid.slide <= timestamp; start += grid.slide) {
      this.addTo(start, copyValue(value), timestamp, watermark)
    }
    this.addTo(start, value, timestamp, watermark)
    return true
  }

  advance(time: number): void {
    advancePanes(this.context, time, this.firePane)
  }

  fireOpen(from: number, to: number, fire: FireWindow): void {
    fireOpenPanes(this.context, from, to, fire, (dueTime, accumulator) => [dueTime + 1 - this.grid.size, accumulator])
  }

  private addTo(start: number, value: unknown, timestamp: number, watermark: number): void {
    addToPane(this.context, start + this.grid.size - 1, value, timestamp, watermark, this.firePane)
  }

  private readonly firePane = (dueTime: number, accumulator: unknown): void =>
    this.context.fire(dueTime + 1 - this.grid.size, dueTime + 1, accumulator)
}
