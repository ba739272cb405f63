import type { LateData } from '../../core/api/late-data.ts'
import type {
  Collector,
  KeyedBroadcastContext,
  KeyedContext,
  LifecycleContext,
} from '../../core/api/process-function.ts'
import { mapState, mutableState, operatorListState } from '../../core/api/state-descriptors.ts'
import type { Key, ListState, MutableState, StateDescriptor } from '../../core/spi/state.ts'
import { Failure } from '../cel/values.ts'
import type { RuleDefinition } from '../definition/definition.ts'
import { GroupRunner, isEmptyGroup } from '../groups/group-runner.ts'
import { ENTRY_LENGTH, type Group } from '../groups/group.ts'
import {
  findNumbers,
  findOrAddGroup,
  hasGroup,
  saveKeyState,
  toKeyState,
  type StoredKeyState,
} from '../groups/key-state.ts'
import type { PageState } from '../groups/overflow-queue.ts'
import { appendEntries, clearQueue, tryAppend } from '../groups/record-queue.ts'
import { keyStateSerializer } from '../groups/serializer.ts'
import type { ThresholdLogic } from '../groups/threshold.ts'
import { CompiledRule, type FailureHandler } from '../matching/compiled-rule.ts'
import { RuleSet } from '../matching/rule-set.ts'
import type { Alert, RuleRecord } from '../types.ts'
import { createFailureHandler } from './failures.ts'
import { MAX_ENTRIES_LENGTH, type GroupInputs } from './input-buffer.ts'
import type { RoutedRecord, RuleProvider } from './router.ts'
import { RuleReporter, type ReportOptions, type ReportStates } from './rule-reporter.ts'
import { applyRuleRecord, type RuleStates } from './rule-updates.ts'

type States = {
  readonly groups: StateDescriptor<MutableState<StoredKeyState>, 'value'>
  readonly pages: StateDescriptor<PageState, 'map'>
  /** A subtask's `openAlertCount` for each rule id. The sums are right however a rescale distributes the elements. */
  readonly openAlertCounts: StateDescriptor<ListState<[string, number]>, 'operatorList'>
}
type Broadcast = RuleStates & ReportStates
type Context = KeyedContext<Key, States, Broadcast>

/** An edit or a deletion that must reach the rule's groups. It holds both versions, since more changes may follow. */
interface RuleChange {
  readonly ruleId: string
  readonly previous: RuleDefinition
  readonly current: RuleDefinition | undefined
}

interface CompiledChange {
  /** The previous version. */
  readonly rule: CompiledRule
  readonly current: CompiledRule | undefined
}

const NO_TIMESTAMP = new Failure('the record has none. Give its source a timestamp option')

/** An array from another thread or a checkpoint may have boxed numbers. Where V8 has read one, it boxes all others too. */
const unboxedEntries = new Float64Array(MAX_ENTRIES_LENGTH)

/** Evaluates the rules of a record's route on the record's group, and applies rule changes to every group. */
export class Evaluator implements RuleProvider {
  readonly state: States = {
    groups: mutableState<StoredKeyState>({ serializer: keyStateSerializer }),
    pages: mapState(),
    openAlertCounts: operatorListState(),
  }
  readonly keepsTimersAtEnd = true
  ruleSet = new RuleSet()
  onFailure!: FailureHandler
  private readonly compiledChanges = new WeakMap<RuleChange, CompiledChange>()
  private reporter!: RuleReporter
  private runner: GroupRunner | undefined = undefined
  private savedCounts = ''

  constructor(
    readonly lateData: LateData<unknown> | 'default',
    private readonly reportOptions: ReportOptions,
  ) {}

  open(context: LifecycleContext<States, Broadcast>): void {
    this.ruleSet = new RuleSet(context.broadcast.rules.entries())
    for (const [ruleId, count] of context.state.openAlertCounts.get())
      this.ruleSet.getCounters(ruleId).openAlertCount += count
    this.reporter = new RuleReporter(context, this.ruleSet, this.reportOptions)
    this.onFailure = createFailureHandler(context.log)
    this.runner = undefined
    this.savedCounts = ''
  }

