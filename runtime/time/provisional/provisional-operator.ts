import { randomInt } from 'node:crypto'
import type { TimeDomain } from '../../../core/api/process-function.ts'
import { unionListState } from '../../../core/api/state-descriptors.ts'
import type { ListState, StateDescriptors, ValueState } from '../../../core/spi/state.ts'
import { copyDetached, copyGraph } from '../../../state/codec/index.ts'
import type { KeyedState } from '../../../state/keyed/keyed-state.ts'
import type { OperatorDefinition } from '../../operators/definition.ts'
import type { Emit, Operator, OperatorContext } from '../../operators/operator.ts'
import { Timeline, type TimelineStorage } from '../timeline.ts'
import { AuxiliaryState, auxiliaryStates } from './auxiliary-state.ts'
import { hasMark, takeMark } from './marks.ts'
import { ProvisionalResults } from './provisional-results.ts'

/** Has an element once any key has had provisional results or input. */
const IS_USED_STATE = '$provisional'
/** The time of the timer that reopens a key after a restart, in the domain that the operator does not use. */
const REOPEN_TIME = Number.MIN_SAFE_INTEGER

/** The logic of a window or an interval join, on the current key. */
export interface TimedLogic {
  /** A handler for each port. The record's timestamp is in the cursor. */
  readonly inputs: readonly ((value: unknown, watermark: number) => void)[]
  open?(): void
  /** Handles the key's timer at `time`. No record before `watermark` is still to be added. */
  advance(time: number, watermark: number): void
  /** Called for each processing-time timer that is due by the clock. */
  onProcessingTime?(time: number): void
  /** See `Operator.flushToState`. The logic must buffer no further record once `ProvisionalResults.isUsed` is set. */
  flushToState?(): void
  /** As `flushToState`, for the current key. */
  flushKeyToState?(): void
}

export interface TimedLogicContext {
  readonly context: OperatorContext
  readonly results: ProvisionalResults
  readonly auxiliaryState: AuxiliaryState
  /** All state that `advance` modifies must be in such timelines. */
  readonly createTimeline: <V>(name: string, pageSize: number) => Timeline<V>
  /** Schedules a call to `advance` for the current key at `time`, unless an earlier one is scheduled. */
  readonly wakeBy: (time: number) => void
}

export interface TimedOperatorDescription extends Pick<OperatorDefinition, 'descriptors' | 'latePolicy'> {
  readonly domain: TimeDomain
  readonly watermarkDelayMs: number
  /** False if `advance` only removes state. */
  readonly emitsOnTimer: boolean
  readonly createLogic: (context: TimedLogicContext) => TimedLogic
}

/** Set on a key whose timer the end of input has fired. */
interface EndMarker {
  /** The time of that timer. */
  readonly time: number
  /** A preview is not continued after a restart, since the job may have changed. */
  readonly instanceId: number
}

/** The logic that works on the copy of a key's state, and the timelines of that copy. */
interface Preview {
  readonly logic: TimedLogic
  readonly timelines: readonly Timeline<unknown>[]
}

type ProvisionalInput = readonly [resultId: number, port: number, timestamp: number, value: unknown]

export function defineTimedOperator(description: TimedOperatorDescription): OperatorDefinition {
  const { domain, latePolicy, watermarkDelayMs } = description
  const ownStates: StateDescriptors = { ...auxiliaryStates, [IS_USED_STATE]: unionListState() }
  return {
    descriptors: { ...description.descriptors, ...ownStates },
    usesTimers: true,
    provisionalDomain: domain,
    latePolicy,
    watermarkDelayMs,
    createOperator: (context) => new ProvisionalOperator(context, description),
  }
}

/**
 * Runs a window or an interval join so that the end of input loses nothing, since the job may be resumed with more.
 *
 * Timers that only the end of input makes due run on a copy of the key's state, its preview, and their results are
 * provisional. After a restart the key is reopened: its timers are set again, on the unchanged state. A result that is
 * then computed again is not emitted twice, and one that is not is retracted from downstream windows and joins. Those
 * keep provisional input apart from their state until their watermark reaches it, and add it to their own previews.
 */
