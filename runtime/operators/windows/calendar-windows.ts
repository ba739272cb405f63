import type { CalendarAssigner } from '../../../core/api/window-assigners.ts'
import { MAX_TIME_MS } from '../../time/record-time.ts'
import { addToPane, advancePanes, fireOpenPanes } from './panes.ts'
import type { FireWindow, WindowContext, Windows } from './windows.ts'

const DAY_MS = 86_400_000
/** `Temporal` cannot compute the bounds of a window at the limits of its range. */
const MAX_CALENDAR_TIME_MS = MAX_TIME_MS - 100 * DAY_MS
const MAX_CACHED_DAYS = 10_000

interface Bounds {
  readonly start: number
  readonly end: number
}

/** The days, weeks or months of a time zone. Each has an accumulator of its own, under its due time. */
export class CalendarWindows implements Windows {
  private lastBounds: Bounds = { start: 0, end: 0 }
  /** By UTC day, windows that overlap it. `Temporal` takes microseconds for each. */
  private readonly boundsByDay = new Map<number, Bounds[]>()

  constructor(
    private readonly assigner: CalendarAssigner,
    private readonly context: WindowContext,
  ) {}

  add(value: unknown, timestamp: number, watermark: number, cleanupWatermark: number): boolean {
    const dueTime = this.getBounds(timestamp).end - 1
    if (dueTime <= cleanupWatermark) return false
    addToPane(this.context, dueTime, value, timestamp, watermark, this.firePane)
    return true
  }

  advance(time: number): void {
    advancePanes(this.context, time, this.firePane)
  }

  fireOpen(from: number, to: number, fire: FireWindow): void {
    fireOpenPanes(this.context, from, to, fire, (dueTime, accumulator) => [this.getBounds(dueTime).start, accumulator])
  }

  private getBounds(time: number): Bounds {
    const { lastBounds } = this
    return time >= lastBounds.start && time < lastBounds.end ? lastBounds : (this.lastBounds = this.findBounds(time))
  }

  private findBounds(time: number): Bounds {
    const { boundsByDay } = this
    if (boundsByDay.size >= MAX_CACHED_DAYS) boundsByDay.clear()
    const candidates = boundsByDay.getOrInsert(Math.floor(time / DAY_MS), [])
    let bounds = candidates.find(({ start, end }) => time >= start && time < end)
    if (bounds === undefined) candidates.push((bounds = computeBounds(this.assigner, Math.floor(time))))
    return bounds
  }

  private readonly firePane = (dueTime: number, accumulator: unknown): void =>
    this.context.fire(this.getBounds(dueTime).start, dueTime + 1, accumulator)
}

function computeBounds({ unit, timeZone, firstDayOfWeek }: CalendarAssigner, time: number): Bounds {
  const clampedTime = Math.max(-MAX_CALENDAR_TIME_MS, Math.min(time, MAX_CALENDAR_TIME_MS))
  const date = Temporal.Instant.fromEpochMilliseconds(clampedTime).toZonedDateTimeISO(timeZone).toPlainDate()
  const elapsedDays = { day: 0, week: (date.dayOfWeek - firstDayOfWeek + 7) % 7, month: date.day - 1 }[unit]
  const firstDate = date.subtract({ days: elapsedDays })
  const getStart = (unitCount: number): number =>
    firstDate.add({ [`${unit}s`]: unitCount }).toZonedDateTime(timeZone).epochMilliseconds
  let bounds = { start: getStart(0), end: getStart(1) }
  // Where clocks are set back across midnight, the previous date recurs after the next has started.
  if (clampedTime >= bounds.end) bounds = { start: bounds.end, end: getStart(2) }
  if (time < bounds.start) return { start: -MAX_TIME_MS, end: bounds.start }
  return time < bounds.end ? bounds : { start: bounds.end, end: MAX_TIME_MS + 1 }
}
