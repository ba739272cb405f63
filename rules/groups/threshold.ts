import type { RuleDefinition } from '../definition/definition.ts'
import { FIRING, INACTIVE, PENDING, type Group, type GroupLogic, type GroupOutput, type Schedule } from './group.ts'
import type { PageState } from './overflow-queue.ts'
import { dequeue, getFirstTime } from './record-queue.ts'
import { getFirstExpiry, WindowFunction } from './sliding-window.ts'

/** Compares a group's value with a threshold, with hysteresis and `for`. */
export class ThresholdLogic implements GroupLogic {
  /** 1 for an upper limit and -1 for a lower one, so that one comparison serves both. */
  private readonly sign: number
  private readonly isInclusive: boolean
  private readonly fireValue: number
  private readonly resolveValue: number
  private readonly forMs: number
  private readonly windowFunction: WindowFunction | undefined

  constructor({ threshold, for: forMs, aggregate, window, resolution }: RuleDefinition) {
    const { operator, value, resolveValue } = threshold!
    this.sign = operator.startsWith('>') ? 1 : -1
    this.isInclusive = operator.endsWith('=')
    this.fireValue = value
    this.resolveValue = resolveValue
    this.forMs = forMs!
    this.windowFunction = aggregate && new WindowFunction(aggregate, window!, resolution!)
  }

  /** Whether `value` makes an inactive group pending. */
  isBreach(value: number): boolean {
    return this.exceeds(value, this.fireValue)
  }

  getDeadline(group: Group): number {
    const expiry = getFirstExpiry(group)
    return group.status === PENDING ? Math.min(expiry, group.since + this.forMs) : expiry
  }

  startInstant(group: Group, time: number, hasRecords: boolean, output: GroupOutput): void {
    if (getFirstExpiry(group) > time) return
    this.windowFunction!.evict(group, time)
    group.value = this.windowFunction!.getValue(group)
    if (!hasRecords) this.evaluate(group, time, output)
  }

  add(group: Group, time: number, input: number, output: GroupOutput): void {
    const { windowFunction } = this
    if (windowFunction === undefined) group.value = input
    else {
      windowFunction.add(group, time, input)
      group.value = windowFunction.getValue(group)
    }
    this.evaluate(group, time, output)
  }

  endInstant(group: Group, time: number, output: GroupOutput): void {
    if (group.status === PENDING && (this.forMs === 0 || group.since + this.forMs <= time)) output.fire(group, time)
  }

  addBatch(group: Group, endTime: number, pageState: PageState): void {
    const { windowFunction } = this
    const { wakeTime } = group
    let time = getFirstTime(group)
    // Only a group with a window has a margin, and so a record before its wake time.
    if (windowFunction === undefined || time >= wakeTime || time > endTime) return
    for (; group.overflow !== undefined && time < wakeTime && time <= endTime; time = getFirstTime(group)) {
      group.time = Math.max(group.time, time)
      windowFunction.add(group, time, dequeue(group, pageState))
    }
    if (group.overflow === undefined) windowFunction.addQueued(group, wakeTime, endTime)
    group.value = windowFunction.getValue(group)
  }

  plan(group: Group, schedule: Schedule): void {
    if (!group.hasWindow || group.status === PENDING) {
      schedule.wakeTime = this.getDeadline(group)
      schedule.margin = 0
    } else this.windowFunction!.plan(group, this.getDirection(group.status), this.getLimit(group.status), schedule)
  }

  getMarginUse(status: Group['status'], input: number): number {
    return this.windowFunction?.getMarginUse(1, input, this.getDirection(status), this.getLimit(status)) ?? 0
  }

  evaluate(group: Group, time: number, output: GroupOutput): void {
    if (group.status === FIRING) {
      if (!this.exceeds(group.value, this.resolveValue)) output.resolve(group, time)
    } else if (!this.isBreach(group.value)) group.status = INACTIVE
    else if (group.status === INACTIVE) {
      group.status = PENDING
      group.since = time
    }
  }

  /** Returns 1 if the value must rise to change the group's status, and -1 if it must fall. */
  private getDirection(status: Group['status']): number {
    return status === FIRING ? -this.sign : this.sign
  }

  /** Returns the value at which the group's status can change. */
  private getLimit(status: Group['status']): number {
    return status === FIRING ? this.resolveValue : this.fireValue
  }

  /** False for NaN, which stands for no value. */
  private exceeds(value: number, limit: number): boolean {
    return this.sign * value > this.sign * limit || (this.isInclusive && value === limit)
  }
}