class ProvisionalOperator implements Operator {
  readonly inputs: Emit[]
  readonly firesAllTimersAtEnd: boolean
  private readonly state: KeyedState
  private readonly logic: TimedLogic
  /** Created at the first need, since V8 optimizes a closure better while it is the only one of its kind. */
  private preview: Preview | undefined
  private readonly auxiliaryState: AuxiliaryState
  private readonly timelines: Timeline<unknown>[] = []
  private readonly results: ProvisionalResults
  private readonly endMarker: ValueState<EndMarker>
  /** By whole millisecond. */
  private readonly provisionalInputs: Timeline<ProvisionalInput>
  private readonly isUsedState: ListState<true>
  private readonly instanceId = randomInt(2 ** 47)
  private hasScheduledPreview = false

  constructor(
    private readonly context: OperatorContext,
    private readonly description: TimedOperatorDescription,
  ) {
    const { domain, createLogic } = description
    const state = (this.state = context.keyedState!)
    const auxiliaryState = (this.auxiliaryState = new AuxiliaryState(state))
    const results = (this.results = new ProvisionalResults(context, auxiliaryState))
    this.firesAllTimersAtEnd = domain === 'processing'
    this.endMarker = auxiliaryState.createRawValue('endMarker')
    this.provisionalInputs = auxiliaryState.createTimeline('provisionalInputs')
    this.isUsedState = context.operatorStates.handles[IS_USED_STATE] as ListState<true>
    results.isUsed = this.isUsedState.get().length > 0
    this.logic = createLogic({
      context,
      results,
      auxiliaryState,
      createTimeline: createTimelineFactory(state, this.timelines),
      wakeBy: (time) => state.ensureTimerBy(domain, time),
    })
    const { cursor } = context
    this.inputs = this.logic.inputs.map((addRecord, port) => (value) => {
      if (results.isUsed) this.reopenBeforeRecord()
      if (!hasMark(cursor) || !this.acceptMarkedRecord(value, port)) addRecord(value, cursor.watermark)
    })
  }

  open(): void {
    if (this.results.isUsed) this.isUsedState.update([true])
    this.logic.open?.()
  }

  flushToState(): void {
    this.logic.flushToState?.()
  }

  snapshotState(): void {
    this.flushToState()
  }

  onTimer(time: number, domain: TimeDomain): void {
    if (domain !== this.description.domain) {
      if (this.results.isUsed) this.reopenKey()
      if (domain === 'processing') this.logic.onProcessingTime?.(time)
      return
    }
    const marker = this.results.isUsed ? this.endMarker.value() : undefined
    if (marker?.instanceId === this.instanceId) return this.advancePreview(time)
    if (marker !== undefined) return void this.reopenKey()
    const currentTime = this.getCurrentTime()
    if (time > currentTime && this.context.cursor.watermark >= Number.MAX_VALUE) return this.startPreview(time)
    if (this.results.isUsed) this.advanceWithProvisionalState(time, currentTime)
    else this.logic.advance(time, currentTime)
    if (domain === 'processing') this.logic.onProcessingTime?.(time)
  }

  /** The time in the operator's domain, disregarding the end of input. */
  private getCurrentTime(): number {
    return this.description.domain === 'event' ? this.context.cursor.lastFiniteWatermark : this.context.clock.now()
  }

  private getPreview(): Preview {
    if (this.preview !== undefined) return this.preview
    const { context, results, auxiliaryState, description } = this
    const timelines: Timeline<unknown>[] = []
    const logic = description.createLogic({
      context,
      results,
      auxiliaryState,
      createTimeline: createTimelineFactory(auxiliaryState, timelines),
      wakeBy: (time) => {
        this.hasScheduledPreview ||= time < Infinity
        this.state.ensureTimerBy(description.domain, time)
      },
    })
    return (this.preview = { logic, timelines })
  }

  private markUsed(): void {
    if (!this.results.isUsed) this.isUsedState.update([true])
    this.results.isUsed = true
  }

  /** Returns false if the record must be added at once, since the watermark has reached it. */
  private acceptMarkedRecord(value: unknown, port: number): boolean {
    const { provisionalInputs: inputs } = this
    const { cursor } = this.context
    const { resultId, isRetraction } = takeMark(cursor)
    const time = Math.floor(cursor.timestamp)
    if (isRetraction) {
      for (let inputTime = inputs.seek(time); inputTime === time; inputTime = inputs.next()) {
        if (inputs.value[0] !== resultId || inputs.value[1] !== port) continue
        inputs.removeAtCursor()
        break
      }
      return true
    }
    if (time <= cursor.watermark) return false
    this.markUsed()
    this.logic.flushKeyToState?.()
    inputs.insert(time, [resultId, port, cursor.timestamp, copyDetached(value)])
    this.state.ensureTimerBy('event', time)
    return true
  }

