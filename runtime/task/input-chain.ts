import type { ListState } from '../../core/spi/state.ts'
import type { PlanEdge, PlanNode } from '../plan/execution-plan.ts'
import { carriesEventTime, isBroadcast } from '../plan/topology.ts'
import type { Emit } from '../operators/operator.ts'
import type { LoadTracker } from '../tables/table-loading.ts'
import { Alarm } from '../time/clock.ts'
import { isSameProgress, NOT_STARTED, type LoadProgress, type Progress } from '../time/progress.ts'
import { SavedWatermarks, type SavedWatermark } from '../time/saved-watermarks.ts'
import { WatermarkMonitor } from '../time/watermark-monitor.ts'
import {
  getMaxTimestamp,
  METADATA_PER_RECORD,
  POSITION_OFFSET,
  recycleBatch,
  TIMESTAMP_OFFSET,
  WATERMARK_OFFSET,
} from '../exchange/batch.ts'
import { DeferredWorkScheduler } from './deferred-work-scheduler.ts'
import { DueTimers } from './due-timers.ts'
import { listPeerSubtasks } from '../exchange/exchange-writer.ts'
import type { CheckpointedQueue } from '../in-flight/in-flight-state.ts'
import { InputQueue, type InputBatch } from '../in-flight/input-queue.ts'
import { InputGate } from '../exchange/input-gate.ts'
import type { Channel, Envelope } from '../exchange/network.ts'
import { OperatorChain } from './operator-chain.ts'
import type { SubtaskServices } from './subtask-services.ts'
import { WATERMARK_STATE } from '../operators/definition.ts'

/** Once timers have used this much more time than pending records, the clock is not read until the records catch up. */
const MAX_TIMER_EXCESS_MS = 200
/** A unit of work takes further batches until it has this many records. Their credits are withheld meanwhile. */
const MAX_COALESCED_RECORDS = 2048

/**
 * An operator chain that reads from the channels of other chains. Only the head of such a chain can have keyed state
 * and timers.
 */
export class InputChain extends OperatorChain {
  /** The merged progress of all input channels. */
  inputProgress = NOT_STARTED
  readonly watermarkMonitor: WatermarkMonitor | undefined
  private readonly watermarkDelayMs: number
  private readonly feedsBroadcast: boolean
  private readonly gate: InputGate
  private readonly input = new InputQueue()
  private readonly handlerByEdge: Map<PlanEdge, Emit>
  private readonly timers: DueTimers | undefined
  private readonly deferred: DeferredWorkScheduler | undefined
  private readonly loadTracker: LoadTracker | undefined
  private readonly alarm: Alarm
  private readonly savedWatermarks: SavedWatermarks
  /** The watermark that the subtask's keys had reached. It applies once the restored input has been processed. */
  private readonly restoredWatermark: number
  /** The credits of batches that were processed under backpressure, which are returned once it ends. */
  private readonly withheldCredits: Channel[] = []
  private timerExcessMs = 0
  /** Both are kept only for an operator with `keepsTimersAtEnd`, whose watermark stays finite. */
  private hasInputEnded = false
  private maxTimestamp = -Infinity
  /** The index of the current record's origin in `Batch.origins`. */
  private originIndex = 0

  constructor(head: PlanNode, services: SubtaskServices) {
    super(head, services)
    const listChannels = (edge: PlanEdge): Channel[] =>
      listPeerSubtasks(edge, services.index, services.parallelism).map((sender) => ({
        edge: edge.index,
        sender,
        receiver: services.index,
      }))
    const watermarkEdges = head.inputs.filter(carriesEventTime)
    this.gate = new InputGate(
      head.inputs.flatMap(listChannels).length,
      watermarkEdges.flatMap(listChannels),
      (channel, batch) =>
        this.input.push({
          edge: head.inputs.find(({ index }) => index === channel.edge)!,
          channel,
          batch,
          nextIndex: 0,
        }),
    )
    this.loadTracker = services.tableLoading.createTracker(head, listChannels)
    this.feedsBroadcast = head.feedsBroadcast
    this.savedWatermarks = new SavedWatermarks(
      this.head.operatorStates.handles[WATERMARK_STATE] as ListState<SavedWatermark> | undefined,
      head.hasLocalWatermark ? head.keyPartitioning : undefined,
      services.index,
      services.parallelism,
    )
    this.handlerByEdge = new Map(
      head.inputs.map((edge) => [edge, this.savedWatermarks.wrapHandler(this.head.input(edge.port), this.cursor)]),
    )
    this.restoredWatermark = this.savedWatermarks.restored
    this.raiseWatermark(this.restoredWatermark)
    const { keyedState } = this.head
    this.timers = keyedState && new DueTimers(this.head, keyedState, services, this.flow)
    const work = this.head.code?.deferredWork
    this.deferred = work && new DeferredWorkScheduler(work, head, services, this.flow)
    if (work) keyedState?.prepareKeysForTimers((key) => work.isPending && work.runForKey(key))
    this.alarm = new Alarm(services.clock, this.wake)
    this.watermarkDelayMs = head.watermarkDelayMs ?? 0
    const hasPendingTimers = (): boolean => keyedState!.getNextDueTime('event') < Infinity
    this.watermarkMonitor = head.usesTimers
      ? new WatermarkMonitor(head.name, services.clock.monotonic, this.headContext.log, hasPendingTimers)
      : undefined
  }

