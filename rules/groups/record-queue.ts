// The inputs of a group's records that wait for the watermark, ordered by timestamp and then by arrival. They are a sorted
// range of `Group.numbers`. If that outgrows its limit, all its entries move to the group's overflow queue.

import {
  BATCH_LENGTH,
  ENTRY_LENGTH,
  getQueueLength,
  LAST_MARGIN,
  LAST_TIME,
  MARGIN,
  moveQueueToStart,
  QUEUE_LIMIT,
  QUEUE_START,
  ROUNDING_FACTOR,
  STATUS,
  WAKE_TIME,
  WINDOW_LIMIT,
  type Group,
  type GroupLogic,
  type Schedule,
  type Status,
} from './group.ts'
import {
  addToOverflow,
  clearOverflow,
  getFirstOverflowTime,
  takeFromOverflow,
  visitOverflow,
  type PageState,
} from './overflow-queue.ts'

const MAX_QUEUE_LENGTH = 256 * ENTRY_LENGTH

const schedule: Schedule = { wakeTime: Infinity, margin: 0 }

/** Returns the earliest timestamp in the group's queue, or Infinity. */
export function getFirstTime({ numbers, overflow }: Group): number {
  const start = numbers[QUEUE_START]!
  const time = start < numbers.length ? numbers[start | 0]! : Infinity
  return overflow === undefined ? time : Math.min(time, getFirstOverflowTime(overflow))
}

/**
 * The path of most records: appends an entry to the `numbers` of a group if it is in order, fits, and leaves the wake
 * time as it is. Otherwise it changes nothing and returns false.
 */
export function tryAppend(numbers: number[], logic: GroupLogic, time: number, input: number): boolean {
  if (numbers.length >= numbers[QUEUE_LIMIT]! || time < numbers[LAST_TIME]!) return false
  if (time < numbers[WAKE_TIME]! && !tryUseMargin(numbers, logic, input, true)) return false
  numbers[LAST_TIME] = time
  numbers.push(time, input)
  return true
}

/** Calls `tryAppend` for `entries` from the offset `start` to `end`, and returns the offset of the first that it refuses, or `end`. */
export function appendEntries(
  numbers: number[],
  logic: GroupLogic,
  entries: Float64Array,
  start: number,
  end: number,
): number {
  let offset = start
  while (offset < end && tryAppend(numbers, logic, entries[offset]!, entries[offset + 1]!)) offset += ENTRY_LENGTH
  return offset
}

/** Adds an entry, and brings the group's wake time forward if the entry might cause an alert before it. */
export function enqueue(group: Group, logic: GroupLogic, time: number, input: number, pageState: PageState): void {
  if (isQueueFull(group)) makeRoom(group, pageState)
  const { numbers } = group
  const start = numbers[QUEUE_START]!
  let offset = numbers.length
  numbers.push(time, input)
  for (; offset > start && numbers[offset - ENTRY_LENGTH]! > time; offset -= ENTRY_LENGTH) {
    numbers[offset] = numbers[offset - ENTRY_LENGTH]!
    numbers[offset + 1] = numbers[offset - ENTRY_LENGTH + 1]!
  }
  numbers[offset] = time
  numbers[offset + 1] = input
  scheduleEntry(numbers, logic, time, input, time >= numbers[LAST_TIME]!)
}

/** Computes the group's schedule anew, after it has been evaluated. */
export function reschedule(group: Group, logic: GroupLogic): void {
  const { numbers } = group
  logic.plan(group, schedule)
  numbers[WAKE_TIME] = schedule.wakeTime
  numbers[MARGIN] = numbers[LAST_MARGIN] = schedule.margin
  numbers[LAST_TIME] = group.time
  if (group.overflow !== undefined) scheduleOverflow(group, logic)
  const start = numbers[QUEUE_START]! | 0
  const end = numbers.length
  for (let offset = start; offset < end && numbers[offset]! < group.wakeTime; offset += ENTRY_LENGTH)
    scheduleEntry(numbers, logic, numbers[offset]!, numbers[offset + 1]!, numbers[offset]! >= numbers[LAST_TIME]!)
  if (start < end) numbers[LAST_TIME] = Math.max(numbers[LAST_TIME]!, numbers[end - ENTRY_LENGTH]!)
}

