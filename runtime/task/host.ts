import { setMaxListeners } from 'node:events'
import type { MessagePort } from 'node:worker_threads'
import type { SubtaskSnapshot } from '../../state/snapshot.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import { mergeSettings } from '../../core/util/settings.ts'
import type { LogicalGraph } from '../../core/graph/graph.ts'
import type { Clock } from '../time/clock.ts'
import { Network, type Transport, type Deliver } from '../exchange/network.ts'
import type { InspectionRequest, InspectionResult } from './inspection.ts'
import type {
  SubtaskAssignment,
  Barrier,
  CoordinatorApi,
  Deployment,
  HostApi,
  MetricsRequest,
  ReadMode,
  SubtaskMetrics,
} from './protocol.ts'
import { Subtask } from './subtask.ts'
import { SubtaskState } from './subtask-state.ts'
import { createExecutionPlan, type PlanOptions } from '../plan/execution-plan.ts'

export interface HostSetup {
  readonly jobName: string
  /** The settings passed to `defineJob`. */
  readonly jobSettings: ConnectorSettings
  readonly buildGraph: () => LogicalGraph
  /** Applied to the graph of each subtask. */
  readonly planOptions?: PlanOptions
  readonly coordinator: CoordinatorApi
  /** The port to each thread, by thread index. The entry of this thread is undefined. */
  readonly peers: readonly (MessagePort | undefined)[]
  /** Creates a transport to use instead of the `Network` between threads. */
  readonly connect?: (deliver: Deliver) => Transport
  readonly clock: Clock
  readonly log: Logger
}

/** Runs the subtasks of one thread, for one attempt. */
export class Host implements HostApi {
  private readonly subtasks = new Map<number, Subtask>()
  private readonly states: SubtaskState[] = []
  private readonly network: Transport
  private readonly abortController = new AbortController()
  private opening: Promise<unknown> | undefined

  constructor(private readonly setup: HostSetup) {
    setMaxListeners(0, this.abortController.signal)
    const deliver: Deliver = (subtask, envelope) => this.subtasks.get(subtask)?.receive(envelope)
    this.network = setup.connect?.(deliver) ?? new Network(setup.peers, deliver)
  }

  async open(deployment: Deployment, assignments: readonly SubtaskAssignment[]): Promise<void> {
    this.opening = Promise.all(
      assignments.map((assignment) => this.openSubtask(deployment, assignment).catch(this.fail)),
    )
    await this.opening
    this.abortController.signal.throwIfAborted()
  }

  async startReading(sources: ReadMode, pendingTables: readonly string[] = []): Promise<void> {
    await this.forEachSubtask((subtask) => subtask.startReading(sources, pendingTables))
  }

  async triggerBarrier(barrier: Barrier): Promise<SubtaskSnapshot[]> {
    return (await this.forEachSubtask((subtask) => subtask.triggerBarrier(barrier))).filter(
      (snapshot) => snapshot !== undefined,
    )
  }

  async notifyCheckpointCommitted(checkpointId: number, storedRank: number): Promise<void> {
    await this.forEachSubtask((subtask) => subtask.notifyCheckpointCommitted(checkpointId, storedRank))
  }

  getMetrics(request: MetricsRequest = {}): Promise<SubtaskMetrics[]> {
    return this.forEachSubtask((subtask) => subtask.getMetrics(request))
  }

  async countRecords(operatorName: string): Promise<number> {
    return this.subtasks
      .values()
      .reduce((sum, { deadLetters }) => sum + (deadLetters?.countRecords(operatorName) ?? 0), 0)
  }

  async inspect(request: InspectionRequest): Promise<InspectionResult[]> {
    // Broadcast state is the same on all subtasks, so one is enough.
    const subtasks = [...this.subtasks.values()].slice(0, request.at === 'rules' ? 1 : undefined)
    return (await Promise.all(subtasks.map((subtask) => subtask.inspect(request)))).flat()
  }

  async close(): Promise<void> {
    this.abortController.abort()
    this.network.close()
    await this.opening
    await this.forEachSubtask((subtask) => subtask.close())
    await Promise.all(this.states.map((state) => state.close()))
  }

  private async openSubtask(deployment: Deployment, assignment: SubtaskAssignment): Promise<void> {
    const { jobName, jobSettings, buildGraph, planOptions, coordinator, clock, log } = this.setup
    const plan = createExecutionPlan(buildGraph(), planOptions)
    if (plan.signature !== deployment.graphSignature) {
      throw new MillraceError(
        'INVALID_JOB',
        `Job '${jobName}' built another dataflow for subtask ${assignment.subtask}. Its build function must be deterministic`,
      )
    }
    const stateSetup = { deployment, assignment, coordinator, clock, log, signal: this.abortController.signal }
    const state = await SubtaskState.connect(stateSetup)
    this.states.push(state)
    const settings = { ...mergeSettings(jobSettings, deployment.settings), ...plan.commitLog?.settings }
    const subtask = new Subtask(
      {
        ...stateSetup,
        jobName,
        plan,
        settings,

        send: (envelope) => this.network.send(envelope),
        fail: this.fail,
      },
      state,
    )
    this.subtasks.set(assignment.subtask, subtask)
    await subtask.open()
  }

  private forEachSubtask<Result>(action: (subtask: Subtask) => Result): Promise<Awaited<Result>[]> {
    return Promise.all([...this.subtasks.values()].map(action))
  }

  private readonly fail = (error: unknown): void => {
    if (this.abortController.signal.aborted) return
    this.setup.coordinator.fail(error)
    this.abortController.abort(error)
  }
}
