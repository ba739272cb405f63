import { inspect } from 'node:util'
import { toSignedMillis, type Duration } from '../util/duration.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOneOf, checkOptionNames, checkPositiveInteger } from '../util/options.ts'
import { MAX_SPAN_MS } from './event-time.ts'

const WEEKDAYS = ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'] as const

/** Identifies one window of one key. */
export interface Window<K> {
  /** The key of the window's records. */
  readonly key: K
  /** The first millisecond of the window, in epoch milliseconds. For a count window, the index of its first record. */
  readonly start: number
  /** The first millisecond after the window. For a count window, the index after its last record. */
  readonly end: number
}

/** Windows of `size` that start at `offset` plus each multiple of `slide`. All three are in milliseconds. */
export interface WindowGrid {
  readonly kind: 'grid'
  readonly size: number
  readonly slide: number
  readonly offset: number
}

/** The resolved arguments of `calendar`. */
export interface CalendarAssigner {
  readonly kind: 'calendar'
  readonly unit: 'day' | 'week' | 'month'
  readonly timeZone: string
  /** From 1 for Monday to 7 for Sunday. */
  readonly firstDayOfWeek: number
}

/** The arguments of `countWindow`, in records. */
export interface CountAssigner {
  readonly kind: 'count'
  readonly size: number
  readonly slide: number
}

/** An assigner whose windows are spans of time. */
export type TimeAssigner = WindowGrid | CalendarAssigner | { readonly kind: 'session'; readonly gap: number }

/**
 * Determines the windows that a record belongs to. Create one with `tumbling`, `sliding`, `session`, `calendar` or
 * `countWindow`.
 */
export type WindowAssigner = TimeAssigner | CountAssigner

/** The options of `calendar`. */
export interface CalendarOptions {
  /** An IANA name such as `'Europe/Berlin'`, or an offset such as `'+05:30'`. Default `'UTC'`, on any machine. */
  timeZone?: string
  /** The day on which a week starts. Default `'monday'`. */
  firstDayOfWeek?: (typeof WEEKDAYS)[number]
}

/**
 * Consecutive windows of `size` that do not overlap, aligned to the epoch plus `offset`.
 *
 * @example
 * ```ts
 * keyed.window(tumbling('1d', '-8h')) // days in UTC+8
 * ```
 */
export function tumbling(size: Duration, offset: Duration = 0): WindowAssigner {
  const sizeMs = parseSpanMs(size, "A tumbling window's size", 1)
  return createGrid(sizeMs, sizeMs, offset)
}

/**
 * Windows of `size`, of which one starts every `slide`, aligned to the epoch plus `offset`.
 *
 * @example
 * ```ts
 * keyed.window(sliding('1h', '5m')) // the last hour, every 5 minutes
 * ```
 */
export function sliding(size: Duration, slide: Duration, offset: Duration = 0): WindowAssigner {
  return createGrid(
    parseSpanMs(size, "A sliding window's size", 1),
    parseSpanMs(slide, "A sliding window's slide", 1),
    offset,
  )
}

/**
 * Session windows. A key's session ends `gap` after its last record.
 *
 * @example
 * ```ts
 * keyed.window(session('30m'))
 * ```
 */
export function session(gap: Duration): WindowAssigner {
  return { kind: 'session', gap: parseSpanMs(gap, "A session's gap", 1) }
}

/**
 * The days, weeks or months of a time zone. A window starts at local midnight, so a day on which daylight saving time
 * starts or ends is shorter or longer than 24 hours.
 *
 * @example
 * ```ts
 * keyed.window(calendar('day', { timeZone: 'Europe/Berlin' }))
 * ```
 */
