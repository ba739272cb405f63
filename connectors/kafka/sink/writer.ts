import { FormatNotReady } from '../../../core/util/errors.ts'
import type { SinkContext, SinkWriter } from '../../../core/spi/sink.ts'
import type { FormatWaiter } from '../../../core/util/format-waiter.ts'
import type { Compression } from '../records/codecs/index.ts'
import { cloneRecord } from '../../../core/formats/clone-record.ts'
import type { Delivery } from './delivery.ts'
import type { ProducerRecord, RecordEncoder, UncheckedRecord } from './encoder.ts'
import type { TopicLimits } from './topic-limits.ts'

type FailRecord = (error: unknown) => void

export class KafkaWriter<T, V, K> implements SinkWriter<T> {
  /** Copies of the record whose format was not ready, and of those after it. */
  private deferred: { record: ProducerRecord; fail: FailRecord | undefined }[] = []
  private unchecked: { record: UncheckedRecord; fail: FailRecord }[] = []

  constructor(
    private readonly encoder: RecordEncoder<T, V, K>,
    private readonly delivery: Delivery,
    private readonly compression: Compression,
    private readonly waitForFormat: FormatWaiter,
    private readonly captureRecord?: SinkContext['captureRecord'],
    /** Set if a record that the broker would refuse must fail alone. Requires `captureRecord`. */
    private readonly limits?: TopicLimits,
  ) {}

  readonly write = (record: T, eventTime: number | undefined): void => {
    const producerRecord = this.encoder.toProducerRecord(record, eventTime)
    if (this.deferred.length > 0 || this.tryEncode(producerRecord))
      this.deferred.push({ record: cloneRecord(producerRecord), fail: this.captureRecord?.() })
  }

  flush(): Promise<void> | undefined {
    if (this.deferred.length > 0) return this.encodeDeferred().then(() => this.flush())
    if (this.unchecked.length > 0) return this.removeRefused(this.limits!).then(() => this.flush())
    this.encoder.resetTime()
    if (this.delivery.isHolding?.(this.encoder.byteCount)) return undefined
    return this.sendRecords() ?? this.delivery.waitForCapacity?.()
  }

  async snapshotState(): Promise<void> {
    await this.sendRecords()
    await this.delivery.finishCheckpoint()
  }

  close(): void {
    this.limits?.close()
    this.delivery.close()
  }

  private sendRecords(): Promise<void> | undefined {
    const pending: Promise<void>[] = []
    this.encoder.drain((topic, list) => {
      const sent = this.delivery.send({ topic, compression: this.compression }, list)
      if (sent) pending.push(sent)
    })
    return pending.length > 0 ? Promise.all(pending).then(() => {}) : undefined
  }

  private async encodeDeferred(): Promise<void> {
    // Records that are written meanwhile join the end of the list.
    for (const { record, fail } of this.deferred) {
      for (let notReady = this.tryEncode(record, fail); notReady; notReady = this.tryEncode(record, fail))
        await this.waitForFormat(notReady)
    }
    this.deferred = []
  }

  private async removeRefused(limits: TopicLimits): Promise<void> {
    const refused: UncheckedRecord[] = []
    for (const { record, fail } of this.unchecked) {
      const { topic, list, end, size, hasKey } = record
      const reason = await limits.findRefusal(topic, list.getBody(end, size), hasKey)
      if (reason === undefined) continue
      fail(this.encoder.createRefusalError(topic, size, reason))
      refused.push(record)
    }
    this.unchecked = []
    // A removal moves the entries after it.
    for (const { list, end, size } of refused.toReversed()) list.remove(end, size)
  }

  private tryEncode(producerRecord: ProducerRecord, fail?: FailRecord): FormatNotReady | undefined {
    try {
      const record = this.encoder.encode(producerRecord, this.limits)
      if (record) this.unchecked.push({ record, fail: fail ?? this.captureRecord!() })
      return undefined
    } catch (error) {
      if (!(error instanceof FormatNotReady)) {
        if (!fail) throw error
        fail(error)
        return undefined
      }
      // If the lookup fails before `flush` awaits it, the format reports that when it is called again.
      error.ready.catch(() => {})
      return error
    }
  }
}
