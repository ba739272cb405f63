import { Copier } from '../../state/codec/index.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { computeBackoffDelay } from '../../core/util/backoff.ts'
import { LinkedList, type ListNode } from '../../core/util/linked-list.ts'
import type { MapAsyncDescription } from '../../core/graph/node.ts'
import { FlowControl } from '../task/flow/flow-control.ts'
import { estimateBytes } from '../task/flow/size-sampler.ts'
import { OperatorQueue } from '../in-flight/operator-queue.ts'
import { isPlainData } from '../in-flight/plain-data.ts'
import { RecordQueue, type StoredSegment } from '../in-flight/record-queue.ts'
import { copyMetadata, type RecordMetadata } from '../in-flight/segment.ts'
import type { OperatorContext } from './operator.ts'
import type { OperatorDefinition } from './definition.ts'
import { SharedTimeouts, type TimeoutNode } from './shared-timeouts.ts'

/** Bounds the inputs that wait for a call, and also the calls whose results have not been emitted. */
const MAX_QUEUED_RECORDS = 4096
const MAX_QUEUED_BYTES = 4 * 2 ** 20
/** Estimated size of the inputs and results of those calls. */
const MAX_CALL_BYTES = 16 * 2 ** 20
/** The delay between two attempts doubles up to this, or stays at a longer `retry.backoff`. */
const MAX_RETRY_DELAY_MS = 30_000

/** An input, from its arrival until its result is emitted. */
interface Call extends ListNode<Call>, TimeoutNode<Call>, RecordMetadata {
  /** A private copy of the input, or the input itself if `isReference` is set. */
  readonly value: unknown
  /** Set if the input is not plain data, and so cannot be stored. */
  readonly isReference: boolean
  /** That of the running attempt. Undefined between attempts and after the last. */
  controller: AbortController | undefined
  /** The delay before the next attempt. */
  retryTimer: NodeJS.Timeout | undefined
  attemptCount: number
  status: 'pending' | 'succeeded' | 'failed'
  /** The result, or the error of the last attempt. */
  outcome: unknown
  byteCount: number
}

export function defineMapAsync(description: MapAsyncDescription): OperatorDefinition {
  return {
    descriptors: {},
    concurrency: description.concurrency,
    createOperator(context) {
      const queue = new AsyncCallQueue(context, description)
      return { inputs: [(value) => queue.addInput(value)], queue }
    },
  }
}

/**
 * Calls continue across a barrier, which stores their inputs. `records` has only restored inputs, those beyond the limits,
 * and any that follow them.
 */
class AsyncCallQueue extends OperatorQueue {
  override completedCount = 0
  /** In input order. Those from `firstWaiting` on have not started. */
  private readonly calls = new LinkedList<Call>()
  private firstWaiting: Call | undefined = undefined
  private waitingCount = 0
  private waitingBytes = 0
  /** If results are unordered: the calls that have ended, in order of completion. */
  private readonly completedCalls: Call[] = []
  private readonly concurrency: number
  private readonly maxQueuedRecords: number
  private readonly copier = new Copier()
  private readonly timeouts: SharedTimeouts<Call>
  /** Limits the time for which a call that ends starts the next one, without a unit of work of the chain. */
  private readonly continuation = new FlowControl()
  private runningCount = 0
  private unstorableCallCount = 0
  private callBytes = 0

  constructor(
    private readonly context: OperatorContext,
    private readonly description: MapAsyncDescription,
  ) {
    super(context.cursor, context.flow)
    this.concurrency = description.concurrency
    this.maxQueuedRecords = Math.max(MAX_QUEUED_RECORDS, description.concurrency)
    this.timeouts = new SharedTimeouts(description.timeoutMs, (call) => this.expireAttempt(call))
  }

  override get isEmpty(): boolean {
    return super.isEmpty && this.calls.length === 0
  }

  override get canRun(): boolean {
    return this.nextResult !== undefined || this.canStartCall
  }

  override get isFull(): boolean {
    return this.exceedsLimits(this.concurrency)
  }

  override get isStorable(): boolean {
    return super.isStorable && this.unstorableCallCount === 0
  }

  override get watermark(): number {
    return this.calls.first?.outputWatermark ?? super.watermark
  }

  addInput(value: unknown): void {
    const { records, cursor } = this
    const isReference = !isPlainData(value)
    if (records.length > 0 || this.exceedsLimits(this.maxQueuedRecords))
      records.push(value, cursor, undefined, isReference)
    else this.addCall(isReference ? value : this.copier.copyGraph(value), cursor, isReference)
    if (this.exceedsLimits(this.maxQueuedRecords)) this.flow.isSuspended = true
  }

  run(): void {
    const { flow } = this
    this.continuation.resume()
    for (; !flow.isSuspended; flow.countRecord()) {
      const call = this.nextResult
      if (call) this.emitResult(call)
      else if (this.canStartCall) this.startNextCall()
      else return
    }
  }

  override snapshot(): StoredSegment[] {
    const inputs = new RecordQueue()
    for (const call of this.calls) inputs.push(call.value, call)
    return [...inputs.snapshotAndClose(), ...super.snapshot()]
  }

  override close(): void {
    super.close()
    this.continuation.isSuspended = true
    for (const call of this.calls) {
      this.timeouts.remove(call)
      clearTimeout(call.retryTimer)
      call.controller?.abort(this.context.signal.reason)
    }
  }

