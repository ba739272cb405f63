import type { PlanEdge, PlanNode } from '../plan/execution-plan.ts'
import { needsRecordPositions } from '../plan/topology.ts'
import type { RecordBundle } from '../operators/bundle.ts'
import { Cursor } from '../operators/cursor.ts'
import type { Emit, OperatorContext } from '../operators/operator.ts'
import { NOT_STARTED, type Progress } from '../time/progress.ts'
import { emitsMarks, filterMarks } from '../time/provisional/marks.ts'
import { ExchangeWriter } from '../exchange/exchange-writer.ts'
import { ChainProfiler } from '../metrics/chain-profiler.ts'
import { FlowControl } from './flow/flow-control.ts'
import type { OperatorQueue } from '../in-flight/operator-queue.ts'
import { OutputQueue } from '../in-flight/output-queue.ts'
import { hasNoQueue, hasOwnQueue } from '../in-flight/queue-ids.ts'
import type { OperatorInstance } from './operator-instance.ts'
import type { PendingBarrier, SubtaskServices } from './subtask-services.ts'
import { Wakeup } from '../../core/util/wakeup.ts'

interface QueueEntry {
  readonly instance: OperatorInstance
  readonly queue: OperatorQueue
  /** Such records are never stored: all subtasks must have the same broadcast state in a checkpoint. */
  readonly feedsBroadcast: boolean
}

/**
 * An operator chain: a head operator, which is a source or reads from channels, the operators that it calls directly,
 * and the loop that drives them.
 *
 * Each unit of work ends when `flow` suspends it, and is followed by a flush. Records that it left in the operators'
 * queues are processed next, those furthest downstream first, and only then new input. A barrier waits for all of them
 * until it is overdue, or until only asynchronous calls remain. Then it overtakes them, as in an unaligned checkpoint,
 * and the checkpoint stores them.
 */
export abstract class OperatorChain {
  /** In topological order, the head first. */
  readonly operators: OperatorInstance[] = []
  /** By edge. */
  readonly writers = new Map<number, ExchangeWriter>()
  /** The progress last sent to the downstream chains. */
  progress: Progress = NOT_STARTED
  readonly profiler = new ChainProfiler()
  /** What `progress` would be with no records in the operators' queues. */
  protected headProgress: Progress = NOT_STARTED
  protected readonly flow = new FlowControl()
  protected readonly cursor: Cursor
  protected readonly head: OperatorInstance
  protected readonly headContext: OperatorContext
  /** In reverse topological order. */
  private readonly queues: QueueEntry[] = []
  /** In topological order. */
  private readonly bundles: { readonly instance: OperatorInstance; readonly bundle: RecordBundle }[] = []
  private readonly wakeup = new Wakeup()
  readonly wake = this.wakeup.notify

  constructor(
    head: PlanNode,
    protected readonly services: SubtaskServices,
  ) {
    // The job fails where the error arises, so no `catch` in an operator further upstream can prevent it.
    this.cursor = new Cursor((error) => {
      this.flow.isSuspended = true
      services.fail(error)
    })
    ;[this.head, this.headContext] = this.instantiate(head)
  }

  get hasInFlightRecords(): boolean {
    return this.queues.some(({ queue }) => !queue.isEmpty) || this.hasBundledRecords
  }

  /** Whether all records that may be processed now have been. */
  get isDrained(): boolean {
    if (this.hasBundledRecords) return false
    return this.queues.every((entry) => entry.queue.isEmpty || this.isBlocked(entry)) && !this.hasInput()
  }

  async open(): Promise<void> {
    for (const instance of this.operators.toReversed()) await instance.call((code) => code.open?.())
  }

  /** Ends when the subtask stops. */
  async run(): Promise<void> {
    for (;;) {
      await this.flow.renewTimeSlice()
      if (this.services.signal.aborted) return
      if (await this.runUnitOfWork()) continue
      this.startWait()
      await this.wakeup.wait()
    }
  }

  stop(): void {
    this.wake()
  }

  /** Whether the barrier has reached this chain on all its inputs. */
  protected abstract hasBarrier(): boolean

  /** Whether input from before the barrier remains that may be processed now. */
  protected abstract hasInput(): boolean

  /** Does one unit of work on the input and flushes, or returns false if there is none. */
  protected abstract processInput(): Promise<boolean>

  /** As `processInput`, for input that an overdue barrier cannot overtake. It ignores backpressure. */
  protected processBroadcastInput?(): Promise<boolean>

  /** Whether a checkpoint can store the rest of the input. Default: true. */
  protected canStoreInput?(): boolean

