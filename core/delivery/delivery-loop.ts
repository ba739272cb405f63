import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Delivery, DestinationWriter } from '../spi/destination.ts'
import type { SinkContext } from '../spi/sink.ts'
import { Backoff } from '../util/backoff.ts'
import { MillraceError } from '../util/errors.ts'
import type { Backlog } from './backlog.ts'
import type { RefusalHandler } from './refusals.ts'
import type { Batch } from './staged-batch.ts'

/** At a graceful stop, delivery continues for this long, and then waits as long again for its open requests. */
const STOP_GRACE_MS = 1000
/** How often progress within a backlog requests a checkpoint, which bounds what a crash repeats. */
const PROGRESS_CHECKPOINT_INTERVAL_MS = 1000

/** Delivers the committed batches of a backlog in the background, and retries during an outage. */
export class DeliveryLoop {
  private readonly stopping = new AbortController()
  private readonly signal: AbortSignal
  private readonly backoff: Backoff
  /** Set while there are committed batches. It never rejects. */
  private running: Promise<void> | undefined
  private nextCheckpointTime = 0

  constructor(
    private readonly writer: DestinationWriter<never>,
    private readonly backlog: Backlog,
    private readonly refusals: RefusalHandler,
    private readonly context: SinkContext,
    private readonly description: string,
  ) {
    this.signal = AbortSignal.any([context.signal, this.stopping.signal])
    setMaxListeners(0, this.signal)
    this.backoff = new Backoff({ log: context.log, signal: this.signal }, description)
  }

  /** Starts delivering, unless it is running already. A failure fails the job. */
  start(): void {
    if (this.running || !this.backlog.next || this.signal.aborted) return
    this.running = this.deliverCommitted().catch((error: unknown) => {
      if (!this.signal.aborted) this.context.fail(error)
    })
  }

  /** Resolves when all committed batches are delivered. */
  async drain(): Promise<void> {
    this.start()
    await this.running
    this.context.signal.throwIfAborted()
  }

  /** Ends delivery within a bounded time. What remains stays in the backlog. */
  async stop(): Promise<void> {
    if (this.signal.aborted) return
    await this.waitForGracePeriod()
    this.stopping.abort(new Error('The job is stopping'))
    await this.waitForGracePeriod()
    const { recordCount } = this.backlog
    if (recordCount === 0) return
    const message = `Records for ${this.description} remain in the checkpoint, and are delivered after the next start`
    this.context.log.warn({ operator: this.context.operatorId, recordCount }, message)
  }

  private async waitForGracePeriod(): Promise<void> {
    const timer = new AbortController()
    await Promise.race([this.running, sleep(STOP_GRACE_MS, undefined, { signal: timer.signal })])
    timer.abort()
  }

  private async deliverCommitted(): Promise<void> {
    const { backlog, context } = this
    this.nextCheckpointTime = performance.now() + PROGRESS_CHECKPOINT_INTERVAL_MS
    for (let batch = backlog.next; batch; batch = backlog.next) {
      this.signal.throwIfAborted()
      await this.deliverBatch(batch)
      backlog.removeNext()
      context.wake()
    }
    this.running = undefined
    context.requestCheckpoint()
  }

  private async deliverBatch(batch: Batch): Promise<void> {
    while (batch.pendingCount > 0) {
      try {
        await this.writer.deliver(this.createDelivery(batch))
      } catch (error) {
        await this.backoff.waitBeforeRetry(error)
        continue
      }
      this.backoff.reset()
      if (batch.pendingCount > 0) {
        const message = `deliver returned with ${batch.pendingCount} records neither acknowledged nor refused`
        throw new MillraceError('INVALID_JOB', message)
      }
    }
  }

  private createDelivery(batch: Batch): Delivery {
    const { writer, refusals } = this
    return {
      batch,
      replayPosition: this.backlog.getReplayPosition(batch),
      signal: this.signal,
      toleratesRefusal: refusals.toleratesRefusal,
      isPending: (index) => batch.isPending(index),
      acknowledge: (start, end = start + 1) => this.markDone(batch, start, end),
      refuse: (index, reason) => {
        if (!batch.isPending(index)) return
        // A copy, since a queued dead letter must not keep the whole batch in memory.
        const record = writer.describeRecord?.(batch, index) ?? { value: Buffer.from(batch.getBytes(index)) }
        refusals.refuse({ ...record, reason })
        this.markDone(batch, index, index + 1)
      },
    }
  }

  private markDone(batch: Batch, start: number, end: number): void {
    const { backlog, context } = this
    const wasFull = backlog.isFull
    backlog.markDone(batch, start, end)
    if (wasFull && !backlog.isFull) context.wake()
    if (performance.now() < this.nextCheckpointTime) return
    this.nextCheckpointTime = performance.now() + PROGRESS_CHECKPOINT_INTERVAL_MS
    context.requestCheckpoint()
  }
}