  private get nextResult(): Call | undefined {
    const call = this.description.isOrdered ? this.calls.first : this.completedCalls[0]
    return call?.status === 'pending' ? undefined : call
  }

  private get canStartCall(): boolean {
    const hasCapacity = this.calls.length - this.waitingCount < this.maxQueuedRecords && this.callBytes < MAX_CALL_BYTES
    return hasCapacity && this.runningCount < this.concurrency && this.waitingCount + this.records.length > 0
  }

  /** A barrier waits for inputs that cannot be stored, so no more of these are accepted than can be called at once. */
  private exceedsLimits(maxWaitingCount: number): boolean {
    const { length, byteCount, referenceCount } = this.records
    return (
      length + this.waitingCount >= maxWaitingCount ||
      byteCount + this.waitingBytes >= MAX_QUEUED_BYTES ||
      referenceCount + this.unstorableCallCount >= this.concurrency
    )
  }

  private addCall(value: unknown, metadata: RecordMetadata, isReference: boolean): void {
    const call: Call = {
      value,
      isReference,
      origin: metadata.origin,
      timestamp: metadata.timestamp,
      outputWatermark: metadata.outputWatermark,
      position: metadata.position,
      previous: undefined,
      next: undefined,
      timeoutGroup: undefined,
      timeoutIndex: 0,
      controller: undefined,
      retryTimer: undefined,
      attemptCount: 0,
      status: 'pending',
      outcome: undefined,
      byteCount: estimateBytes(value),
    }
    this.calls.push(call)
    this.firstWaiting ??= call
    this.waitingCount++
    this.waitingBytes += call.byteCount
    if (isReference) this.unstorableCallCount++
  }

  private startNextCall(): void {
    const record = this.firstWaiting ? undefined : this.records.shift()
    if (record) this.addCall(record.value, record, record.isReference)
    const call = this.firstWaiting!
    this.firstWaiting = call.next
    this.waitingCount--
    this.waitingBytes -= call.byteCount
    this.runningCount++
    this.callBytes += call.byteCount
    void this.runAttempt(call)
  }

  private async runAttempt(call: Call): Promise<void> {
    const { value, isReference } = call
    const { fn } = this.description
    const controller = (call.controller = new AbortController())
    call.attemptCount++
    this.timeouts.add(call)
    // The outcome of an attempt that has timed out is ignored.
    try {
      // `fn` may modify its argument, and the input must be stored and retried as it was.
      const result = await fn(isReference ? value : this.copier.copyGraph(value), controller.signal)
      if (call.controller !== controller) return
      const resultBytes = estimateBytes(result)
      call.byteCount += resultBytes
      this.callBytes += resultBytes
      this.endAttempt(call)
      this.completeCall(call, 'succeeded', result)
    } catch (error) {
      if (call.controller === controller) this.failAttempt(call, error)
      return
    }
    this.continueWithNextCall()
  }

  /** Otherwise the chain would flush after every `concurrency` records. */
  private continueWithNextCall(): void {
    const { continuation } = this
    if (continuation.isSuspended || this.isBlocked || this.waitingCount === 0 || !this.canStartCall) return
    continuation.countRecord()
    this.startNextCall()
  }

  private expireAttempt(call: Call): void {
    const message = `the call took longer than its timeout of ${this.description.timeoutMs} ms`
    const error = new MillraceError('HANDLER_FAILED', message)
    call.controller!.abort(error)
    this.failAttempt(call, error)
  }

  private endAttempt(call: Call): void {
    this.timeouts.remove(call)
    call.controller = undefined
  }

  /** A call that waits for its next attempt still counts against `concurrency`, so that retries add no load. */
  private failAttempt(call: Call, error: unknown): void {
    const { context, cursor } = this
    const { maxAttempts, backoffMs } = this.description
    this.endAttempt(call)
    if (context.signal.aborted) return
    if (call.attemptCount < maxAttempts) {
      const policy = { initialDelayMs: backoffMs, maxDelayMs: Math.max(backoffMs, MAX_RETRY_DELAY_MS) }
      context.counter('retries').inc()
      call.retryTimer = setTimeout(() => void this.runAttempt(call), computeBackoffDelay(call.attemptCount - 1, policy))
      return
    }
    const finalError = maxAttempts === 1 ? error : createRetryError(error, maxAttempts)
    if (context.hasDeadLetters) return this.completeCall(call, 'failed', finalError)
    this.continuation.isSuspended = true
    cursor.preserveMetadata(() => {
      copyMetadata(call, cursor)
      context.fail(finalError)
    })
  }

  private completeCall(call: Call, status: Call['status'], outcome: unknown): void {
    call.status = status
    call.outcome = outcome
    this.runningCount--
    if (!this.description.isOrdered) this.completedCalls.push(call)
    this.context.wake()
  }

  private emitResult(call: Call): void {
    const { isReference, status, outcome, byteCount } = call
    const { cursor, context } = this
    copyMetadata(call, cursor)
    // A result that overtakes others must not carry the watermark past them.
    cursor.outputWatermark = this.watermark
    this.calls.remove(call)
    this.completedCount++
    if (!this.description.isOrdered) this.completedCalls.shift()
    this.callBytes -= byteCount
    if (isReference) this.unstorableCallCount--
    if (status === 'failed') context.failRecord(outcome)
    else context.emit(outcome)
  }
}

function createRetryError(cause: unknown, attemptCount: number): MillraceError {
  return new MillraceError('HANDLER_FAILED', `${getErrorMessage(cause)} (after ${attemptCount} attempts)`, { cause })
}
