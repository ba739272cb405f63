import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { TIMER_DOMAINS, type TimerDomain } from '../../state/timers/domains.ts'
import type { TimeDomain } from '../../core/api/process-function.ts'
import type { Key } from '../../core/spi/state.ts'
import { getOutputTimestamp } from '../time/output-timestamp.ts'
import type { FlowControl } from './flow/flow-control.ts'
import type { OperatorInstance } from './operator-instance.ts'
import type { SubtaskServices } from './subtask-services.ts'

/** The minimum interval between two purges of expired state. */
const EXPIRY_INTERVAL_MS = 1000
/** After firing for this long since the last barrier, timers pause and request a barrier. */
const MAX_FIRING_MS = 5000

/**
 * Fires the timers of a chain's head operator.
 *
 * A key whose timer has fired stays in memory until a checkpoint is applied, so mass firing must pause for a
 * checkpoint. Its barrier may require the preceding records to be processed. So while a domain is paused, the due
 * timers of a record's key fire before that record, and the chain holds its watermark back. Each key thus sees the same
 * order of records and timers as without the pause.
 */
export class DueTimers {
  /** By domain, whether due timers are paused. */
  private readonly paused: Record<TimerDomain, boolean> = { event: false, processing: false, expiry: false }
  private now = -Infinity
  private isAwaitingBarrier = false
  private firingSince: number | undefined

  constructor(
    private readonly instance: OperatorInstance,
    private readonly state: KeyedState,
    private readonly services: SubtaskServices,
    private readonly flow: FlowControl,
  ) {}

  /** Read before each record, so it first tests a necessary condition that V8 can inline. */
  get isEventTimerDue(): boolean {
    const time = this.state.nextEventTime
    return (time <= this.instance.cursor.watermark || time <= 0) && this.isDue('event')
  }

  /** Whether there is anything for `fireAll` to do. */
  get canFire(): boolean {
    return TIMER_DOMAINS.some((domain) => (this.paused[domain] ? !this.mustWait : this.isDue(domain)))
  }

  /** Whether results up to the chain's watermark are still to come. */
  get hasUnfiredResults(): boolean {
    return this.holdsWatermark || this.isDue('event') || (this.isFiringAll && this.isDue('processing'))
  }

  /** Whether the timers for such results are paused, so that records overtake them. */
  get holdsWatermark(): boolean {
    return this.paused.event || (this.paused.processing && this.isFiringAll)
  }

  /** Whether a record must be preceded by `fireOfKey`. */
  get isPaused(): boolean {
    return this.paused.event || this.paused.processing
  }

  /** The processing time at which the next timer or purge is due. Paused domains are excluded. */
  get nextClockTime(): number {
    const { paused, state } = this
    return Math.min(
      paused.processing || this.isDeferred('processing') ? Infinity : this.nextProcessingTime,
      paused.expiry ? Infinity : Math.ceil(state.getNextDueTime('expiry') / EXPIRY_INTERVAL_MS) * EXPIRY_INTERVAL_MS,
    )
  }

  /** Timers that a checkpoint interrupted wait for the bootstrap of the broadcast inputs, as records do. */
  open(): void {
    this.paused.event = this.isDue('event')
  }

  /** Pauses the due timers until the next barrier, so that records overtake them. */
  pauseUntilBarrier(): void {
    this.isAwaitingBarrier = true
    for (const domain of TIMER_DOMAINS) this.paused[domain] ||= this.isDue(domain)
  }

  onBarrierPassed(): void {
    this.isAwaitingBarrier = false
    this.firingSince = undefined
  }

  readClock(): void {
    const now = this.services.clock.now()
    if (this.nextClockTime <= now) this.now = this.instance.code?.fixedProcessingTime ?? now
  }

  /** Fires all that is due, until the chain is suspended or the timers pause. */
  async fireAll(): Promise<void> {
    for (const domain of ['event', 'processing', 'expiry', 'event'] as const) {
      while (!this.flow.isSuspended) {
        await this.fire(domain)
        if (this.paused[domain] || !this.isDue(domain)) break
      }
    }
  }

