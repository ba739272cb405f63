import { inspect } from 'node:util'
import { stringifyJson } from '../formats/json/stringify.ts'
import type { Destination, RefusedRecord } from '../spi/destination.ts'
import type { SinkContext, SinkWriter } from '../spi/sink.ts'
import { MillraceError } from '../util/errors.ts'
import { formatRecord } from '../util/format-record.ts'

const MAX_PREVIEW_LENGTH = 500
const MAX_QUEUED_BYTES = 4 * 2 ** 20
/** The estimated memory of a queued record beyond its value and reason. */
const RECORD_OVERHEAD_BYTES = 100
const WARNING_INTERVAL_MS = 10_000

type RefusalPolicy = Pick<Destination<unknown>, 'description' | 'deadLetterSink' | 'skipRefused'>

/**
 * Applies a destination's policy to refused records. Dead letters are queued until the barrier, so that they commit
 * together with the backlog that no longer holds them.
 */
export class RefusalHandler {
  private readonly queue: RefusedRecord[] = []
  private queuedBytes = 0
  private nextWarningTime = 0

  constructor(
    private readonly policy: RefusalPolicy,
    private readonly context: SinkContext,
    private readonly deadLetterWriter: SinkWriter<RefusedRecord> | undefined,
  ) {}

  get toleratesRefusal(): boolean {
    return this.deadLetterWriter !== undefined || this.policy.skipRefused === true
  }

  get isEmpty(): boolean {
    return this.queue.length === 0
  }

  get isFull(): boolean {
    return this.queuedBytes >= MAX_QUEUED_BYTES
  }

  /** Handles a record that could not be encoded. Requires `toleratesRefusal`. */
  refuseUnencoded(value: unknown, reason: string): void {
    this.refuse({ value: serializeValue(value), reason })
  }

  refuse(record: RefusedRecord): void {
    const { policy, context } = this
    if (!this.toleratesRefusal) {
      throw new MillraceError(
        'OUTPUT_REFUSED',
        `${this.describeRefusal(record)}. The record is kept in the checkpoint. Fix the cause at the destination, or ` +
          'give the sink a deadLetterTopic or skipRefused: true, and start the job again',
      )
    }
    const destination = policy.deadLetterSink?.description ?? 'the dead-letter sink'
    if (this.deadLetterWriter) {
      this.queue.push(record)
      this.queuedBytes += record.value.length + record.reason.length + RECORD_OVERHEAD_BYTES
      context.reportDeadLetter({ position: policy.description, reason: record.reason, destination })
      context.requestCheckpoint({ isUrgent: this.isFull })
    } else context.counter('skipped_records').inc()
    if (performance.now() < this.nextWarningTime) return
    this.nextWarningTime = performance.now() + WARNING_INTERVAL_MS
    const outcome = this.deadLetterWriter ? `It goes to ${destination}` : 'It is skipped'
    context.log.warn({ operator: context.operatorId }, `${this.describeRefusal(record)}. ${outcome}`)
  }

  /** Call in the same turn of the event loop as the backlog's snapshot. */
  async snapshot(checkpointId: number): Promise<void> {
    const writer = this.deadLetterWriter
    if (!writer) return
    for (const record of this.queue.splice(0)) writer.write(record, undefined)
    this.queuedBytes = 0
    await writer.flush?.()
    await writer.snapshotState?.(checkpointId)
  }

  async commit(checkpointId: number): Promise<void> {
    await this.deadLetterWriter?.checkpointCommitted?.(checkpointId)
  }

  async close(): Promise<void> {
    await this.deadLetterWriter?.close?.()
  }

  private describeRefusal({ key, value, reason }: RefusedRecord): string {
    const start = value.slice(0, MAX_PREVIEW_LENGTH)
    const preview = `${Buffer.from(start).toString()}${start.length < value.length ? '…' : ''}`
    const keyText = key === undefined ? '' : ` with the key ${inspect(key, { maxStringLength: MAX_PREVIEW_LENGTH })}`
    return `${this.policy.description} refused the record ${preview}${keyText}: ${reason.replace(/\.$/, '')}`
  }
}

/** Returns JSON, or Node's notation for a value that JSON cannot represent. */
function serializeValue(value: unknown): string {
  try {
    return stringifyJson(value)
  } catch {
    return formatRecord(value)
  }
}
