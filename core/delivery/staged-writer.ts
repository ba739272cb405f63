import { cloneRecord } from '../formats/clone-record.ts'
import type { DestinationWriter } from '../spi/destination.ts'
import type { SinkContext, SinkWriter } from '../spi/sink.ts'
import type { Key } from '../spi/state.ts'
import { FormatNotReady, hasCode, MillraceError } from '../util/errors.ts'
import { createSinkFormatWaiter, type FormatWaiter } from '../util/format-waiter.ts'
import type { Backlog } from './backlog.ts'
import type { DeliveryLoop } from './delivery-loop.ts'
import type { RefusalHandler } from './refusals.ts'

const MAX_RECORD_BYTES = 64 * 2 ** 20

/** Encodes records into the backlog, and moves the backlog through the phases of each checkpoint. */
export class StagedWriter<T> implements SinkWriter<T> {
  private readonly waitForFormat: FormatWaiter
  /** Copies of the record whose format was not ready, and of those after it. */
  private deferred: [value: T, key: Key | undefined, fail: ((error: unknown) => void) | undefined][] = []

  constructor(
    private readonly writer: DestinationWriter<T>,
    private readonly backlog: Backlog,
    private readonly refusals: RefusalHandler,
    private readonly loop: DeliveryLoop,
    private readonly context: SinkContext,
  ) {
    this.waitForFormat = createSinkFormatWaiter(context)
  }

  get blockedBy(): SinkWriter<T>['blockedBy'] {
    if (this.backlog.isFull) return this.backlog.next ? 'destination' : 'checkpoint'
    return this.refusals.isFull ? 'checkpoint' : undefined
  }

  get hasBacklog(): boolean {
    return this.backlog.recordCount > 0
  }

  readonly write = (value: T, _timestamp: number | undefined, key?: Key): void => {
    if (this.deferred.length > 0 || this.tryEncode(value, key))
      this.deferred.push([cloneRecord(value), key, this.context.captureRecord?.()])
  }

  flush(): Promise<void> | undefined {
    if (this.deferred.length > 0) return this.encodeDeferred().then(() => this.flush())
    if (this.backlog.hasUnstagedRecords) this.context.requestCheckpoint({ isUrgent: this.backlog.needsCheckpoint })
    return undefined
  }

  snapshotState(checkpointId: number): Promise<void> {
    this.backlog.snapshot()
    this.writer.snapshotState?.()
    return this.refusals.snapshot(checkpointId)
  }

  checkpointCommitted(checkpointId: number): Promise<void> {
    this.backlog.commit()
    this.loop.start()
    // The snapshot has cleared the requests that were made while it was being taken.
    if (!this.refusals.isEmpty) this.context.requestCheckpoint({ isUrgent: this.refusals.isFull })
    return this.refusals.commit(checkpointId)
  }

  finishDelivery(mustDeliverAll: boolean): Promise<void> {
    return mustDeliverAll ? this.loop.drain() : this.loop.stop()
  }

  async close(): Promise<void> {
    await Promise.all([this.writer.close?.(), this.refusals.close()])
  }

  private async encodeDeferred(): Promise<void> {
    for (const [value, key, fail] of this.deferred) {
      const encode = (): FormatNotReady | void => {
        try {
          return this.tryEncode(value, key)
        } catch (error) {
          if (!fail) throw error
          fail(error)
        }
      }
      for (let notReady = encode(); notReady; notReady = encode()) await this.waitForFormat(notReady)
    }
    this.deferred = []
  }

  /** Adds nothing to the backlog if encoding throws. */
  private tryEncode(value: T, key: Key | undefined): FormatNotReady | undefined {
    const { backlog, refusals } = this
    const { out } = backlog.builder
    const start = out.length
    try {
      const label = this.writer.encode(value, out, key)
      if (out.length - start > MAX_RECORD_BYTES) {
        const message = `The encoded record has ${out.length - start} bytes. The limit is ${MAX_RECORD_BYTES}`
        throw new MillraceError('OUTPUT_REFUSED', message)
      }
      backlog.endRecord(label)
    } catch (error) {
      backlog.builder.discardRecord()
      if (error instanceof FormatNotReady) {
        // If the lookup fails before `flush` awaits it, the format reports that when it is called again.
        error.ready.catch(() => {})
        return error
      }
      if (!refusals.toleratesRefusal || !hasCode(error, 'OUTPUT_REFUSED')) throw error
      refusals.refuseUnencoded(value, error.message)
    }
    return undefined
  }
}
