import type { Aggregate } from '../types.ts'
import {
  ENTRY_LENGTH,
  HEADER_LENGTH,
  moveWindowToStart,
  QUEUE_START,
  ROUNDING_FACTOR,
  WINDOW_COUNT,
  WINDOW_END,
  WINDOW_LIMIT,
  WINDOW_SPLIT,
  WINDOW_START,
  WINDOW_TOTAL,
  type Group,
  type Schedule,
} from './group.ts'

/** The offsets of a slice's fields. A total is a sum, a minimum or a maximum. */
const EXPIRY = 0
const COUNT = 1
const TOTAL = 2
export const SLICE_LENGTH = 3

/** The share of a margin that is set aside for expiring slices. The rest is for new records. */
const EXPIRY_SHARE = 0.7
const MAX_PLANNED_SLICES = 64

const singleEntry = [0.5, 0.5]

/** Returns the time at which the oldest slice leaves the group's window, or Infinity. */
export function getFirstExpiry({ numbers }: Group): number {
  const start = numbers[WINDOW_START]!
  return start < numbers[WINDOW_END]! ? numbers[(start | 0) + EXPIRY]! : Infinity
}

/** Drops the expired slices, and resizes the array if it has too little or too much room for more. */
function compactSlices(group: Group): void {
  const { numbers } = group
  const start = numbers[WINDOW_START]!
  const length = numbers[WINDOW_END]! - start
  const spareLength = SLICE_LENGTH * (2 + Math.ceil(length / SLICE_LENGTH / 8))
  const freeLength = start - HEADER_LENGTH
  if (freeLength >= spareLength && freeLength <= 16 * spareLength) moveWindowToStart(numbers, numbers)
  else group.resizeWindow(length + 4 * spareLength)
}

function getCount(numbers: number[]): number {
  const start = numbers[WINDOW_START]!
  return start < numbers[WINDOW_SPLIT]!
    ? numbers[WINDOW_COUNT]! + numbers[(start | 0) + COUNT]!
    : numbers[WINDOW_COUNT]!
}

/**
 * The operations on the windows of one rule.
 *
 * A window is the two-stack queue, in one range of `Group.numbers`: a slice before `WINDOW_SPLIT` holds the aggregate
 * from itself up to there, and a later one only its own. `WINDOW_COUNT` and `WINDOW_TOTAL` aggregate the later ones. So
 * an operation takes amortized constant time, and nothing is ever subtracted, which would let rounding errors outlast the
 * records that caused them.
 */
export class WindowFunction {
  private readonly identity: number
  private readonly isCount: boolean
  private readonly isAverage: boolean

  constructor(
    aggregate: Aggregate,
    private readonly windowMs: number,
    private readonly resolutionMs: number,
  ) {
    this.identity = aggregate === 'min' ? Infinity : aggregate === 'max' ? -Infinity : 0
    this.isCount = aggregate === 'count'
    this.isAverage = aggregate === 'avg'
  }

  /** Removes the slices that expire at or before `time`, which must not be before that of an earlier call, and adds `value`. */
  add(group: Group, time: number, value: number): void {
    singleEntry[0] = time
    singleEntry[1] = value
    this.prepareForEntry(group, time)
    this.appendEntries(group.numbers, singleEntry, 0, ENTRY_LENGTH)
  }

  /** As `add`, for each entry of the group's queue that is before `wakeTime` and not after `endTime`. It must have no overflow. */
  addQueued(group: Group, wakeTime: number, endTime: number): void {
    let { numbers } = group
    let end = numbers.length
    let start = numbers[QUEUE_START]! | 0
    while (end > start && (numbers[end - ENTRY_LENGTH]! >= wakeTime || numbers[end - ENTRY_LENGTH]! > endTime))
      end -= ENTRY_LENGTH
    if (end === start) return
    const lastTime = numbers[end - ENTRY_LENGTH]!
    for (let length = end - start; length > 0; length -= end - start) {
      this.prepareForEntry(group, numbers[numbers[QUEUE_START]! | 0]!)
      numbers = group.numbers
      start = numbers[QUEUE_START]! | 0
      end = numbers[QUEUE_START] = this.appendEntries(numbers, numbers, start, start + length)
    }
    this.evict(group, lastTime)
    group.time = Math.max(group.time, lastTime)
  }

  /** Removes the slices that expire at or before `time`. */
  evict(group: Group, time: number): void {
    const { numbers } = group
    const end = numbers[WINDOW_END]! | 0
    let start = numbers[WINDOW_START]! | 0
    while (start < end && numbers[start + EXPIRY]! <= time) start += SLICE_LENGTH
    numbers[WINDOW_START] = start
    if (start === end) group.clearData()
    else if (start > numbers[WINDOW_SPLIT]!) this.rebuildSuffixes(numbers, start, end)
  }

  /** Returns NaN if the window has no value. */
  getValue(group: Group): number {
    if (!group.hasWindow) return this.identity === 0 && !this.isAverage ? 0 : NaN
    const { numbers } = group
    if (this.isCount) return getCount(numbers)
    const start = numbers[WINDOW_START]!
    let total = numbers[WINDOW_TOTAL]!
    if (start < numbers[WINDOW_SPLIT]!) total = this.combine(numbers[(start | 0) + TOTAL]!, total)
    return this.isAverage ? total / getCount(numbers) : total
  }

