import type { Collector } from '../../core/api/process-function.ts'
import type { Key } from '../../core/spi/state.ts'
import { Failure } from '../cel/values.ts'
import type { CompiledRule, FailureHandler } from '../matching/compiled-rule.ts'
import type { Alert } from '../types.ts'
import { FIRING, getAlertValue, INACTIVE, prefetchNumbers, type Group, type GroupOutput } from './group.ts'
import type { PageState } from './overflow-queue.ts'
import { clearQueue, compactQueue, dequeue, enqueue, getFirstTime, isQueueFull, reschedule } from './record-queue.ts'
import type { ThresholdLogic } from './threshold.ts'

/** The input of a record that an overriding rule has taken. No value is NaN. */
export const OVERRIDDEN = NaN

/** Whether a group has nothing to remember. */
export function isEmptyGroup(group: Group): boolean {
  return !hasEvaluatedState(group) && getFirstTime(group) === Infinity
}

function hasEvaluatedState(group: Group): boolean {
  return group.status !== INACTIVE || group.hasWindow || group.partialMatches !== undefined
}

/** Runs the groups of the current key through time, and emits their alerts. */
export class GroupRunner implements GroupOutput {
  /** The rule of the group that is being run. */
  private rule!: CompiledRule

  constructor(
    private readonly context: { readonly key: Key; readonly state: { readonly pages: PageState } },
    private readonly out: Collector<Alert>,
    private readonly onFailure: FailureHandler,
  ) {}

  /** Evaluates a record of a rule that is not ordered. */
  addNow(rule: CompiledRule, group: Group, time: number, input: number): void {
    this.rule = rule
    group.time = Math.max(group.time, time)
    this.add(group, time, input)
    rule.logic.endInstant(group, time, this)
  }

  /**
   * Queues a record of an ordered rule. The group can be past `timestamp` after a finished job has resumed, or after an
   * edit of `for`. The record then enters at the group's time.
   *
   * If the queue is full or the margin runs out, it evaluates the group up to `watermark`, which emits nothing. That
   * frees room and renews the margin, and costs less than a timer.
   */
  addOrdered(rule: CompiledRule, group: Group, timestamp: number, input: number, watermark: number): void {
    const { wakeTime } = group
    const canAdvance = getFirstTime(group) <= watermark && watermark < Math.min(wakeTime, timestamp)
    const advancesFirst = canAdvance && isQueueFull(group)
    if (advancesFirst) this.advance(rule, group, watermark)
    enqueue(group, rule.logic, Math.max(timestamp, group.time), input, this.context.state.pages)
    if (canAdvance && !advancesFirst && group.wakeTime < wakeTime) this.advance(rule, group, watermark)
  }

  /** Evaluates every instant up to and including `endTime`. */
  advance(rule: CompiledRule, group: Group, endTime: number): void {
    const { logic } = (this.rule = rule)
    prefetchNumbers(group.numbers)
    logic.addBatch?.(group, endTime, this.context.state.pages)
    for (;;) {
      const recordTime = getFirstTime(group)
      const time = Math.min(recordTime, logic.getDeadline(group))
      if (time > endTime) break
      group.time = Math.max(group.time, time)
      logic.startInstant(group, time, recordTime === time, this)
      while (getFirstTime(group) === time) this.add(group, time, dequeue(group, this.context.state.pages))
      logic.endInstant(group, time, this)
    }
    compactQueue(group)
    if (rule.isOrdered) reschedule(group, logic)
  }

  /** Evaluates a group at `time` under a new threshold or `for`. */
  reevaluate(rule: CompiledRule, group: Group, time: number): void {
    const logic = (this.rule = rule).logic as ThresholdLogic
    // A group whose records all wait for the watermark does not exist yet.
    if (hasEvaluatedState(group)) {
      group.time = time
      logic.evaluate(group, time, this)
      logic.endInstant(group, time, this)
    }
    if (rule.isOrdered) return reschedule(group, logic)
    for (let next = getFirstTime(group); next < Infinity; next = getFirstTime(group))
      this.addNow(rule, group, next, dequeue(group, this.context.state.pages))
    clearQueue(group, this.context.state.pages)
  }

  /** Resolves the group's alert, and discards all its state. */
  discard(rule: CompiledRule, group: Group, time: number, reason: Alert['reason']): void {
    this.rule = rule
    this.reset(group, time, reason)
    clearQueue(group, this.context.state.pages)
  }

  fire(group: Group, time: number): void {
    group.status = FIRING
    group.since = time
    this.rule.counters.openAlertCount++
    this.emit('firing', group, time)
  }

  resolve(group: Group, time: number, reason?: Alert['reason']): void {
    group.status = INACTIVE
    this.rule.counters.openAlertCount--
    this.emit('resolved', group, time, reason)
  }

  emitMatch(group: Group, time: number): void {
    this.emit('firing', group, time)
  }

  reportError(field: string, reason: string): void {
    this.onFailure(this.rule, field, new Failure(reason))
  }

  private add(group: Group, time: number, input: number): void {
    if (Number.isNaN(input)) this.reset(group, time, 'overridden')
    else this.rule.logic.add(group, time, input, this)
  }

  private reset(group: Group, time: number, reason: Alert['reason']): void {
    if (group.status === FIRING) this.resolve(group, time, reason)
    group.status = INACTIVE
    group.clearData()
  }

  private emit(status: Alert['status'], group: Group, time: number, reason?: Alert['reason']): void {
    const { id, version, grouping, definition } = this.rule
    const alert: Alert = {
      ruleId: id,
      ruleVersion: version,
      status,
      group: grouping.getGroup(this.context.key),
      time,
      value: getAlertValue(group),
      labels: { ...definition.labels },
    }
    if (reason !== undefined) alert.reason = reason
    this.out.collect(alert)
  }
}
