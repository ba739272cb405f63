import type { PlanNode } from '../plan/execution-plan.ts'

/** After a profiled unit of work, profiling pauses this long for each timed call. That limits its cost to about 0.5%. */
const PAUSE_MS_PER_TIMED_CALL = 0.02

/** The time of all units of work that have ended on this thread. */
let threadBusyMs = 0

/** How one operator on one subtask has spent its time, in milliseconds. */
export interface OperatorTimes {
  /** Running on the thread or reading state, without the operators that it calls. */
  readonly busy: number
  /** Holding its chain up while it waits for another system: a sink's flush, or a saturated `mapAsync`. */
  readonly waiting: number
  /** Blocked by downstream operators. */
  readonly backpressure: number
}

class OperatorProfile {
  busyMs = 0
  waitingMs = 0
  /** Its own time in the current or last profiled unit of work. */
  sampledMs = 0
}

/**
 * Attributes the time of an operator chain to its operators. Every unit of work is timed as a whole. In a sample of
 * them each call is timed too, and the others are divided in the proportions of the last sample.
 */
export class ChainProfiler {
  /** Whether the calls of the current unit of work are timed, through `timeCall`. */
  isSampling = false
  /** The head first. */
  private readonly profiles = new Map<PlanNode, OperatorProfile>()
  private isEnabled = false
  private nextSampleAt = 0
  private timedCallCount = 0
  /** The time of the timed calls that the current caller has made. */
  private calleeMs = 0
  private sampleMs = 0
  private unitStartedAt = 0
  private threadBusyMsAtStart = 0
  private backpressureMs = 0
  private waitStartedAt: number | undefined
  private waitingProfile: OperatorProfile | undefined

  /** Call first with the head of the chain. */
  addOperator(node: PlanNode): void {
    this.profiles.set(node, new OperatorProfile())
  }

  /** Ends the current wait. */
  startUnit(): void {
    this.endWait()
    if (!this.isEnabled) return
    this.unitStartedAt = performance.now()
    this.threadBusyMsAtStart = threadBusyMs
    this.isSampling = this.unitStartedAt >= this.nextSampleAt
    if (!this.isSampling) return
    this.timedCallCount = this.calleeMs = 0
    for (const profile of this.profiles.values()) profile.sampledMs = 0
  }

  endUnit(): void {
    if (this.unitStartedAt === 0) return
    const now = performance.now()
    // Other chains may have run while this one awaited.
    const unitMs = Math.max(0, now - this.unitStartedAt - (threadBusyMs - this.threadBusyMsAtStart))
    threadBusyMs += unitMs
    this.unitStartedAt = 0
    if (this.isSampling) {
      this.isSampling = false
      this.nextSampleAt = now + this.timedCallCount * PAUSE_MS_PER_TIMED_CALL
      this.profiles.values().next().value!.sampledMs += Math.max(0, unitMs - this.calleeMs)
      this.sampleMs = Math.max(unitMs, this.calleeMs)
    }
    if (this.sampleMs === 0) return
    for (const profile of this.profiles.values()) profile.busyMs += (unitMs * profile.sampledMs) / this.sampleMs
  }

  /** Calls `action(argument)`, and attributes its time to `node`. Call only while `isSampling`. */
  timeCall<Argument>(node: PlanNode, action: (argument: Argument) => void, argument: Argument): void {
    const siblingsMs = this.calleeMs
    this.calleeMs = 0
    this.timedCallCount++
    const startedAt = performance.now()
    try {
      action(argument)
    } finally {
      const elapsedMs = performance.now() - startedAt
      this.profiles.get(node)!.sampledMs += elapsedMs - this.calleeMs
      this.calleeMs = siblingsMs + elapsedMs
    }
  }

  /** The chain starts to wait for its operator `node` or, without one, for downstream chains. Ends the previous wait. */
  startWait(node?: PlanNode): void {
    this.endWait()
    this.waitStartedAt = performance.now()
    this.waitingProfile = node && this.profiles.get(node)
  }

  endWait(): void {
    if (this.waitStartedAt === undefined) return
    this.recordWait()
    this.waitStartedAt = undefined
  }

  /** The first call turns the measurement of `busy` on, so a job that nobody observes does not pay for it. */
  getTimes(node: PlanNode): OperatorTimes {
    this.isEnabled = true
    if (this.waitStartedAt !== undefined) this.recordWait()
    const { busyMs, waitingMs } = this.profiles.get(node)!
    return { busy: busyMs, waiting: waitingMs, backpressure: this.backpressureMs + this.sumDownstreamWaits(node) }
  }

  private recordWait(): void {
    const now = performance.now()
    if (this.waitingProfile) this.waitingProfile.waitingMs += now - this.waitStartedAt!
    else this.backpressureMs += now - this.waitStartedAt!
    this.waitStartedAt = now
  }

  private sumDownstreamWaits({ outputs }: PlanNode): number {
    return outputs
      .filter(({ to }) => to.isChained)
      .reduce((total, { to }) => total + this.profiles.get(to)!.waitingMs + this.sumDownstreamWaits(to), 0)
  }
}
