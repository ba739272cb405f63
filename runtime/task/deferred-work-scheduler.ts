import type { DeferredWork } from '../operators/operator.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import type { FlowControl } from './flow/flow-control.ts'
import type { SubtaskServices } from './subtask-services.ts'

/** Decides when a chain runs the deferred work of its head operator. Records and timers get at least half of the time. */
export class DeferredWorkScheduler {
  /** Until this `performance.now()`, records and timers come first. */
  private nextTurnTime = 0

  constructor(
    readonly work: DeferredWork,
    private readonly node: PlanNode,
    private readonly services: SubtaskServices,
    private readonly flow: FlowControl,
  ) {}

  /** Only a draining barrier waits for the work. Like timers, it waits for the bootstrap and for free memory. */
  get canRun(): boolean {
    const { services } = this
    if (!this.work.isPending || !services.isReleased(this.node)) return false
    return services.pendingBarrier?.drains !== false && !services.isStateFull()
  }

  shouldRun(hasOtherWork: boolean): boolean {
    return this.canRun && (!hasOtherWork || performance.now() >= this.nextTurnTime)
  }

  /** Does one unit of work. */
  async run(): Promise<void> {
    const { flow } = this
    const startedAt = performance.now()
    do {
      this.services.signal.throwIfAborted()
      await this.work.run()
      flow.checkTime()
    } while (!flow.isSuspended && this.canRun)
    this.nextTurnTime = 2 * performance.now() - startedAt
  }
}