  snapshotState({ state }: LifecycleContext<States, Broadcast>): void {
    this.ruleSet.pruneCounters()
    const counts: [string, number][] = []
    for (const [ruleId, { openAlertCount }] of this.ruleSet.counters)
      if (openAlertCount !== 0) counts.push([ruleId, openAlertCount])
    const serializedCounts = JSON.stringify(counts)
    if (serializedCounts !== this.savedCounts) state.openAlertCounts.update(counts)
    this.savedCounts = serializedCounts
  }

  processElement(routed: RoutedRecord | GroupInputs, context: Context, out: Collector<Alert>): void {
    if ('entries' in routed) return this.addInputs(routed, context, out)
    const rule = this.ruleSet.findOnlyRule(routed.routeId, routed.routeIndex)
    if (rule === undefined || routed.late !== undefined) this.applyRoute(routed, context, out)
    else this.applyRule(rule, routed.record, false, context, out)
  }

  onTimer(time: number, context: Context, out: Collector<Alert>): void {
    const runner = this.getRunner(context, out)
    const keyState = toKeyState(context.state.groups.modify())
    const { groups } = keyState
    let nextTime = Infinity
    let keptCount = 0
    for (const group of groups) {
      const rule = this.ruleSet.rulesByStateId.get(group.id)
      // A group's rule is unknown if a cluster was rescaled while its subtasks had different rules.
      if (rule === undefined) clearQueue(group, context.state.pages)
      else if (group.wakeTime <= time) runner.advance(rule, group, time)
      if (rule === undefined || isEmptyGroup(group)) continue
      groups[keptCount++] = group
      nextTime = Math.min(nextTime, group.wakeTime)
    }
    if (keptCount < groups.length) groups.length = keptCount
    keyState.timer = Infinity
    saveKeyState(keyState, nextTime, context.state.groups, context.timerService)
  }

  processBroadcastElement(record: RuleRecord, context: KeyedBroadcastContext<States, Broadcast>): void {
    const update = applyRuleRecord(record, this.ruleSet, context.broadcast.rules)
    if ('reason' in update) return this.reporter.reportInvalidRule(update, context)
    this.reporter.reportUpdate(update, context)
    const { ruleId, previous, current } = update
    if (previous === undefined || (current !== undefined && hasSameBehavior(previous, current))) return
    const change: RuleChange = { ruleId, previous: previous.definition, current: current?.definition }
    context.applyToKeyedState(change, previous.grouping.getKeySelection(previous.definition.match))
  }

  processKeyedState(change: RuleChange, context: Context, out: Collector<Alert>): void {
    const { rule, current } = this.compiledChanges.getOrInsertComputed(change, compileChange)
    if (!hasGroup(context.state.groups.peek(), rule.stateId)) return
    const runner = this.getRunner(context, out)
    const watermark = context.currentWatermark()
    rule.counters = this.ruleSet.getCounters(rule.id)
    if (current) current.counters = rule.counters
    this.updateGroup(rule, context, (group) => {
      runner.advance(rule, group, watermark)
      const time = Math.max(watermark, group.time)
      if (current?.stateId === rule.stateId) runner.reevaluate(current, group, time)
      else runner.discard(rule, group, time, current ? 'rule-changed' : 'rule-deleted')
    })
  }

  private addInputs({ stateId, entries }: GroupInputs, context: Context, out: Collector<Alert>): void {
    const rule = this.ruleSet.rulesByStateId.get(stateId)
    if (rule === undefined) return
    unboxedEntries.set(entries)
    for (let offset = 0; offset < entries.length; offset += ENTRY_LENGTH) {
      const numbers = rule.isOrdered ? findNumbers(context.state.groups.modify(), stateId) : undefined
      if (numbers !== undefined) offset = appendEntries(numbers, rule.logic, unboxedEntries, offset, entries.length)
      if (offset === entries.length) return
      const time = unboxedEntries[offset]!
      const input = unboxedEntries[offset + 1]!
      // An edit of `for` can have made the rule unordered since the router read it.
      if (rule.isOrdered) this.enqueueRecord(rule, time, input, context, out)
      else this.evaluateNow(rule, time, input, context, out)
    }
  }

