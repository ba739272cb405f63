import { inspect } from 'node:util'
import { isDate, isUint8Array } from 'node:util/types'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import type { FormatContext, Headers } from '../../../core/spi/format.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import { getCapabilities } from '../../../core/util/capabilities.ts'
import { describeType } from '../../../core/formats/unwritable.ts'
import { checkTopicName } from '../client/topics.ts'
import { MAX_BATCH_BYTES } from '../records/layout.ts'
import { ANY_PARTITION, RecordListWriter, type HeaderEntry, type Payload } from '../records/record-list.ts'
import type { KafkaRecord } from '../source/decoders.ts'
import type { HeaderValues, KafkaSinkOptions } from './options.ts'
import type { TopicLimits } from './topic-limits.ts'

/** The fields that the sink's options select from a record, before the formats encode them. */
export interface ProducerRecord {
  topic: string
  partition: number
  timestamp: number
  key: unknown
  value: unknown
  isTombstone: boolean
  headers: Record<string, HeaderValues> | undefined
}

/** An encoded record that its topic may refuse. It is the entry of `size` bytes that ends at `end` in `list`. */
export interface UncheckedRecord {
  readonly topic: string
  readonly list: RecordListWriter
  readonly end: number
  readonly size: number
  readonly hasKey: boolean
}

/** Encodes records into one list for each topic. */
export class RecordEncoder<T, V, K> {
  private readonly lists = new Map<string, TopicList>()
  private lastList: TopicList | undefined
  /** Cached until the next flush, since `Date.now()` costs as much as encoding a small record. */
  private now: number | undefined
  private current: ProducerRecord | undefined
  private readonly encodesNull: boolean
  private readonly encodeValue: (value: V, context: FormatContext) => Payload

  constructor(
    private readonly options: KafkaSinkOptions<T, V, K>,
    private readonly operatorId: string,
    private readonly log?: Logger,
  ) {
    const { format } = options
    this.encodesNull = getCapabilities(format).encodesNull === true
    this.encodeValue =
      getCapabilities(format).encodeToSharedBuffer ?? ((value, context) => format.encode(value, context))
  }

  toProducerRecord(record: T, eventTime: number | undefined): ProducerRecord {
    const { topic, partition, timestamp, key, value, headers } = this.options
    const draft: ProducerRecord = {
      topic: typeof topic === 'string' ? topic : topic(record),
      partition: this.checkInteger(partition?.(record), 'partition', 2 ** 31) ?? ANY_PARTITION,
      timestamp: this.checkInteger(timestamp?.(record, eventTime), 'timestamp', 2 ** 52) ?? (this.now ??= Date.now()),
      key: key?.(record),
      value: value ? value(record) : record,
      isTombstone: false,
      headers: headers && { ...headers(record) },
    }
    if (draft.value === null) draft.isTombstone = !this.isNullValue(record)
    return draft
  }

  /** Adds nothing if it throws. Returns the added record if `limits` have yet to accept it. */
  encode(draft: ProducerRecord, limits?: TopicLimits): UncheckedRecord | undefined {
    const target =
      this.lastList?.topic === draft.topic ? this.lastList : (this.lastList = this.getTopicList(draft.topic))
    this.current = draft
    const key = this.encodeKey(draft.key, target.keyContext)
    const value = draft.isTombstone ? null : this.encodeValue(draft.value as V, target.valueContext)
    const headers = draft.headers && this.toHeaderEntries(draft.headers)
    const size = target.list.add(draft.partition, draft.timestamp, key, value, headers)
    if (size > MAX_BATCH_BYTES) {
      target.list.remove(target.list.size, size)
      throw this.createRefusalError(draft.topic, size, `The limit is ${MAX_BATCH_BYTES}`)
    }
    if (limits === undefined || limits.isAccepted(draft.topic, size, key !== null)) return undefined
    return { topic: draft.topic, list: target.list, end: target.list.size, size, hasKey: key !== null }
  }

  createRefusalError(topic: string, size: number, reason: string): MillraceError {
    return this.createOutputError(`a record of ${size} bytes for topic '${topic}'`, reason)
  }

  /** The size of the records that were encoded since the last `drain`. */
  get byteCount(): number {
    return this.lists.values().reduce((sum, { list }) => sum + list.size, 0)
  }

  /** Makes the next record without a timestamp read the clock. */
  resetTime(): void {
    this.now = undefined
  }

  /** Calls `send` with each topic's records that were encoded since the last call. It must empty the list. */
  drain(send: (topic: string, list: RecordListWriter) => void): void {
    for (const { topic, list } of this.lists.values()) {
      if (list.size > 0) send(topic, list)
      else if (topic !== this.lastList?.topic) this.lists.delete(topic)
    }
  }

  /** Whether a `null` from `record` is data: a sink with no `key` or `value` deletes nothing, nor does a copy of data. */
  private isNullValue(record: T): boolean {
    if (!this.encodesNull) return false
    if (this.options.value === undefined) return this.options.key === undefined
    return (record as Partial<KafkaRecord<unknown>> | null | undefined)?.hasNullValue === true
  }

  private getTopicList(topic: string): TopicList {
    let target = this.lists.get(topic)
    if (target) return target
    try {
      checkTopicName(topic, `The topic that sink '${this.operatorId}' chose for a record`)
    } catch (error) {
      throw new MillraceError('OUTPUT_REFUSED', getErrorMessage(error))
    }
    const headers = (): Headers => (this.current!.headers ??= {}) as Headers
    target = {
      topic,
      list: new RecordListWriter(),
      keyContext: { topic, part: 'key', headers, log: this.log },
      valueContext: { topic, part: 'value', headers, log: this.log },
    }
    this.lists.set(topic, target)
    return target
  }

  private encodeKey(key: unknown, context: FormatContext): Payload {
    if (key === undefined || key === null) return null
    if (this.options.keyFormat) return this.options.keyFormat.encode(key as K, context)
    if (typeof key === 'string' || isUint8Array(key)) return key
    if (typeof key === 'number' || typeof key === 'bigint') return String(key)
    throw this.createOutputError(
      `the key ${inspect(key, { depth: 0 })}`,
      'Give a string, a number or bytes, or set keyFormat',
    )
  }

  private toHeaderEntries(headers: NonNullable<ProducerRecord['headers']>): HeaderEntry[] {
    const entries: HeaderEntry[] = []
    for (const [name, values] of Object.entries(headers)) {
      for (const value of (Array.isArray(values) ? values : [values]) as unknown[]) {
        if (value === null || typeof value === 'string' || isUint8Array(value)) entries.push([name, value])
        else if (value !== undefined) {
          const remedy = 'Give a string, bytes or null, or an array of these'
          throw this.createOutputError(`${describeType(value)} in the header ${inspect(name)}`, remedy)
        }
      }
    }
    return entries
  }

  private checkInteger(selected: number | Date | undefined, name: string, limit: number): number | undefined {
    if (selected === undefined) return undefined
    const value = typeof selected !== 'number' && isDate(selected) ? selected.getTime() : selected
    if (Number.isInteger(value) && value >= 0 && value < limit) return value
    throw this.createOutputError(`the ${name} ${inspect(selected)}`, 'It must be a non-negative integer')
  }

  private createOutputError(subject: string, remedy: string): MillraceError {
    return new MillraceError('OUTPUT_REFUSED', `Sink '${this.operatorId}' cannot write ${subject}. ${remedy}`)
  }
}

interface TopicList {
  readonly topic: string
  readonly list: RecordListWriter
  readonly keyContext: FormatContext
  readonly valueContext: FormatContext
}