  /** Whether its input has ended, and all that this made due has fired. */
  get hasEnded(): boolean {
    return this.progress.watermark === Infinity
  }

  get hasDeferredWork(): boolean {
    return this.deferred?.work.isPending === true
  }

  override get hasInFlightRecords(): boolean {
    return super.hasInFlightRecords || this.input.hasRecords
  }

  /** `edges` are those of one port and partitioning. */
  getInputQueue(edges: readonly PlanEdge[]): CheckpointedQueue {
    return {
      snapshot: () => ({ segments: this.input.snapshot(edges), watermark: this.cursor.lastFiniteWatermark }),
      restore: (segments, watermark = Infinity) => {
        this.input.restore(edges[0]!, segments)
        // Other subtasks may have been further ahead, having had no input to store.
        this.cursor.watermark = this.cursor.lastFiniteWatermark = Math.min(this.cursor.watermark, watermark)
      },
    }
  }

  override async open(): Promise<void> {
    await super.open()
    this.timers?.open()
  }

  override stop(): void {
    super.stop()
    this.alarm.clear()
    this.watermarkMonitor?.close()
    this.input.close()
  }

  receive(envelope: Envelope): void {
    this.gate.receive(envelope)
    this.wake()
  }

  protected hasBarrier(): boolean {
    return this.gate.isAligned
  }

  protected hasInput(): boolean {
    const hasRecords = this.isInputBlocked ? this.input.find(this.isBroadcastInput) !== undefined : !this.input.isEmpty
    return this.hasDueTimers() || hasRecords || this.deferred?.canRun === true
  }

  protected async processInput(): Promise<boolean> {
    const { timers } = this
    for (const channel of this.withheldCredits.splice(0)) this.services.send({ kind: 'credit', channel })
    const inputBatch = this.selectInputBatch()
    if (inputBatch === undefined) this.timerExcessMs = 0
    const hasDueTimers = this.hasDueTimers()
    if (this.deferred?.shouldRun(hasDueTimers || inputBatch !== undefined)) {
      await this.deferred.run()
      await this.flushWithProgress(true)
      return true
    }
    if (!hasDueTimers && inputBatch === undefined) {
      if (timers && this.services.isReleased(this.head.node)) this.alarm.scheduleBy(timers.nextClockTime)
      // The watermark of `assignTimestamps` also follows that of other subtasks, and a join's waits for its table.
      const advancesWithoutInput = this.head.node.assignedTime ?? this.head.code?.holdsWatermark !== undefined
      if (!advancesWithoutInput || isSameProgress(this.computeProgress(), this.headProgress)) return false
      return this.flushWithProgress(false).then(() => true)
    }
    const startedAt = performance.now()
    if (hasDueTimers) await timers!.fireAll()
    const firedAt = performance.now()
    const { recordCount, finishedChannels } = await this.processBatches(inputBatch)
    // The timers that the batches make due count as record time, or they would delay processing time under a backlog.
    this.timerExcessMs = Math.max(0, this.timerExcessMs + (firedAt - startedAt) - (performance.now() - firedAt))
    await this.flushWithProgress(hasDueTimers || recordCount > 0)
    for (const channel of finishedChannels) this.services.send({ kind: 'credit', channel })
    return true
  }

  protected override async processBroadcastInput(): Promise<boolean> {
    const inputBatch =
      (this.feedsBroadcast && !this.isInputBlocked ? this.input.peek() : undefined) ??
      this.input.find(this.isBroadcastInput)
    if (inputBatch === undefined) return false
    this.timers?.pauseUntilBarrier()
    if ((await this.processBatch(inputBatch)) && inputBatch.channel) this.withheldCredits.push(inputBatch.channel)
    await this.flushWithProgress(inputBatch.batch.values.length > 0)
    return true
  }

  protected override canStoreInput(): boolean {
    return this.input.isStorable
  }

  protected override async passBarrier(): Promise<void> {
    this.savedWatermarks.snapshot(this.cursor.lastFiniteWatermark)
    await super.passBarrier()
    this.timers?.onBarrierPassed()
    this.gate.unblock()
  }

