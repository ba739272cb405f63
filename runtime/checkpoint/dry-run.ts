import { heapBackend } from '../../state/backends/heap.ts'
import type { OperatorStatePart, SavedState } from '../../state/snapshot.ts'
import { raceWithSignal } from '../../core/util/abortable.ts'
import type { SinkWriter } from '../../core/spi/sink.ts'
import type { SourceReader } from '../../core/spi/source.ts'
import { Host, type HostSetup } from '../task/host.ts'
import type { SubtaskAssignment, CoordinatorApi } from '../task/protocol.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import { createDeployment, type JobLayout } from './deployment.ts'
import { createExecutionPlan, type PlanOptions } from '../plan/execution-plan.ts'

/** The setup for running the job's code on this thread. Its `planOptions` are those of a single process. */
export type DryRunHost = Omit<HostSetup, 'coordinator' | 'peers' | 'connect'>

export interface DryRunSetup {
  readonly host: DryRunHost
  readonly layout: JobLayout
  readonly signal: AbortSignal
  /** The checkpoint as it was stored. */
  readonly saved: SavedState | undefined
  /** The checkpoint after its upgrade to the current job. */
  readonly state: SavedState
}

/** Replaces the `open` of a source, which then emits nothing, or of a sink, which then discards its records. */
export function openNoOpConnector(): SourceReader & SinkWriter<unknown> {
  return { poll: () => 'waiting', write() {} }
}

/** Runs subtasks without keyed state or commits. Their snapshots and transaction output are discarded. */
export class DryRun implements AsyncDisposable {
  private readonly failure = new AbortController()
  private readonly signal: AbortSignal
  private readonly bootstrapped = Promise.withResolvers<void>()
  private readonly host: Host
  private readonly layout: JobLayout

  constructor(
    private readonly setup: DryRunSetup,
    { substitutions = [], isDisabled }: Pick<PlanOptions, 'substitutions' | 'isDisabled'>,
  ) {
    const { host, layout, signal } = setup
    const planOptions: PlanOptions = {
      ...host.planOptions,
      substitutions: [...(host.planOptions?.substitutions ?? []), ...substitutions],
      isDisabled,
    }
    const executionPlan = createExecutionPlan(host.buildGraph(), planOptions)
    const coordinator: CoordinatorApi = {
      reportFailures: async (_, reports) => reports.map(() => false),
      write: async () => {},
      readGroup: async () => ({ rows: Buffer.alloc(0), whole: true }),
      reportStatus: (_, { isBootstrapped }) => (isBootstrapped ? this.bootstrapped.resolve() : undefined),
      fail: (error) => this.failure.abort(error),
    }
    const log = createRelayLogger((level, fields, message) =>
      host.log[level === 'info' ? 'debug' : level](fields, message),
    )
    this.signal = AbortSignal.any([signal, this.failure.signal])
    this.layout = { ...layout, executionPlan, backend: heapBackend(), cacheBytes: Infinity }
    this.host = new Host({ ...host, planOptions, coordinator, log, peers: [undefined] })
  }

  async open(assignments: readonly SubtaskAssignment[]): Promise<void> {
    const { saved, state } = this.setup
    const claim = { checkpointId: 0, saved, state, versions: [], versionPrefix: '', isEmpty: true }
    await raceWithSignal(this.host.open(createDeployment(this.layout, claim), assignments), this.signal)
  }

  /**
   * Reads the backlog of the broadcast inputs, and returns the resulting operator state. Requires a parallelism of 1.
   */
  async bootstrap(): Promise<OperatorStatePart[]> {
    await raceWithSignal(Promise.all([this.host.startReading('broadcast'), this.bootstrapped.promise]), this.signal)
    const snapshots = await raceWithSignal(
      this.host.triggerBarrier({ checkpointId: 1, last: true, drains: true }),
      this.signal,
    )
    return snapshots.flatMap(({ parts }) => parts)
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.host.close()
  }
}