  /** Sends the output of the last unit of work downstream, and waits for the sinks to flush. */
  protected async flush(hasChangedState: boolean): Promise<void> {
    const { services, profiler } = this
    services.signal.throwIfAborted()
    profiler.endUnit()
    const startedAt = performance.now()
    this.progress = this.getOutputProgress()
    services.onWorkDone(hasChangedState)
    for (const instance of this.operators) {
      if (!instance.code?.flush) continue
      profiler.startWait(instance.node)
      await instance.call((code) => code.flush!())
    }
    profiler.endWait()
    if (services.deadLetters?.hasFailures) await services.deadLetters.flush()
    services.signal.throwIfAborted()
    this.flow.recordFlushDuration(performance.now() - startedAt)
    for (const writer of this.writers.values()) writer.flush(this.progress)
    profiler.startWait(this.operators.find(({ node }) => node.kind === 'sink' && node.connector?.commitLog)?.node)
    await services.transaction.waitForCapacity()
    services.signal.throwIfAborted()
    profiler.endWait()
  }

  /**
   * Forwards the barrier, then blocks until it has reached all chains of the subtask, which takes a single snapshot.
   */
  protected async passBarrier(): Promise<void> {
    for (const writer of this.writers.values()) writer.sendBarrier()
    this.head.code?.sendBarrier?.()
    this.startWait()
    await this.services.blockAtBarrier()
  }

  /** Attributes the time until the next unit of work to what holds the chain up. An idle chain waits for nothing. */
  private startWait(): void {
    if (!this.hasCredit) return this.profiler.startWait(this.findFullSink()?.node)
    const saturated = this.queues.find(({ queue }) => queue.isFull && !queue.isBlocked && !queue.canRun)
    if (saturated) this.profiler.startWait(saturated.instance.node)
  }

  private get hasBundledRecords(): boolean {
    return this.bundles.some(({ bundle }) => !bundle.isEmpty)
  }

  private get hasCredit(): boolean {
    if (this.findFullSink()) return false
    return this.head.code?.hasCredit !== false && this.writers.values().every((writer) => writer.hasCredit)
  }

  /** A sink that waits for a checkpoint still accepts the records before that checkpoint's barrier. */
  private findFullSink(): OperatorInstance | undefined {
    return this.operators.find(({ code }) => {
      const blockedBy = code?.sinkWriter?.blockedBy
      return blockedBy === 'destination' || (blockedBy === 'checkpoint' && !this.services.pendingBarrier)
    })
  }

  /** Does one unit of work, or returns false if there is none. */
  private async runUnitOfWork(): Promise<boolean> {
    this.flow.resume()
    this.profiler.startUnit()
    for (const entry of this.queues) entry.queue.isBlocked = this.isBlocked(entry)
    const barrier = this.hasBarrier() ? this.services.pendingBarrier : undefined
    if (this.hasBundledRecords) return this.processWithBundles(barrier !== undefined)
    if (barrier === undefined) return this.processRecords()
    if (this.isDrained) return this.passBarrier().then(() => true)
    if (barrier.isOverdue) return this.overtakeRecords()
    return (await this.processRecords()) || (this.mayOvertakeEarly(barrier) && this.overtakeRecords())
  }

  /** Processes records, or finishes the bundles if they are due or no input is waiting. */
  private async processWithBundles(hasBarrier: boolean): Promise<boolean> {
    if (!hasBarrier && !this.bundles.some(({ bundle }) => bundle.isExpired)) {
      if (!this.hasCredit) return false
      if (await this.processRecords()) return true
    }
    for (const { instance, bundle } of this.bundles) {
      try {
        bundle.finish()
      } catch (error) {
        throw instance.wrapError(error)
      }
    }
    await this.flush(true)
    return true
  }

  /**
   * A chain that has credit and can do nothing is waiting for asynchronous calls, or for a checkpoint to free memory.
   */
  private mayOvertakeEarly({ drains, isLast }: PendingBarrier): boolean {
    return !drains && !isLast && this.hasCredit
  }

  /** With `queueCount`, runs only that many queues, from the downstream end, and processes no input. */
  private async processRecords(queueCount?: number): Promise<boolean> {
    if (!this.hasCredit) return false
    for (const entry of this.queues.slice(0, queueCount)) {
      const { queue } = entry
      if (queue.isBlocked) continue
      if (queue.canRun) return this.runQueue(entry)
      if (queue.isFull) return false
    }
    return queueCount === undefined && this.processInput()
  }

  /** Passes the barrier if a checkpoint can store all remaining records, and otherwise works towards that. */
  private async overtakeRecords(): Promise<boolean> {
    const active = this.queues.filter(({ queue }) => !queue.isBlocked && !queue.isEmpty)
    const broadcastEntry = active.find((entry) => entry.feedsBroadcast && entry.queue.canRun)
    if (broadcastEntry) return this.runQueue(broadcastEntry)
    if (await this.processBroadcastInput?.()) return true
    if (this.canStoreInput?.() === false) return this.processRecords()
    const unstorable = active.findLast((entry) => entry.feedsBroadcast || !entry.queue.isStorable)
    if (unstorable === undefined) return this.passBarrier().then(() => true)
    if (active.some((entry) => this.callQueue(entry, (queue) => queue.prepareSnapshot()))) return true
    return this.processRecords(this.queues.indexOf(unstorable) + 1)
  }