  private get isInputBlocked(): boolean {
    const { inFlight } = this.services
    if (this.feedsBroadcast) return !inFlight.isStarted
    return inFlight.isBlocked(this.head.node, true, this.input.hasRestoredRecords) && this.input.canBlockRestoredRecords
  }

  /** The end of input must not pass the output of deferred work, which would then be late. */
  private get holdsFinalWatermark(): boolean {
    return this.hasDeferredWork && (this.hasInputEnded || this.cursor.watermark === Infinity)
  }

  private get isHeldByOperator(): boolean {
    return this.head.code?.holdsWatermark?.() === true
  }

  private readonly isBroadcastInput = ({ edge }: InputBatch): boolean => this.feedsBroadcast || isBroadcast(edge)

  private hasDueTimers(): boolean {
    const { timers } = this
    if (timers === undefined) return false
    if (this.services.isReleased(this.head.node) && this.timerExcessMs <= MAX_TIMER_EXCESS_MS) timers.readClock()
    return timers.canFire
  }

  private selectInputBatch(): InputBatch | undefined {
    const { input, services } = this
    // The checkpoint that frees memory stores the waiting input, unless its barrier needs that processed.
    if (services.isStateFull() && !services.pendingBarrier?.drains && !services.pendingBarrier?.isOverdue)
      return undefined
    if (!this.isInputBlocked) return input.peek()
    const inputBatch = input.find(() => true)
    // A source that feeds both inputs must keep getting credit until it has read all of the broadcast input.
    if (inputBatch && !this.isBroadcastInput(inputBatch)) input.appendToRestored(inputBatch)
    return inputBatch
  }

  /**
   * Processes `first`, and the waiting batches after it while they are small. Each flush sends a batch on every channel,
   * so with one flush for each batch, every exchange of a job would multiply their number by the parallelism.
   */
  private async processBatches(
    first: InputBatch | undefined,
  ): Promise<{ recordCount: number; finishedChannels: Channel[] }> {
    const finishedChannels: Channel[] = []
    let recordCount = 0
    for (let inputBatch = first; inputBatch !== undefined; inputBatch = this.selectInputBatch()) {
      recordCount += inputBatch.batch.values.length
      if (this.flow.isSuspended || !(await this.processBatch(inputBatch))) break
      if (inputBatch.channel) finishedChannels.push(inputBatch.channel)
      await this.timers?.fireAll()
      if (recordCount >= MAX_COALESCED_RECORDS || this.hasDeferredWork || super.hasInFlightRecords) break
    }
    return { recordCount, finishedChannels }
  }

  /** Processes records until the chain is suspended or needs other keys. Returns whether the batch is finished. */
  private async processBatch(inputBatch: InputBatch): Promise<boolean> {
    const { channel, batch } = inputBatch
    if (inputBatch.nextIndex < batch.values.length) await this.processBatchRecords(inputBatch)
    if (inputBatch.nextIndex < batch.values.length) return false
    this.input.remove(inputBatch)
    if (this.head.code?.keepsTimersAtEnd) this.maxTimestamp = Math.max(this.maxTimestamp, getMaxTimestamp(batch))
    recycleBatch(batch)
    if (channel) this.inputProgress = this.gate.advance(channel, batch.progress)
    if (channel) {
      const hasStreamEnded = this.inputProgress.watermark === Infinity && !this.isHeldByOperator
      this.loadTracker?.advance(channel, batch.progress, hasStreamEnded)
    }
    if (!this.input.hasRestoredRecords) {
      this.raiseWatermark(this.restoredWatermark)
      this.raiseWatermark(this.inputProgress.watermark)
    }
    return true
  }

  private async processBatchRecords(inputBatch: InputBatch): Promise<void> {
    const { flow } = this
    const { keyedState } = this.head
    const { channel, batch } = inputBatch
    const watermarkLimit = channel ? this.gate.getWatermarkLimit(channel) : -Infinity
    this.raiseWatermark(Math.min(inputBatch.restoredWatermark ?? -Infinity, this.restoredWatermark))
    const fetching = keyedState?.prefetch(batch.keys, inputBatch.nextIndex)
    if (fetching) {
      this.services.fetchCount++
      await fetching
      await flow.renewTimeSlice()
    }
    this.originIndex = batch.origins.findLastIndex(({ start }) => start <= inputBatch.nextIndex)
    while (
      !flow.isSuspended &&
      inputBatch.nextIndex < Math.min(batch.values.length, keyedState?.prefetchEnd ?? Infinity)
    ) {
      this.services.signal.throwIfAborted()
      inputBatch.nextIndex = this.processUntilTimer(inputBatch, watermarkLimit)
      // Awaits only if there is I/O, so that a timer per record does not cost a promise per record.
      const firing = flow.isSuspended ? undefined : this.timers?.fire('event')
      if (firing) await firing
    }
    keyedState?.release()
  }