export function calendar(unit: CalendarAssigner['unit'], options: CalendarOptions = {}): WindowAssigner {
  checkOneOf(unit, ['day', 'week', 'month'], "calendar's unit")
  if (typeof options !== 'object' || options === null) {
    throw new MillraceError(
      'INVALID_OPTION',
      `calendar takes options such as { timeZone: 'Europe/Berlin' }, not ${inspect(options)}`,
    )
  }
  checkOptionNames(options, unit === 'week' ? ['timeZone', 'firstDayOfWeek'] : ['timeZone'], `calendar('${unit}')`)
  const weekday = checkOneOf(options.firstDayOfWeek ?? 'monday', WEEKDAYS, "calendar's firstDayOfWeek")
  const timeZone = resolveTimeZone(options.timeZone ?? 'UTC')
  return { kind: 'calendar', unit, timeZone, firstDayOfWeek: WEEKDAYS.indexOf(weekday) + 1 }
}

/**
 * Windows of a key's last `size` records, in order of arrival. One fires at every `slide`th record, so with a `slide`
 * below `size` the first windows have fewer records.
 *
 * @example
 * ```ts
 * keyed.window(countWindow(100, 10)) // the last 100 records, at every tenth
 * ```
 */
export function countWindow(size: number, slide: number = size): WindowAssigner {
  return {
    kind: 'count',
    size: checkPositiveInteger(size, "A count window's size", MAX_SPAN_MS),
    slide: checkPositiveInteger(slide, "A count window's slide", MAX_SPAN_MS),
  }
}

/** The start of the last window that starts at or before `time`. */
export function getLastWindowStart({ slide, offset }: WindowGrid, time: number): number {
  return Math.floor((time - offset) / slide) * slide + offset
}

/** The start of the first window whose last millisecond is after `time`. */
export function getFirstOpenWindowStart(grid: WindowGrid, time: number): number {
  return getLastWindowStart(grid, time + 1 - grid.size) + grid.slide
}

/** The start of the first window that ends after `time`. */
export function getFirstWindowStart(grid: WindowGrid, time: number): number {
  return getLastWindowStart(grid, time - grid.size) + grid.slide
}

/** The result is part of the window definition that checkpoints store. */
export function describeAssigner(assigner: WindowAssigner): string {
  if (assigner.kind === 'session') return `session(${assigner.gap})`
  if (assigner.kind === 'count') return `countWindow(${assigner.size}, ${assigner.slide})`
  if (assigner.kind === 'calendar') {
    const { unit, timeZone, firstDayOfWeek } = assigner
    return `calendar(${unit === 'week' ? `week from ${WEEKDAYS[firstDayOfWeek - 1]}` : unit}, ${timeZone})`
  }
  const { size, slide, offset } = assigner
  return size === slide ? `tumbling(${size}, ${offset})` : `sliding(${size}, ${slide}, ${offset})`
}

/** Returns the name in its standard spelling. */
function resolveTimeZone(timeZone: string): string {
  try {
    return new Temporal.ZonedDateTime(0n, timeZone).timeZoneId
  } catch {
    throw new MillraceError(
      'INVALID_OPTION',
      `calendar's timeZone must be an IANA name such as 'Europe/Berlin', or an offset such as '+05:30', not ${inspect(timeZone)}`,
    )
  }
}

function createGrid(size: number, slide: number, offset: Duration): WindowGrid {
  const offsetMs = parseSpanMs(offset, "A window's offset", -MAX_SPAN_MS)
  return { kind: 'grid', size, slide, offset: ((offsetMs % slide) + slide) % slide }
}

function parseSpanMs(duration: Duration, name: string, minMs: number): number {
  const exactMs = toSignedMillis(duration, name)
  // '1.1s' is parsed a rounding error away from 1100.
  const roundedMs = Math.round(exactMs)
  if (Math.abs(exactMs - roundedMs) < 1e-3 && roundedMs >= minMs && roundedMs <= MAX_SPAN_MS) return roundedMs
  throw new MillraceError(
    'INVALID_OPTION',
    `${name} must be a whole number of milliseconds from ${minMs} to ${MAX_SPAN_MS}, not ${inspect(duration)}`,
  )
}