  private applyRoute({ routeId, record, late }: RoutedRecord, context: Context, out: Collector<Alert>): void {
    const route = this.ruleSet.routesById.get(routeId)
    if (route === undefined) return
    let isRejected = false
    for (const rule of route.rules)
      isRejected = this.applyRule(rule, record, late !== undefined, context, out) || isRejected
    if (isRejected && !late!.isDuplicate) context.rejectLateRecord(record, late!.watermark)
  }

  /** Returns true if the record matches `rule` and is too late for it. */
  private applyRule(
    rule: CompiledRule,
    record: unknown,
    isLate: boolean,
    context: Context,
    out: Collector<Alert>,
  ): boolean {
    const input = this.ruleSet.readInput(rule, record, this.onFailure)
    if (input === undefined) return false
    if (!rule.isOrdered) this.addNow(rule, input, context, out)
    else if (isLate) return true
    else this.addOrdered(rule, input, context, out)
    rule.countMatch(input)
    return false
  }

  private addNow(rule: CompiledRule, input: number, context: Context, out: Collector<Alert>): void {
    if (!(rule.logic as ThresholdLogic).isBreach(input)) {
      const stored = context.state.groups.peek()
      if (stored === undefined || !hasGroup(stored, rule.stateId)) return
    }
    this.evaluateNow(rule, context.timestamp ?? context.timerService.currentProcessingTime(), input, context, out)
  }

  /** It is separate from `addNow`, so that only the records that reach it allocate its closure. */
  private evaluateNow(rule: CompiledRule, time: number, input: number, context: Context, out: Collector<Alert>): void {
    const runner = this.getRunner(context, out)
    this.updateGroup(rule, context, (group) => runner.addNow(rule, group, time, input))
  }

  private addOrdered(rule: CompiledRule, input: number, context: Context, out: Collector<Alert>): void {
    const { timestamp } = context
    if (timestamp === undefined) return this.onFailure(rule, 'timestamp', NO_TIMESTAMP)
    const numbers = findNumbers(context.state.groups.modify(), rule.stateId)
    if (numbers === undefined || !tryAppend(numbers, rule.logic, timestamp, input))
      this.enqueueRecord(rule, timestamp, input, context, out)
  }

  private enqueueRecord(
    rule: CompiledRule,
    time: number,
    input: number,
    context: Context,
    out: Collector<Alert>,
  ): void {
    const runner = this.getRunner(context, out)
    this.updateGroup(rule, context, (group) => runner.addOrdered(rule, group, time, input, context.currentWatermark()))
  }

  /** Calls `modify` with the current key's group, which it creates or removes as needed, and keeps the timer in time. */
  private updateGroup(rule: CompiledRule, { state, timerService }: Context, modify: (group: Group) => void): void {
    const keyState = toKeyState(state.groups.modify())
    const { groups } = keyState
    const index = findOrAddGroup(keyState, rule.stateId)
    const group = groups[index]!
    modify(group)
    if (isEmptyGroup(group)) groups.splice(index, 1)
    const time = groups.length > 1 ? Math.min(keyState.timer, group.wakeTime) : (groups[0]?.wakeTime ?? Infinity)
    saveKeyState(keyState, time, state.groups, timerService)
  }

  private getRunner(context: Context, out: Collector<Alert>): GroupRunner {
    return (this.runner ??= new GroupRunner(context, out, this.onFailure))
  }
}

function compileChange({ ruleId, previous, current }: RuleChange): CompiledChange {
  return { rule: new CompiledRule(ruleId, previous), current: current && new CompiledRule(ruleId, current) }
}

/** Whether two versions differ at most in their labels, so that evaluating the groups again would change nothing. */
function hasSameBehavior(previous: CompiledRule, current: CompiledRule): boolean {
  const getCondition = ({ definition }: CompiledRule): string => JSON.stringify([definition.threshold, definition.for])
  return previous.stateId === current.stateId && getCondition(previous) === getCondition(current)
}
