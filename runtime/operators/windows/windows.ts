import type { Timeline } from '../../time/timeline.ts'

/**
 * Accumulates the records of a window. Each method takes ownership of its accumulator arguments, and may mutate or
 * retain them.
 */
export interface WindowContents {
  /** `accumulator` is undefined for the first record. */
  add(value: unknown, timestamp: number, accumulator: unknown): unknown
  merge(earlier: unknown, later: unknown): unknown
  getResult(start: number, end: number, accumulator: unknown): unknown
  /** Implemented if the records are stored in place of accumulators. Returns copies, in order of timestamp. */
  listRecords?(start: number, end: number): unknown[]
  /** No window of the selected key needs the records before `time` any more. */
  removeBefore?(time: number): void
}

export type FireWindow = (start: number, end: number, accumulator: unknown) => void

export interface WindowContext {
  readonly contents: WindowContents
  readonly panes: Timeline<unknown>
  readonly allowedLateness: number
  readonly fire: FireWindow
  /** Schedules a call to `advance` for the current key at `time`, unless an earlier one is scheduled. */
  readonly wakeBy: (time: number) => void
}

/** The windows of the selected key. A window is due at its last millisecond, and dropped `allowedLateness` later. */
export interface Windows {
  /**
   * Adds a record to its windows. Those due by `watermark` have fired, and those due by `cleanupWatermark` have been
   * removed. Returns whether the record was added to any.
   */
  add(value: unknown, timestamp: number, watermark: number, cleanupWatermark: number): boolean
  /** Fires the window that is due at exactly `time`, removes expired windows, and schedules the next call. */
  advance(time: number): void
  /** Calls `fire` with a copy of each window's accumulator, if it is due at `from` or later and starts by `to`. */
  fireOpen(from: number, to: number, fire: FireWindow): void
}