/** Removes the first entry of the group's queue, which must not be empty, and returns its input. */
export function dequeue(group: Group, pageState: PageState): number {
  const { numbers, overflow } = group
  // Of two entries with one timestamp, that in the overflow queue arrived first.
  if (overflow !== undefined && getFirstOverflowTime(overflow) === getFirstTime(group))
    return takeFromOverflow(group, pageState)
  const start = numbers[QUEUE_START]! | 0
  numbers[QUEUE_START] = start + ENTRY_LENGTH
  return numbers[start + 1]!
}

export function isQueueFull({ numbers }: Group): boolean {
  return numbers.length >= numbers[QUEUE_LIMIT]!
}

/** Makes the room that a series of `dequeue` has freed available, in amortized constant time for each entry. */
export function compactQueue({ numbers }: Group): void {
  const freedLength = numbers[QUEUE_START]! - numbers[WINDOW_LIMIT]!
  if (freedLength > 0 && freedLength >= getQueueLength(numbers)) moveQueueToStart(numbers, numbers)
}

/** Empties the group's queue, and cancels its wake time. */
export function clearQueue(group: Group, pageState: PageState): void {
  const { numbers } = group
  clearOverflow(group, pageState)
  truncateQueue(numbers)
  numbers[WAKE_TIME] = Infinity
  numbers[MARGIN] = numbers[LAST_MARGIN] = 0
}

function makeRoom(group: Group, pageState: PageState): void {
  const { numbers } = group
  if (getQueueLength(numbers) < MAX_QUEUE_LENGTH) return void (numbers[QUEUE_LIMIT] = numbers.length + BATCH_LENGTH)
  for (let offset = numbers[QUEUE_START]!; offset < numbers.length; offset += ENTRY_LENGTH)
    addToOverflow(group, numbers[offset]!, numbers[offset + 1]!, pageState)
  truncateQueue(numbers)
}

function truncateQueue(numbers: number[]): void {
  const start = (numbers[QUEUE_START] = numbers[WINDOW_LIMIT]!)
  // Setting the length is a call into the runtime, even if it does not change.
  if (numbers.length > start) numbers.length = start
}

function scheduleOverflow(group: Group, logic: GroupLogic): void {
  const { numbers } = group
  const endTime = visitOverflow(group, (time, input) => scheduleEntry(numbers, logic, time, input, false))
  numbers[WAKE_TIME] = Math.min(group.wakeTime, endTime)
}

/** `isLast` is whether no entry that was scheduled before is later than this one. */
function scheduleEntry(numbers: number[], logic: GroupLogic, time: number, input: number, isLast: boolean): void {
  numbers[LAST_TIME] = Math.max(numbers[LAST_TIME]!, time)
  if (time >= numbers[WAKE_TIME]! || tryUseMargin(numbers, logic, input, isLast)) return
  numbers[WAKE_TIME] = time
  numbers[MARGIN] = numbers[LAST_MARGIN] = 0
}

/**
 * Returns false, and changes nothing, if an entry with `input` exhausts the margin. An `input` of NaN clears the group.
 * Only the last entry can add to the margin, since the entries before it gain nothing from it.
 */
function tryUseMargin(numbers: number[], logic: GroupLogic, input: number, isLast: boolean): boolean {
  const use = logic.getMarginUse(numbers[STATUS] as Status, input)
  const lastMargin = numbers[LAST_MARGIN]! - (use > 0 || isLast ? Math.max(use, use * ROUNDING_FACTOR) : 0)
  const margin = Math.min(numbers[MARGIN]! - (use > 0 && !isLast ? use : 0), lastMargin)
  if (!(margin > 0) || Number.isNaN(input + use)) return false
  numbers[MARGIN] = margin
  numbers[LAST_MARGIN] = lastMargin
  return true
}
