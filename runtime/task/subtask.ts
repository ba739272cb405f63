import { threadId } from 'node:worker_threads'
import type { SubtaskSnapshot } from '../../state/snapshot.ts'
import { getErrorMessage } from '../../core/util/errors.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import type { ExecutionPlan, PlanNode } from '../plan/execution-plan.ts'
import { listTimedDownstreamNodes } from '../plan/topology.ts'
import { DeadLetterRouter } from '../failures/dead-letter-router.ts'
import { RollbackMode } from '../failures/rollback-mode.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { OperatorContext, ChainBindings } from '../operators/operator.ts'
import { TableLoading } from '../tables/table-loading.ts'
import type { Clock } from '../time/clock.ts'
import { mergeProgress, type Progress } from '../time/progress.ts'
import { InFlightState, type CheckpointedQueue } from '../in-flight/in-flight-state.ts'
import type { QueueDescriptor } from '../in-flight/queue-ids.ts'
import { getChainMetrics } from '../metrics/subtask-metrics.ts'
import { InputChain } from './input-chain.ts'
import type { Envelope } from '../exchange/network.ts'
import { inspectOperator, type InspectionRequest, type InspectionResult } from './inspection.ts'
import {
  CheckpointNeed,
  isSameStatus,
  type Barrier,
  type MetricsRequest,
  type ReadMode,
  type SubtaskMetrics,
  type SubtaskStatus,
} from './protocol.ts'
import { RecentOutput } from './recent-output.ts'
import { SourceChain } from './source-chain.ts'
import type { OperatorChain } from './operator-chain.ts'
import { OperatorInstance } from './operator-instance.ts'
import type { PendingBarrier, SubtaskServices } from './subtask-services.ts'
import type { StateSetup, SubtaskState } from './subtask-state.ts'
import { TransactionOutbox } from './transaction-outbox.ts'
import { Wakeup } from '../../core/util/wakeup.ts'

/** How long a barrier waits for the records before it, before the checkpoint stores them instead. */
const BARRIER_WAIT_MS = 500
/** Longer at a graceful stop, since stored records restrict how the job can change before its next start. */
const LAST_BARRIER_WAIT_MS = 2000
/**
 * Added for each MiB that the last checkpoint stored, so that storing a backlog repeatedly leaves time to process it.
 */
const BARRIER_WAIT_MS_PER_MIB = 100

export interface SubtaskSetup extends StateSetup {
  readonly jobName: string
  readonly plan: ExecutionPlan
  readonly settings: ConnectorSettings
  readonly send: (envelope: Envelope) => void
  /** Stops the job, and aborts the signal at once. */
  readonly fail: (error: unknown) => void
}

/** One parallel instance of the whole execution plan. */
export class Subtask implements SubtaskServices {
  readonly index: number
  readonly parallelism: number
  readonly clock: Clock
  readonly signal: AbortSignal
  readonly send: (envelope: Envelope) => void
  readonly transaction: TransactionOutbox
  readonly fail: (error: unknown) => void
  readonly deadLetters: DeadLetterRouter | undefined
  readonly inFlight: InFlightState
  readonly tableLoading: TableLoading
  pendingBarrier: PendingBarrier | undefined
  fetchCount = 0
  private readonly inputs = new Map<PlanNode, InputChain>()
  private readonly downstreamTimerChains = new Map<PlanNode, InputChain[]>()
  private readonly sources: SourceChain[]
  /** The subtask has finished when these have. */
  private awaitedSources: SourceChain[]
  /** The job must not finish before these chains have fired the timers that the end of input makes due. */
  private readonly boundedChains: InputChain[]
  private readonly chains: OperatorChain[]
  private readonly operators: OperatorInstance[]
  /** The resume callback of each chain that is blocked at the barrier. */
  private readonly blockedChains: (() => void)[] = []
  private readonly chainBlocked = new Wakeup()
  private need: CheckpointNeed = CheckpointNeed.none
  private readMode: ReadMode | undefined
  /** Set once the chains are blocked permanently. */
  private lastBarrier: { readonly drains: boolean } | undefined
  private lastStatus: SubtaskStatus | undefined
  private readonly createdAt = performance.now()