  private async runQueue(entry: QueueEntry): Promise<boolean> {
    const { profiler } = this
    const run = (): void => this.callQueue(entry, (queue) => queue.run())
    if (profiler.isSampling) profiler.timeCall(entry.instance.node, run, undefined)
    else run()
    await this.flush(true)
    return true
  }

  private callQueue<Result>({ instance, queue }: QueueEntry, action: (queue: OperatorQueue) => Result): Result {
    return this.cursor.preserveMetadata(() => {
      try {
        return action(queue)
      } catch (error) {
        throw instance.wrapError(error)
      }
    })
  }

  /** A queue that a checkpoint could not store is never blocked, since it would block the barrier too. */
  private isBlocked({ instance, queue, feedsBroadcast }: QueueEntry): boolean {
    const { inFlight } = this.services
    if (feedsBroadcast) return !inFlight.isStarted
    return inFlight.isBlocked(instance.node, false, queue.records.hasRestoredRecords) && queue.isStorable
  }

  /** The watermark, and the report that a table has loaded, stay behind the records in the queues and bundles. */
  private getOutputProgress(): Progress {
    let { headProgress } = this
    if (headProgress.loads && (this.hasBundledRecords || this.queues.some(({ queue }) => !queue.isEmpty)))
      headProgress = { ...headProgress, loads: this.progress.loads }
    const watermark = Math.min(
      ...this.queues.map(({ queue }) => queue.watermark),
      ...this.bundles.map(({ bundle }) => bundle.watermark),
    )
    const isHeldBack = Number.isNaN(headProgress.watermark)
      ? Number.isFinite(watermark)
      : watermark < headProgress.watermark
    return isHeldBack ? { ...headProgress, watermark } : headProgress
  }

  private instantiate(node: PlanNode): [OperatorInstance, OperatorContext] {
    const { cursor, flow, services } = this
    const instance = services.createOperatorInstance(node, cursor)
    this.operators.push(instance)
    this.profiler.addOperator(node)
    const outputs = new Map<string | undefined, Emit>()
    for (const edge of node.outputs) {
      const emit = filterMarks(edge, cursor, this.connectEdge(edge))
      outputs.set(
        edge.tag,
        combineOutputs(outputs.get(edge.tag), edge.isFirstSubtaskOnly && services.index !== 0 ? discard : emit),
      )
    }
    const needsQueue = !hasNoQueue(node) && !hasOwnQueue(node)
    const outputQueue = needsQueue
      ? new OutputQueue(cursor, flow, node.kind === 'source' ? 'source' : 'handler')
      : undefined
    for (const [tag, emit] of outputQueue ? outputs : []) {
      const bufferingEmit = outputQueue!.addOutput(emit, tag)
      if (!node.isBoundedByPoll) outputs.set(tag, bufferingEmit)
    }
    for (const [tag, emit] of outputs) outputs.set(tag, instance.transaction?.wrapOutput(emit) ?? emit)
    const emit = outputs.get(undefined) ?? discard
    const context = services.createContext(instance, {
      emit,
      sideOutputs: outputs as Map<string, Emit>,
      emitsMarks: emitsMarks(node),
      isChained: node.isChained,
      allowsBundles: services.deadLetters === undefined && !needsRecordPositions(node),
      flow,
      wake: this.wake,
      // The bootstrap of a broadcast input precedes the load, and needs the operator's output.
      areTablesLoaded: () => node.feedsBroadcast || services.isReleased(node),
      chainedOperators: this.operators.flatMap(({ node: { inputs, isChained }, code }) =>
        isChained && inputs[0]!.from === node ? code! : [],
      ),
      hasDeadLetters: services.deadLetters !== undefined,
      deadLetters: services.deadLetters,
      failRecord: (error) => instance.failRecord(error),
    })
    if (node.kind === 'source') services.deadLetters?.addSource(node, context)
    instance.code = node.createOperator?.(context)
    const queue = (instance.queue = outputQueue ?? instance.code?.queue)
    if (queue) this.queues.push({ instance, queue, feedsBroadcast: node.feedsBroadcast })
    if (instance.code?.bundle) this.bundles.unshift({ instance, bundle: instance.code.bundle })
    return [instance, context]
  }

  private connectEdge(edge: PlanEdge): Emit {
    if (edge.to.isChained) return this.instantiate(edge.to)[0].input(edge.port, this.profiler)
    const { cursor, services } = this
    const writer = new ExchangeWriter(edge, cursor, this.flow, services.index, services.parallelism, services.send)
    this.writers.set(edge.index, writer)
    const { write } = writer
    const name = `${edge.partitioning === 'key' ? 'keyBy' : edge.partitioning} before ${edge.to.name}`
    if (services.deadLetters) return services.deadLetters.wrapPartitioner({ name, edges: [edge] }, cursor, write)
    return (value) => {
      try {
        write(value)
      } catch (error) {
        throw cursor.wrapOperatorError(name, error)
      }
    }
  }
}

function discard(): void {}

function combineOutputs(first: Emit | undefined, second: Emit): Emit {
  if (first === undefined) return second
  return (value) => {
    first(value)
    second(value)
  }
}