  /** Returns the index of the first record not processed. */
  private processUntilTimer({ edge, batch, nextIndex }: InputBatch, watermarkLimit: number): number {
    const { values, keys, recordMetadata, origins } = batch
    const { cursor, flow } = this
    const { keyedState } = this.head
    const handle = this.handlerByEdge.get(edge)!
    const timers = this.head.node.usesTimers ? this.timers : undefined
    const holdsWatermark = timers?.holdsWatermark === true || this.isHeldByOperator
    const firesByKey = timers?.isPaused === true && keys.length > 0
    const mayHoldFinalWatermark = this.deferred !== undefined
    const work = keys.length > 0 && this.deferred?.work.isPending ? this.deferred.work : undefined
    let index = nextIndex
    for (; index < values.length && !flow.isSuspended; index++) {
      if (keyedState !== undefined && index >= keyedState.prefetchEnd) break
      const offset = index * METADATA_PER_RECORD
      if (recordMetadata[offset + WATERMARK_OFFSET]! > cursor.watermark)
        this.raiseWatermark(Math.min(recordMetadata[offset + WATERMARK_OFFSET]!, watermarkLimit))
      if (!holdsWatermark) {
        if (timers?.isEventTimerDue) break
        if (!mayHoldFinalWatermark || !this.holdsFinalWatermark)
          cursor.outputWatermark = cursor.watermark - this.watermarkDelayMs
      }
      const key = keys.length === 0 ? undefined : keys[index]
      keyedState?.select(key, index)
      if (work !== undefined && (work.runForKey(key!) || (!holdsWatermark && timers?.isEventTimerDue))) break
      if (firesByKey && timers.fireOfKey()) break
      if (this.originIndex + 1 < origins.length && origins[this.originIndex + 1]!.start === index) this.originIndex++
      cursor.active = true
      cursor.key = key
      cursor.origin = origins[this.originIndex]!.origin
      cursor.timestamp = recordMetadata[offset + TIMESTAMP_OFFSET]!
      cursor.position = recordMetadata[offset + POSITION_OFFSET]!
      handle(values[index])
      flow.countRecord()
    }
    cursor.active = false
    cursor.key = undefined
    keyedState?.select(undefined)
    return index
  }

  private raiseWatermark(watermark: number): void {
    if (watermark >= Number.MAX_VALUE && this.head.code?.keepsTimersAtEnd) {
      if (watermark < Infinity) return
      this.hasInputEnded = true
      // An upstream window can emit a later timestamp than any that the sources have read.
      watermark = Math.max(this.inputProgress.endTimestamp ?? -Infinity, this.maxTimestamp)
    }
    if (!(watermark > this.cursor.watermark)) return
    this.cursor.watermark = watermark
    if (watermark < Number.MAX_VALUE) this.cursor.lastFiniteWatermark = watermark
  }

  /** The report that a table has loaded follows all changes that its backlog causes. */
  private getLoadProgress({ output }: LoadTracker): LoadProgress | undefined {
    const isPending = this.input.hasRestoredRecords || this.hasDeferredWork || this.head.code?.hasPendingChanges
    // Timers and deferred work wait for the bootstrap, which must not wait for them.
    return isPending && !this.feedsBroadcast ? this.progress.loads : output
  }

  /** Flushes, and sends the output watermark to the downstream chains. */
  private flushWithProgress(hasChangedState: boolean): Promise<void> {
    // The monitor of a stopped chain must not set its alarm again, which would keep the process alive.
    this.services.signal.throwIfAborted()
    this.headProgress = this.computeProgress()
    this.watermarkMonitor?.update(this.inputProgress)
    return this.flush(hasChangedState)
  }

  private computeProgress(): Progress {
    const { cursor, inputProgress } = this
    const hasUnfiredTimers =
      this.timers?.hasUnfiredResults === true || this.holdsFinalWatermark || this.isHeldByOperator
    if (!hasUnfiredTimers) cursor.outputWatermark = cursor.watermark - this.watermarkDelayMs
    const hasNoWatermark = Number.isNaN(inputProgress.watermark) && !hasUnfiredTimers
    const watermark = this.hasInputEnded && !hasUnfiredTimers ? Infinity : cursor.outputWatermark
    let progress: Progress = { ...inputProgress, watermark: hasNoWatermark ? NaN : watermark }
    if (this.loadTracker) progress = { ...progress, loads: this.getLoadProgress(this.loadTracker) }
    const { code, node } = this.head
    if (code?.deriveProgress === undefined) return progress
    // Until input arrives, other subtasks may not be open yet to receive the progress.
    if (inputProgress === NOT_STARTED) return NOT_STARTED
    return code.deriveProgress(progress, this.input.hasRecords ? undefined : this.services.getDownstreamProgress(node))
  }
}
