import type { CheckpointStore } from '../../state/checkpoint-store/checkpoint-store.ts'
import { buildGraph, type Job } from '../../core/api/job.ts'
import type { JobLayout } from '../checkpoint/claim.ts'
import { Coordinator } from '../checkpoint/coordinator.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { Sink } from '../../core/spi/sink.ts'
import type { Source } from '../../core/spi/source.ts'
import { isLateRecordSink } from '../plan/late-record-sinks.ts'
import { Host } from '../task/host.ts'
import { CheckpointNeed } from '../task/protocol.ts'
import { createReplaySource, TestSource } from './test-source.ts'
import type { DeadLetterRecorder } from './dead-letter-recorder.ts'
import type { RecordingSink } from './recording-sink.ts'
import type { LogicalNode } from '../../core/graph/node.ts'
import {
  createExecutionPlan,
  type ExecutionPlan,
  type NodeSubstitution,
  type PlanOptions,
} from '../plan/execution-plan.ts'

const CHECKPOINT_TIMEOUT_MS = 600_000

export interface TestRunSetup {
  readonly job: Job
  readonly layout: Omit<JobLayout, 'executionPlan'>
  readonly checkpointStore: CheckpointStore
  readonly log: Logger
  readonly getRecorder: (sinkId: string) => RecordingSink
  readonly lateRecorder: RecordingSink
  readonly deadLetterRecorder: DeadLetterRecorder
  /** By source: the values that were broadcast before the last checkpoint. */
  readonly broadcastHistory: Map<string, unknown[]>
}

/** One attempt of a job on the real runtime, with its sources and sinks replaced. */
export class TestRun {
  readonly executionPlan: ExecutionPlan
  readonly coordinator: Coordinator
  private readonly sources = new Map<string, TestSource>()

  constructor(private readonly setup: TestRunSetup) {
    const { job, layout, checkpointStore, log } = setup
    const planOptions = this.createPlanOptions((node) => this.substituteConnector(node))
    this.executionPlan = createExecutionPlan(buildGraph(job), planOptions)
    const host = {
      jobName: job.name,
      jobSettings: job.settings,
      buildGraph: () => buildGraph(job),
      clock: layout.clock,
      log,
      peers: [undefined],
    }
    this.coordinator = new Coordinator({
      layout: { ...layout, executionPlan: this.executionPlan },
      checkpointStore,
      commitLog: undefined,
      checkpointTimeout: CHECKPOINT_TIMEOUT_MS,
      alwaysDrains: true,
      // The driver cannot read its input again.
      strictModeMs: Infinity,
      dryRunHost: { ...host, planOptions: this.createPlanOptions((node) => this.substituteReplaySource(node)) },
      startHosts: (coordinator) => [new Host({ ...host, planOptions, coordinator })],
    })
  }

  async start(): Promise<void> {
    await this.coordinator.open()
    await this.coordinator.read('all')
    await this.waitUntilIdle()
  }

  getSource(sourceId: string): TestSource {
    const source = this.sources.get(sourceId)
    if (source) return source
    throw new MillraceError(
      'NOT_FOUND',
      `The job has no source '${sourceId}'. It has: ${[...this.sources.keys()].join(', ')}`,
    )
  }

  /** Retains committed values that feed a broadcast, to backfill broadcast state that a later version adds. */
  retainValues(sourceId: string, values: readonly unknown[]): void {
    if (!this.executionPlan.sources.some((source) => source.id === sourceId && source.feedsBroadcast)) return
    this.setup.broadcastHistory.getOrInsert(sourceId, []).push(...values)
  }

  /** Triggers a poll of each source, which confirms that it is still idle. */
  wakeSources(): void {
    for (const source of this.sources.values()) source.wake()
  }

  endInput(): void {
    for (const source of this.sources.values()) source.end()
  }

  /** Resolves when all offered records and all due timers have been processed. */
  async waitUntilIdle(): Promise<void> {
    await this.coordinator.drain()
  }

  /** Whether modified state fills the cache, so that the job is blocked until the next checkpoint. */
  get needsCheckpoint(): boolean {
    return [...this.coordinator.statuses.values()].some(({ need }) => need === CheckpointNeed.now)
  }

  private createPlanOptions(substitution: NodeSubstitution): PlanOptions {
    return { lateRecordSink: () => this.setup.lateRecorder, substitutions: [substitution] }
  }

  private substituteConnector(node: LogicalNode): LogicalNode {
    if (node.connector === undefined || isLateRecordSink(node)) return node
    const connector: Source<unknown> | Sink<unknown> =
      node.kind === 'sink' ? this.setup.getRecorder(node.name) : this.getOrCreateSource(node)
    return { ...node, connector, states: {} }
  }

  private substituteReplaySource(node: LogicalNode): LogicalNode {
    if (node.kind !== 'source') return node
    const source = createReplaySource(this.setup.broadcastHistory.get(node.name) ?? [])
    return { ...node, connector: { ...source, state: node.connector.state } }
  }

  private getOrCreateSource({ name: sourceId, connector }: LogicalNode): TestSource {
    const hasQueue = (connector as Source<unknown>).deadLetterQueue !== undefined
    const queue = hasQueue ? this.setup.deadLetterRecorder.createQueue(sourceId) : undefined
    const source = this.sources.get(sourceId) ?? new TestSource(this.setup.layout.clock, queue)
    this.sources.set(sourceId, source)
    return source
  }
}
