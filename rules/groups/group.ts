import type { Alert } from '../types.ts'
import type { OverflowQueue, PageState } from './overflow-queue.ts'
import type { PartialMatches } from './sequence.ts'

export const INACTIVE = 0
/** A threshold is breached and `for` has not passed, or an `absentFor` deadline is running. */
export const PENDING = 1
export const FIRING = 2
export type Status = typeof INACTIVE | typeof PENDING | typeof FIRING

// The offsets of the header's fields in `Group.numbers`. Most records need only the first seven.

/** The rule's state id. */
export const ID = 0
export const STATUS = 1
/** See `Schedule`. */
export const WAKE_TIME = 2
/** The least that remains of `Schedule.margin` after any queued record. */
export const MARGIN = 3
/** What remains of it after the last one. */
export const LAST_MARGIN = 4
/** At or after `TIME`, and the timestamp of each record that is in `numbers` or has used the margin. */
export const LAST_TIME = 5
/** The queue's entries are from `QUEUE_START` to the end of the array. It is full once that reaches `QUEUE_LIMIT`. */
export const QUEUE_LIMIT = 6
export const QUEUE_START = 7
/** The window may extend to here, where the queue's range begins. */
export const WINDOW_LIMIT = 8
export const SINCE = 9
export const VALUE = 10
export const TIME = 11
/** The window's slices are from `WINDOW_START` to `WINDOW_END`. See `WindowFunction` for the other three. */
export const WINDOW_START = 12
export const WINDOW_END = 13
export const WINDOW_SPLIT = 14
export const WINDOW_COUNT = 15
export const WINDOW_TOTAL = 16
export const HEADER_LENGTH = 17

/** A queue's entry is a timestamp and an input. */
export const ENTRY_LENGTH = 2
/** The length at which a queue is first full, and by which its limit is raised. A full queue is evaluated. */
export const BATCH_LENGTH = 64 * ENTRY_LENGTH

const NUMBERS_PER_CACHE_LINE = 8
/** Covers a window of the default 60 slices and a full queue. An evaluation reads only a part of a larger array. */
const MAX_PREFETCH_LENGTH = 512

/** The state of one group under one rule. */
export class Group {
  /** The waiting records that do not fit into `numbers`. */
  overflow: OverflowQueue | undefined = undefined
  partialMatches: PartialMatches | undefined = undefined

  /**
   * `numbers` is the header, the window's slices, and the queue of records that wait for the watermark. They share one
   * array since, with many keys, most of a record's cost would be cache misses on the way from object to object. A record
   * touches only the two ends of the array, which the runtime prefetches.
   */
  constructor(public numbers: number[]) {}

  get id(): number {
    return this.numbers[ID]!
  }

  get status(): Status {
    return this.numbers[STATUS] as Status
  }

  set status(status: Status) {
    this.numbers[STATUS] = status
  }

  /** When it became pending or fired. */
  get since(): number {
    return this.numbers[SINCE]!
  }

  set since(time: number) {
    this.numbers[SINCE] = time
  }

  /** The value at its last evaluation. NaN stands for none. */
  get value(): number {
    return this.numbers[VALUE]!
  }

  set value(value: number) {
    this.numbers[VALUE] = value
  }

  /** The latest instant that has been evaluated. */
  get time(): number {
    return this.numbers[TIME]!
  }

  set time(time: number) {
    this.numbers[TIME] = time
  }

  /** The time by which it must be evaluated, or Infinity. */
  get wakeTime(): number {
    return this.numbers[WAKE_TIME]!
  }

  /** Whether its window has a slice. */
  get hasWindow(): boolean {
    return this.numbers[WINDOW_START]! < this.numbers[WINDOW_END]!
  }

  /** Empties its window, and discards its partial matches. */
  clearData(): void {
    const { numbers } = this
    numbers[WINDOW_START] = numbers[WINDOW_SPLIT] = numbers[WINDOW_END] = HEADER_LENGTH
    this.partialMatches = undefined
  }

  /** Replaces `numbers` with an array that has room for a window of length `windowCapacity`. */
  resizeWindow(windowCapacity: number): void {
    const previous = this.numbers
    const windowLimit = HEADER_LENGTH + windowCapacity
    const numbers = (this.numbers = allocateNumbers(windowLimit + getQueueLength(previous)))
    copyRange(previous, 0, HEADER_LENGTH, numbers, 0)
    numbers[WINDOW_LIMIT] = windowLimit
    numbers[QUEUE_LIMIT]! += windowLimit - previous[WINDOW_LIMIT]!
    moveQueueToStart(previous, numbers)
    moveWindowToStart(previous, numbers)
  }
}

/** Receives what a `GroupLogic` decides for the current group. */
export interface GroupOutput {
  /** Sets the status to `FIRING`, and emits the alert. */
  fire(group: Group, time: number): void
  /** Sets the status to `INACTIVE`, and emits the alert. */
  resolve(group: Group, time: number, reason?: Alert['reason']): void
  /** Emits the alert of a sequence, which leaves the status as it is. */
  emitMatch(group: Group, time: number): void
  reportError(field: string, reason: string): void
}