  constructor(
    private readonly setup: SubtaskSetup,
    private readonly state: SubtaskState,
  ) {
    const { plan, deployment, coordinator } = setup
    this.index = setup.assignment.subtask
    this.parallelism = deployment.parallelism
    this.clock = setup.clock
    this.signal = setup.signal
    this.send = setup.send
    this.fail = setup.fail
    this.tableLoading = new TableLoading(plan.tableLoading)
    this.inFlight = new InFlightState(
      plan,
      this.tableLoading,
      this.index,
      deployment.hasRedistributedRecords === true,
      (descriptor) => this.getQueue(descriptor),
    )
    this.transaction = new TransactionOutbox(
      deployment.checkpointId + 1,
      (checkpointId, chunk) => {
        this.raiseCheckpointNeed(CheckpointNeed.whenCaughtUp)
        return coordinator.write(checkpointId, chunk)
      },
      setup.fail,
    )
    this.deadLetters =
      plan.deadLetterPolicy &&
      new DeadLetterRouter(
        (reports) => coordinator.reportFailures(this.transaction.checkpointId, reports),
        new RollbackMode(deployment.strictModeMs ?? 0),
      )
    for (const node of plan.nodes) {
      if (node.kind !== 'source' && !node.isChained) this.inputs.set(node, new InputChain(node, this))
    }
    this.sources = plan.sources.map((node) => new SourceChain(node, this, () => this.getDownstreamProgress(node)))
    this.awaitedSources = this.sources.filter((_, index) => plan.sources[index]!.isDataSource)
    this.boundedChains = [...this.inputs].flatMap(([node, chain]) => (node.isBounded ? chain : []))
    this.chains = [...this.sources, ...this.inputs.values()]
    this.operators = this.chains.flatMap((chain) => chain.operators)
  }

  get maxBatchRecords(): number {
    return this.state.keyed.maxBatchRecords
  }

  async open(): Promise<void> {
    this.inFlight.restore(this.setup.assignment.parts)
    await this.state.restore()
    // All must settle first, or one that opened late would never be closed.
    await Promise.all(this.chains.map((chain) => chain.open().catch(this.setup.fail)))
    this.signal.throwIfAborted()
    for (const chain of this.chains) chain.run().catch(this.setup.fail)
  }

  isReleased(node: PlanNode): boolean {
    if (this.readMode !== 'all' || this.inFlight.isRedistributing) return false
    return !this.tableLoading.isWaiting(node) && !this.tableLoading.isJoinWaiting(node)
  }

  startReading(sources: ReadMode, pendingTables: readonly string[]): void {
    const { inFlight, tableLoading } = this
    tableLoading.pendingTables = pendingTables
    this.readMode = sources
    inFlight.isStarted = true
    inFlight.hasReadBroadcasts = sources !== 'broadcast'
    const repartitionSources = this.sources.filter((_, index) => this.setup.plan.sources[index]!.isReadWhenDraining)
    if (sources === 'repartition') this.awaitedSources = repartitionSources
    for (const [index, source] of this.sources.entries()) {
      const node = this.setup.plan.sources[index]!
      if (
        (source.feedsBroadcast && !tableLoading.isWaiting(node)) ||
        this.isReleased(node) ||
        (sources === 'repartition' && repartitionSources.includes(source))
      )
        source.startReading()
    }
    this.wakeChains()
    this.onWorkDone(false)
  }

  receive(envelope: Envelope): void {
    const { edge } = envelope.channel
    if (envelope.kind !== 'credit') return this.inputs.get(this.setup.plan.edges[edge]!.to)!.receive(envelope)
    const chain = this.chains.find(({ writers }) => writers.has(edge))!
    chain.writers.get(edge)!.addCredit(envelope.channel)
    chain.wake()
  }

  async triggerBarrier({ checkpointId, last = false, drains = false }: Barrier): Promise<SubtaskSnapshot | undefined> {
    await this.alignChains({ drains, isLast: last, isOverdue: false })
    const snapshot = checkpointId === undefined ? undefined : await this.snapshot(checkpointId)
    if (last) this.lastBarrier = { drains }
    else for (const resume of this.blockedChains.splice(0)) resume()
    return snapshot
  }