  /** Fires some of the timers that are due, or pauses. Returns a promise only if it must wait for state. */
  fire(domain: TimerDomain): Promise<void> | undefined {
    if (this.paused[domain] && this.mustWait) return undefined
    this.paused[domain] = false
    if (!this.isDue(domain)) return undefined
    this.services.signal.throwIfAborted()
    const onTimer = domain === 'event' ? this.onEventTimer : this.onProcessingTimer
    const fetching = this.state.fireDue(domain, this.getDueTime(domain), onTimer)
    if (fetching) return fetching.then(() => this.pauseIfNeeded(domain))
    this.pauseIfNeeded(domain)
    return undefined
  }

  /** Fires the paused timers of the selected key. Returns true if the chain was suspended first. */
  fireOfKey(): boolean {
    const { paused, state } = this
    return (
      (paused.event && state.fireKeyTimers('event', this.getDueTime('event'), this.onEventTimer)) ||
      (paused.processing && state.fireKeyTimers('processing', this.getDueTime('processing'), this.onProcessingTimer))
    )
  }

  private get nextProcessingTime(): number {
    const time = this.state.getNextDueTime('processing')
    const fixedTime = this.instance.code?.fixedProcessingTime
    if (fixedTime === undefined) return time
    return time <= fixedTime ? -Infinity : Infinity
  }

  private get mustWait(): boolean {
    return this.isAwaitingBarrier || !this.services.isReleased(this.instance.node) || this.services.isStateFull()
  }

  private get isFiringAll(): boolean {
    return this.instance.cursor.watermark === Infinity && this.instance.code?.firesAllTimersAtEnd === true
  }

  /**
   * Returns the time up to which timers of `domain` are due. It is below Infinity, which `nextDue` returns for no
   * timer.
   */
  private getDueTime(domain: TimerDomain): number {
    if (this.isDeferred(domain)) return -Infinity
    // The event-time timers of a processing-time window only reopen its keys, which must not wait for a watermark.
    if (domain === 'event' && this.instance.node.provisionalDomain === 'processing') return 0
    if (domain === 'event') return Math.min(this.instance.cursor.watermark, Number.MAX_VALUE)
    return domain === 'processing' && this.isFiringAll ? Number.MAX_VALUE : this.now
  }

  /** After the end of input, the timers that reopen the keys of a window or an interval join wait for a restart. */
  private isDeferred(domain: TimerDomain): boolean {
    const { cursor, node } = this.instance
    if (cursor.watermark < Number.MAX_VALUE || node.provisionalDomain === undefined) return false
    return domain !== node.provisionalDomain && domain !== 'expiry'
  }

  private isDue(domain: TimerDomain): boolean {
    return this.state.getNextDueTime(domain) <= this.getDueTime(domain)
  }

  private pauseIfNeeded(domain: TimerDomain): void {
    if (!this.isDue(domain)) return void (this.firingSince = undefined)
    // Expiry and stale timers call no handler, and so count no records.
    this.flow.checkTime()
    const now = performance.now()
    this.isAwaitingBarrier ||= now - (this.firingSince ??= now) > MAX_FIRING_MS
    if (!this.isAwaitingBarrier && !this.services.isStateFull()) return
    this.paused[domain] = true
    this.services.requestBarrier()
  }

  private readonly onEventTimer = (key: Key, time: number): boolean => this.onTimer(key, time, 'event')
  private readonly onProcessingTimer = (key: Key, time: number): boolean => this.onTimer(key, time, 'processing')

  /** Returns whether the chain is suspended. */
  private onTimer(key: Key, time: number, domain: TimeDomain): boolean {
    const { instance, flow } = this
    const { cursor } = instance
    cursor.active = true
    cursor.key = key
    cursor.origin = ''
    cursor.timestamp = domain === 'event' ? getOutputTimestamp(time, cursor.outputWatermark) : NaN
    try {
      instance.code!.onTimer?.(time, domain)
    } catch (error) {
      throw instance.wrapError(error)
    }
    cursor.active = false
    cursor.key = undefined
    flow.countRecord()
    return flow.isSuspended
  }
}