  private advanceWithProvisionalState(time: number, currentTime: number): void {
    const { state, results, provisionalInputs: inputs } = this
    const { domain, watermarkDelayMs } = this.description
    // An input at `time + 1` still extends a session that is due at `time`.
    const endTime = Math.floor(Math.min(time + 1, currentTime)) + 1
    if (inputs.seek(-Infinity) < endTime) {
      this.addProvisionalInputs(this.logic, time, endTime)
      inputs.remove(-Infinity, endTime)
      return state.ensureTimerBy(domain, time)
    }
    const nextInputTime = inputs.seek(-Infinity)
    this.logic.advance(time, Math.min(currentTime, nextInputTime))
    // A processing-time window is due one millisecond after its timestamp.
    const resultDelayMs = domain === 'event' ? watermarkDelayMs : 1
    results.retractUpTo(time - resultDelayMs)
    state.ensureTimerBy(domain, Math.min(nextInputTime, Math.ceil(results.firstUnconfirmedTime + resultDelayMs)))
  }

  /** Adds the provisional inputs before `endTime` to `logic`, whose timer at `timerTime` has not been handled yet. */
  private addProvisionalInputs(logic: TimedLogic, timerTime: number, endTime: number): void {
    const { provisionalInputs: inputs } = this
    for (let time = inputs.seek(-Infinity); time < endTime; time = inputs.next()) {
      const [, port, timestamp, value] = inputs.value
      this.context.cursor.timestamp = timestamp
      logic.inputs[port]!(copyDetached(value), timerTime - 1)
    }
  }

  private startPreview(time: number): void {
    const { state, results } = this
    const { domain, emitsOnTimer } = this.description
    this.markUsed()
    this.endMarker.update({ time, instanceId: this.instanceId })
    state.ensureTimerBy(domain === 'event' ? 'processing' : 'event', REOPEN_TIME)
    const hasInputs = this.provisionalInputs.seek(-Infinity) < Infinity
    if (emitsOnTimer || hasInputs) {
      this.timelines.forEach((timeline, index) => copyTimeline(timeline, this.getPreview().timelines[index]!))
    }
    if (!hasInputs) return this.advancePreview(time)
    results.isPreviewing = true
    this.addProvisionalInputs(this.getPreview().logic, time, Infinity)
    results.isPreviewing = false
    state.ensureTimerBy(domain, time)
  }

  private advancePreview(time: number): void {
    const { results } = this
    this.hasScheduledPreview = false
    results.isPreviewing = true
    this.getPreview().logic.advance(time, time)
    results.isPreviewing = false
    if (!this.hasScheduledPreview) results.retractUpTo(Number.MAX_VALUE)
  }

  /** Returns whether the end of input had fired the key's timer. */
  private reopenKey(): boolean {
    const marker = this.endMarker.value()
    if (marker === undefined) return false
    this.endMarker.clear()
    for (const timeline of this.getPreview().timelines) timeline.remove(-Infinity, Infinity)
    this.results.closePreview()
    this.state.ensureTimerBy(this.description.domain, marker.time)
    return true
  }

  /** A record may overtake the timer that reopens its key, but not the timers that are due once it is reopened. */
  private reopenBeforeRecord(): void {
    if (!this.reopenKey()) return
    const { cursor } = this.context
    const { domain } = this.description
    cursor.preserveMetadata(() => {
      cursor.origin = ''
      cursor.position = 0
      this.state.fireKeyTimers(domain, this.getCurrentTime(), (_key, time) => this.onTimer(time, domain))
    })
  }
}

/** Returns a function that creates timelines in `storage`, and appends them to `timelines`. */
function createTimelineFactory(
  storage: TimelineStorage,
  timelines: Timeline<unknown>[],
): TimedLogicContext['createTimeline'] {
  return <V>(name: string, pageSize: number) => {
    const timeline = new Timeline<V>(storage, name, pageSize)
    timelines.push(timeline)
    return timeline
  }
}

function copyTimeline(source: Timeline<unknown>, target: Timeline<unknown>): void {
  for (let time = source.seek(-Infinity); time < Infinity; time = source.next()) {
    target.insert(time, copyGraph(source.value))
  }
}