  async notifyCheckpointCommitted(checkpointId: number, storedRank: number): Promise<void> {
    const notified = this.operators.map((instance) => instance.call((code) => code.checkpointCommitted?.(checkpointId)))
    await Promise.all([
      this.state.apply(checkpointId),
      this.deadLetters?.checkpointCommitted(checkpointId),
      ...notified,
    ])
    if (this.lastBarrier) {
      const { drains } = this.lastBarrier
      await Promise.all(
        this.operators.map((instance) => instance.call((code) => code.sinkWriter?.finishDelivery?.(drains))),
      )
    }
    if (this.inFlight.isRedistributing) {
      this.inFlight.release(storedRank)
      if (this.readMode) this.startReading(this.readMode, this.tableLoading.pendingTables)
    }
    for (const instance of this.operators) instance.recentOutput?.renewQuota()
    this.onWorkDone(false)
    // Timers and records may be waiting for the memory that this has freed.
    this.wakeChains()
  }

  async getMetrics(request: MetricsRequest): Promise<SubtaskMetrics> {
    if (request.measuresLag) await Promise.all(this.sources.map(async ({ lagProbe }) => lagProbe?.refresh()))
    return {
      subtask: this.index,
      threadId,
      createdAt: this.createdAt,
      monotonicTime: performance.now(),
      operators: this.chains.flatMap((chain) => getChainMetrics(chain, request)),
      ...this.state.keyed.stats(),
    }
  }

  async inspect(request: InspectionRequest): Promise<InspectionResult[]> {
    return (await Promise.all(this.operators.map((instance) => inspectOperator(instance, request, this.index)))).flat()
  }

  /** Call after the signal has aborted. */
  async close(): Promise<void> {
    for (const chain of this.chains) chain.stop()
    const warn = (error: unknown): void => this.setup.log.warn({}, `While closing: ${getErrorMessage(error)}`)
    await Promise.all(this.operators.map((instance) => instance.close().catch(warn)))
    await this.deadLetters?.close().catch(warn)
  }

  createOperatorInstance(node: PlanNode, cursor: Cursor): OperatorInstance {
    const instance = new OperatorInstance(node, cursor, ...this.state.declare(node), this.deadLetters)
    if (node.kind === 'sink' && this.setup.deployment.keepsRecentOutput) instance.recentOutput = new RecentOutput()
    return instance
  }

  createContext(instance: OperatorInstance, bindings: ChainBindings): OperatorContext {
    const { jobName, settings, log, deployment } = this.setup
    const { node, cursor, operatorStates, keyedState } = instance
    return {
      jobName,
      operatorId: node.name,
      subtaskIndex: this.index,
      parallelism: this.parallelism,
      state: operatorStates.handles as OperatorContext['state'],
      isRestored: deployment.restoredOperators.includes(node.name),
      settings,
      log,
      signal: this.signal,
      transaction: this.transaction,
      counter: instance.metrics.counter,
      gauge: instance.metrics.gauge,
      registerStatistics: instance.metrics.registerStatistics,
      reportDeadLetter: instance.metrics.reportDeadLetter,
      requestCheckpoint: (options) =>
        this.raiseCheckpointNeed(options?.isUrgent ? CheckpointNeed.now : CheckpointNeed.whenCaughtUp),
      fail: (error) => this.setup.fail(instance.wrapError(error)),
      cursor,
      clock: this.clock,
      partitionings: this.setup.plan.partitionings,
      ...bindings,
      operatorStates,
      keyedState,
    }
  }

  getDownstreamProgress(node: PlanNode): Progress {
    const chains = this.downstreamTimerChains.getOrInsertComputed(node, () =>
      listTimedDownstreamNodes(node).flatMap((to) => (to.usesTimers ? this.inputs.get(to)! : [])),
    )
    return mergeProgress(chains.map((chain) => chain.inputProgress))
  }

  blockAtBarrier(): Promise<void> {
    this.chainBlocked.notify()
    return new Promise((resume) => this.blockedChains.push(resume))
  }

  requestBarrier(): void {
    this.raiseCheckpointNeed(CheckpointNeed.now)
  }

  isStateFull(): boolean {
    return this.state.keyed.isFull
  }

