import type { PartitionAssignment, PollResult, Source, SourceReader } from '../../core/spi/source.ts'
import { getPartitionOwner } from '../../state/partition-groups.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import { listDownstreamEdges } from '../plan/topology.ts'
import { isSameProgress, type Progress } from '../time/progress.ts'
import { waitForTimeSlice } from './flow/time-slice.ts'
import { PollSizer } from './flow/poll-sizer.ts'
import { SourceEventTime } from '../time/source-event-time.ts'
import type { Partition } from '../time/source-partition.ts'
import { LagProbe } from '../metrics/lag-probe.ts'
import { OperatorChain } from './operator-chain.ts'
import type { PendingBarrier, SubtaskServices } from './subtask-services.ts'

/** Longer than a time slice, since what a poll emits after this is encoded and buffered. */
const MAX_POLL_MS = 60

/** An operator chain whose head is a source. Barriers enter the job here, between two polls. */
export class SourceChain extends OperatorChain {
  readonly feedsBroadcast: boolean
  /** Whether all that the source held at the start has been read. */
  hasReadBacklog = false
  isFinished = false
  /** Set once a reader that has `measureLag` is open. */
  lagProbe: LagProbe | undefined
  private reader: SourceReader | undefined
  private readonly eventTime: SourceEventTime
  private isReading = false
  private mayHaveRecords = true
  /** The last barrier for which the reader was polled. */
  private polledBarrier: PendingBarrier | undefined
  private readonly pollSizer: PollSizer

  constructor(node: PlanNode, services: SubtaskServices, getDownstreamProgress: () => Progress) {
    super(node, services)
    this.feedsBroadcast = node.feedsBroadcast
    const edges = listDownstreamEdges(node)
    this.pollSizer = new PollSizer(
      Math.max(0, ...edges.map(({ to }) => to.concurrency ?? 0)),
      services.parallelism > 1 && edges.some(({ isLocal }) => !isLocal),
      services,
    )
    this.eventTime = new SourceEventTime(
      this.head,
      this.headContext,
      node.generatesWatermarks,
      // Alignment with a stream that waits for this table would pause its load forever.
      () => (this.isLoading ? { ...getDownstreamProgress(), backlog: Infinity } : getDownstreamProgress()),
      () => this.wakeReader(),
    )
  }

  get partitions(): Partition[] {
    return this.eventTime.partitions
  }

  /** Whether there is more to read right now. */
  get isBehind(): boolean {
    if (!this.isReadable || this.services.tableLoading.isWaiting(this.head.node)) return false
    return this.partitions.some((partition) => !partition.caughtUp && !partition.paused)
  }

  override async open(): Promise<void> {
    await super.open()
    const isSecondaryReader = this.feedsBroadcast && this.services.index !== 0
    if (isSecondaryReader && this.head.node.isFirstSubtaskOnly) return
    try {
      this.head.code = this.reader = await (this.head.node.connector as Source<unknown>).open({
        ...this.headContext,
        ...(this.feedsBroadcast && { subtaskIndex: 0, parallelism: 1 }),
        // The first subtask writes the dead letters for all.
        ...(isSecondaryReader && { transaction: { send: () => {} } }),
        feedsBroadcast: this.feedsBroadcast,
        isTableSource: this.head.node.isTableSource === true,
        partitionAssignment: this.createPartitionAssignment(),
        addPartition: (name, unit = 'offset') => this.eventTime.addPartition(name, unit),
        wake: () => this.wakeReader(),
      })
      this.eventTime.attach(this.reader)
      if (this.reader.measureLag) this.lagProbe = new LagProbe(this.reader.measureLag.bind(this.reader))
    } catch (error) {
      throw this.head.wrapError(error)
    }
  }

  override stop(): void {
    super.stop()
    this.eventTime.close()
  }

  startReading(): void {
    // Lets the watermark rise within the first poll, as it does within later ones.
    if (!this.isReading) this.updateProgress()
    this.isReading = true
    this.wake()
  }

  protected hasBarrier(): boolean {
    return true
  }

  /** A draining barrier follows all records that the reader had buffered when it arrived. */
  protected hasInput(): boolean {
    const barrier = this.services.pendingBarrier
    return barrier?.drains === true && barrier !== this.polledBarrier
  }

  protected async processInput(): Promise<boolean> {
    const { services } = this
    if (services.pendingBarrier && !this.hasInput()) return false
    if (this.mayPoll) await waitForTimeSlice()
    services.signal.throwIfAborted()
    const isForBarrier = this.hasInput()
    this.polledBarrier = services.pendingBarrier
    const recordsBefore = this.head.records
    const shouldPoll = this.mayPoll
    if (shouldPoll) this.poll()
    // Until reading starts, other subtasks may not be open yet to receive the progress.
    const hasProgressed = this.isReading && this.updateProgress()
    if (shouldPoll || hasProgressed) await this.flush(this.head.records > recordsBefore)
    return shouldPoll || hasProgressed || isForBarrier
  }

  protected override passBarrier(): Promise<void> {
    this.eventTime.snapshot()
    return super.passBarrier()
  }

  private get isLoading(): boolean {
    return !this.hasReadBacklog && this.services.tableLoading.isAwaited(this.head.node)
  }

  private get mayPoll(): boolean {
    const { inFlight } = this.services
    const isPaused = this.services.isStateFull() || (inFlight.hasReadBroadcasts && inFlight.isRedistributing)
    return this.isReading && !isPaused && this.mayHaveRecords && this.isReadable
  }

  private get isReadable(): boolean {
    return !this.isFinished || this.head.node.isReadAfterEnd === true
  }

  private createPartitionAssignment(): PartitionAssignment | undefined {
    const partitionCount = this.head.node.keyPartitioning?.partitionCount
    if (partitionCount === undefined) return undefined
    return { partitionCount, getOwner: (index) => getPartitionOwner(index, partitionCount, this.services.parallelism) }
  }

  private wakeReader(): void {
    this.mayHaveRecords = true
    this.wake()
  }

  private poll(): void {
    const { cursor, reader } = this
    this.eventTime.beforePoll()
    this.mayHaveRecords = false
    const recordsBefore = this.head.records
    this.flow.resume(MAX_POLL_MS)
    this.profiler.startUnit()
    let result: PollResult
    try {
      cursor.active = true
      result = reader?.poll(this.pollSizer.startPoll()) ?? 'finished'
    } catch (error) {
      // The reader's own errors name their position; the cursor may still be on the record before.
      cursor.active = false
      throw this.head.wrapError(error)
    }
    cursor.active = false
    const bufferedCount = this.head.queue!.records.length
    this.pollSizer.endPoll(
      result === 'more',
      bufferedCount > 0 ? this.head.records - recordsBefore - bufferedCount : undefined,
    )
    this.mayHaveRecords ||= result === 'more'
    this.isFinished = result === 'finished'
    this.hasReadBacklog ||=
      this.isFinished || (reader?.hasReadBacklog?.() ?? (result !== 'more' || !this.head.node.isTableSource))
  }

  /** Returns whether the progress has changed, or a paused partition has resumed. */
  private updateProgress(): boolean {
    const previousProgress = this.headProgress
    const hasResumed = this.eventTime.update(this.isFinished)
    this.mayHaveRecords ||= hasResumed
    this.headProgress = this.services.tableLoading.addSourceReport(
      this.head.node,
      this.eventTime.progress,
      this.hasReadBacklog,
    )
    return hasResumed || !isSameProgress(previousProgress, this.headProgress)
  }
}