/** The state machine of one kind of rule. An instant is `startInstant`, `add` for each record, then `endInstant`. */
export interface GroupLogic {
  /** Returns the next instant at which the group changes with no record, or Infinity. */
  getDeadline(group: Group): number
  startInstant(group: Group, time: number, hasRecords: boolean, output: GroupOutput): void
  add(group: Group, time: number, input: number, output: GroupOutput): void
  endInstant(group: Group, time: number, output: GroupOutput): void
  /**
   * Has the effect of the instants up to the last queued record that is before the group's wake time and not after
   * `endTime`. No status can change there, so it evaluates nothing.
   */
  addBatch?(group: Group, endTime: number, pageState: PageState): void
  /** Sets `schedule` for the group as it is, disregarding its queued records. */
  plan(group: Group, schedule: Schedule): void
  /** Returns how much of the group's `Schedule.margin` a record with `input` uses. It is negative if the record adds to it. */
  getMarginUse(status: Status, input: number): number
}

/**
 * How long a group can go unevaluated. A timer for each record and each expiring slice would cost several times as much
 * as the evaluations, so a group is evaluated in batches, at the first instant at which it might have an alert.
 */
export interface Schedule {
  /** No alert is due before this time, and no state can be freed. */
  wakeTime: number
  /** How far further records may move the group's value. One that exhausts it brings `wakeTime` forward to itself. */
  margin: number
}

/** Reduces a margin, and each addition to one, so that rounding errors cannot postpone a change of status. */
export const ROUNDING_FACTOR = 1 - 1e-6

/** V8 stores the elements of this array, and of each slice of it, as unboxed doubles. */
let template = [NaN]

/** Returns an array of `length` times NaN. */
export function allocateNumbers(length: number): number[] {
  while (template.length < length) template = template.concat(template)
  return template.slice(0, length)
}

/** Returns an inactive group with room for a window of length `windowCapacity`, and a queue of `queueLength` to fill. */
export function createGroup(id: number, windowCapacity = 0, queueLength = 0): Group {
  const windowLimit = HEADER_LENGTH + windowCapacity
  const numbers = allocateNumbers(windowLimit + queueLength)
  numbers[ID] = id
  numbers[WAKE_TIME] = Infinity
  numbers[STATUS] = INACTIVE
  numbers[MARGIN] = numbers[LAST_MARGIN] = numbers[WINDOW_COUNT] = numbers[WINDOW_TOTAL] = 0
  numbers[TIME] = numbers[LAST_TIME] = -Infinity
  numbers[QUEUE_START] = numbers[WINDOW_LIMIT] = windowLimit
  numbers[QUEUE_LIMIT] = windowLimit + BATCH_LENGTH
  const group = new Group(numbers)
  group.clearData()
  return group
}

/** Receives what `prefetchNumbers` reads, so that the compiler cannot eliminate the reads. */
const prefetched = new Float64Array(1)

/**
 * Loads the start of `numbers` into the CPU cache. The cache misses of this loop overlap, and those of the loops that
 * process the array would not.
 */
export function prefetchNumbers(numbers: readonly number[]): void {
  const end = Math.min(numbers.length, MAX_PREFETCH_LENGTH)
  let sum = 0
  for (let offset = NUMBERS_PER_CACHE_LINE; offset < end; offset += NUMBERS_PER_CACHE_LINE) sum += numbers[offset]!
  prefetched[0] = sum
}

export function getQueueLength(numbers: readonly number[]): number {
  return numbers.length - numbers[QUEUE_START]!
}

/** Returns the `value` of an alert. A sum that has overflowed has none, since JSON could not represent it. */
export function getAlertValue({ value }: Group): number | null {
  return Number.isFinite(value) ? value : null
}

/** Puts the queue of `source` at the `WINDOW_LIMIT` of `target`, which may be the same array. */
export function moveQueueToStart(source: readonly number[], target: number[]): void {
  target.length = copyRange(source, source[QUEUE_START]!, source.length, target, target[WINDOW_LIMIT]!)
  target[QUEUE_START] = target[WINDOW_LIMIT]!
}

/** Puts the window of `source` right after the header of `target`, which may be the same array. */
export function moveWindowToStart(source: readonly number[], target: number[]): void {
  const start = source[WINDOW_START]!
  target[WINDOW_END] = copyRange(source, start, source[WINDOW_END]!, target, HEADER_LENGTH)
  target[WINDOW_SPLIT] = source[WINDOW_SPLIT]! - start + HEADER_LENGTH
  target[WINDOW_START] = HEADER_LENGTH
}

/** Returns the end of the copy. */
function copyRange(
  source: readonly number[],
  start: number,
  end: number,
  target: number[],
  targetStart: number,
): number {
  let targetOffset = targetStart | 0
  for (let offset = start | 0; offset < end; offset++) target[targetOffset++] = source[offset]!
  return targetOffset
}