  onWorkDone(hasChangedState: boolean): void {
    if (this.state.keyed.needsCheckpoint || this.isStateFull()) this.raiseCheckpointNeed(CheckpointNeed.now)
    else if (this.inFlight.isRedistributing) this.raiseCheckpointNeed(this.getRedistributionNeed(hasChangedState))
    else this.raiseCheckpointNeed(hasChangedState ? CheckpointNeed.atInterval : CheckpointNeed.none)
    // A source may be waiting for memory, or for the watermarks of others.
    for (const source of this.sources) source.wake()
    for (const [node, chain] of this.inputs) if (node.assignedTime) chain.wake()
  }

  /** Only a checkpoint releases more records after a rescale, so one is due when the released ones are processed. */
  private getRedistributionNeed(hasProcessedRecords: boolean): CheckpointNeed {
    const isDue =
      hasProcessedRecords && this.inFlight.hasReadBroadcasts && this.chains.every((chain) => chain.isDrained)
    return isDue ? CheckpointNeed.now : CheckpointNeed.atInterval
  }

  private wakeChains(): void {
    for (const chain of this.chains) chain.wake()
  }

  /** Resolves when the barrier has passed all chains. */
  private async alignChains(barrier: PendingBarrier): Promise<void> {
    const { drains, isLast } = (this.pendingBarrier = barrier)
    const waitMs =
      (isLast ? LAST_BARRIER_WAIT_MS : BARRIER_WAIT_MS) +
      (this.inFlight.storedBytes / 2 ** 20) * BARRIER_WAIT_MS_PER_MIB
    const markOverdue = (): void => {
      barrier.isOverdue = true
      this.wakeChains()
    }
    const timer = drains ? undefined : setTimeout(markOverdue, waitMs).unref()
    this.wakeChains()
    while (this.blockedChains.length < this.chains.length) await this.chainBlocked.wait()
    clearTimeout(timer)
    this.pendingBarrier = undefined
  }

  private getQueue({ node, edges }: QueueDescriptor): CheckpointedQueue {
    if (edges) return this.inputs.get(node)!.getInputQueue(edges)
    // A dry run replaces operators with ones that have no queue.
    const queue = this.operators.find((instance) => instance.node === node)!.queue
    return {
      snapshot: () => ({ segments: queue?.snapshot() ?? [] }),
      restore: (segments) => queue!.records.restore(segments),
    }
  }

  private async snapshot(checkpointId: number): Promise<SubtaskSnapshot> {
    await Promise.all(this.operators.map((instance) => instance.call((code) => code.snapshotState?.(checkpointId))))
    await this.deadLetters?.snapshotState(checkpointId)
    this.signal.throwIfAborted()
    this.transaction.checkpointId = checkpointId + 1
    this.need = CheckpointNeed.none
    const inFlightParts = this.inFlight.snapshot()
    this.reportStatus()
    const snapshot = this.state.snapshot(checkpointId)
    return { ...snapshot, parts: [...snapshot.parts, ...inFlightParts] }
  }

  private raiseCheckpointNeed(need: CheckpointNeed): void {
    if (need > this.need) this.need = need
    this.reportStatus()
  }

  private get isFinished(): boolean {
    if (this.inFlight.isRedistributing || !this.awaitedSources.every((source) => source.isFinished)) return false
    if (this.operators.some(({ code }) => code?.sinkWriter?.hasBacklog)) return false
    if (this.chains.some((chain) => chain.hasInFlightRecords)) return false
    // A subtask that only drains its records leaves timers and deferred work in its checkpoint.
    if (this.readMode === 'repartition') return true
    return (
      this.boundedChains.every((chain) => chain.hasEnded) &&
      !this.inputs.values().some((chain) => chain.hasDeferredWork)
    )
  }

  private reportStatus(): void {
    const status: SubtaskStatus = {
      need: this.need,
      isBehind: this.sources.some((source) => source.isBehind),
      isBootstrapped: this.sources.every((source) => !source.feedsBroadcast || source.hasReadBacklog),
      loadedTables: this.tableLoading.loadedTables,
      isFinished: this.isFinished,
      storedRank: this.inFlight.storedRank,
    }
    if (this.lastStatus && isSameStatus(status, this.lastStatus)) return
    this.lastStatus = status
    this.setup.coordinator.reportStatus(this.index, status)
  }
}