  /**
   * Finds a time before which expiring slices cannot move the value in `direction` as far as `limit`, and what remains of
   * the distance. The time is no later than the last slice's expiry, so no record that is added later can leave before it.
   */
  plan(group: Group, direction: number, limit: number, schedule: Schedule): void {
    const { numbers } = group
    const start = numbers[WINDOW_START]! | 0
    const last = Math.min((numbers[WINDOW_END]! | 0) - SLICE_LENGTH, start + MAX_PLANNED_SLICES * SLICE_LENGTH)
    let offset = start
    if (this.identity === 0) {
      const split = numbers[WINDOW_SPLIT]!
      const distance = direction * (limit - this.getValue(group)) * ROUNDING_FACTOR
      const margin = this.isAverage ? distance * getCount(numbers) : distance
      let used = 0
      let maxUsed = 0
      for (; offset < last; offset += SLICE_LENGTH) {
        const next = offset + SLICE_LENGTH
        const count = numbers[offset + COUNT]! - (next < split ? numbers[next + COUNT]! : 0)
        const total = numbers[offset + TOTAL]! - (next < split ? numbers[next + TOTAL]! : 0)
        const use = this.getMarginUse(count, total, -direction, limit)
        used += Math.max(use, use * ROUNDING_FACTOR)
        if (!(used < margin * EXPIRY_SHARE && margin > 0)) break
        maxUsed = Math.max(maxUsed, used)
      }
      schedule.margin = margin - maxUsed
    } else {
      // Expiry can only lower a maximum, and not below the total of a slice that remains. A minimum is the reverse.
      const canExpiryReachLimit = direction * this.identity > 0
      schedule.margin = direction * (limit - this.getValue(group)) > 0 ? 1 : 0
      if (schedule.margin > 0) offset = last
      while (canExpiryReachLimit && offset > start && !(direction * (limit - numbers[offset + TOTAL]!) > 0))
        offset -= SLICE_LENGTH
    }
    schedule.wakeTime = numbers[offset + EXPIRY]!
  }

  /** Returns how much of a margin `count` new records with the sum `total` use. It is negative if they add to it. */
  getMarginUse(count: number, total: number, direction: number, limit: number): number {
    const { identity } = this
    if (identity !== 0) return direction * identity < 0 && direction * (total - limit) >= 0 ? Infinity : 0
    return direction * (this.isAverage ? total - count * limit : this.isCount ? count : total)
  }

  /** Evicts up to `time`, and makes room for a slice. */
  private prepareForEntry(group: Group, time: number): void {
    if (getFirstExpiry(group) <= time) this.evict(group, time)
    const { numbers } = group
    if (!group.hasWindow) this.moveSplitToEnd(numbers)
    if (numbers[WINDOW_END] === numbers[WINDOW_LIMIT]) compactSlices(group)
  }

  /**
   * Adds the entries from `start` to `end`, until one needs `prepareForEntry`, and returns the offset of that one. Slices
   * before the split can be evicted later, with the same result.
   */
  private appendEntries(numbers: number[], entries: number[], start: number, end: number): number {
    const { resolutionMs, windowMs } = this
    const split = numbers[WINDOW_SPLIT]! | 0
    const maxLast = (numbers[WINDOW_LIMIT]! | 0) - SLICE_LENGTH
    let last = (numbers[WINDOW_END]! | 0) - SLICE_LENGTH
    let total = numbers[WINDOW_TOTAL]!
    let offset = start
    for (; offset < end && last < maxLast; offset += ENTRY_LENGTH) {
      const time = entries[offset]!
      const value = entries[offset + 1]!
      if (last >= split && numbers[split + EXPIRY]! <= time) break
      const expiry = Math.floor(time / resolutionMs) * resolutionMs + windowMs
      if (last >= split && numbers[last + EXPIRY] === expiry) {
        numbers[last + COUNT]!++
        numbers[last + TOTAL] = this.combine(numbers[last + TOTAL]!, value)
      } else {
        last += SLICE_LENGTH
        numbers[last + EXPIRY] = expiry
        numbers[last + COUNT] = 1
        numbers[last + TOTAL] = value
      }
      total = this.combine(total, value)
    }
    numbers[WINDOW_END] = last + SLICE_LENGTH
    numbers[WINDOW_COUNT]! += (offset - start) / ENTRY_LENGTH
    numbers[WINDOW_TOTAL] = total
    return offset
  }

  /** Moves the split to the end. All slices from `start` to `end` must be after it. */
  private rebuildSuffixes(numbers: number[], start: number, end: number): void {
    for (let next = end - SLICE_LENGTH; next > start; next -= SLICE_LENGTH) {
      const offset = next - SLICE_LENGTH
      numbers[offset + COUNT]! += numbers[next + COUNT]!
      numbers[offset + TOTAL] = this.combine(numbers[offset + TOTAL]!, numbers[next + TOTAL]!)
    }
    this.moveSplitToEnd(numbers)
  }

  private moveSplitToEnd(numbers: number[]): void {
    numbers[WINDOW_SPLIT] = numbers[WINDOW_END]!
    numbers[WINDOW_COUNT] = 0
    numbers[WINDOW_TOTAL] = this.identity
  }

  private combine(a: number, b: number): number {
    const { identity } = this
    return identity === 0 ? a + b : identity > 0 ? Math.min(a, b) : Math.max(a, b)
  }
}
