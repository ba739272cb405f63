import { hasCode, getErrorMessage } from '../../../core/util/errors.ts'
import type { Format, FormatContext, Headers } from '../../../core/spi/format.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import { isBadRecord } from '../../../core/formats/bad-record.ts'
import type { TopicPartition } from '../client/partitions.ts'
import { ABSENT, type RecordCursor } from '../records/cursor.ts'

/** A name that repeats has an array of its values, in their order in the record. */
export type RecordHeaders = Record<string, Buffer | null | (Buffer | null)[]>

/** A Kafka record with its metadata, as `kafkaRecordSource` emits it. */
export interface KafkaRecord<V, K = string> {
  /** `null` if the record has no key. */
  key: K | null
  /** `null` for a tombstone. */
  value: V | null
  /** Present if the record is no tombstone and its value decodes to `null`, as the JSON text `null` does. */
  hasNullValue?: true
  headers: RecordHeaders
  topic: string
  partition: number
  offset: number
  /** Milliseconds: the producer's time or the broker's, as the topic is set up. -1 if the record has none. */
  timestamp: number
}

/** Turns the record under a partition's cursor into what the source emits. */
export interface RecordDecoder<T> {
  readonly skipsTombstones: boolean
  decode(): T
}

export type DecoderFactory<T> = (origin: TopicPartition, cursor: RecordCursor) => RecordDecoder<T>

export class ValueDecoder<T> implements RecordDecoder<T>, FormatContext {
  readonly skipsTombstones = true
  readonly part = 'value'

  constructor(
    readonly topic: string,
    private readonly cursor: RecordCursor,
    private readonly format: Format<T>,
    readonly log?: Logger,
  ) {}

  decode(): T {
    const { cursor } = this
    return this.format.decode(cursor.bytes, cursor.valueStart, cursor.valueEnd, this)
  }

  headers(): Headers {
    return readLastHeaders(this.cursor)
  }
}

export class WholeRecordDecoder<V, K> implements RecordDecoder<KafkaRecord<V, K>> {
  readonly skipsTombstones = false
  private readonly values: ValueDecoder<V>
  private readonly keyContext: FormatContext

  constructor(
    private readonly origin: TopicPartition,
    private readonly cursor: RecordCursor,
    format: Format<V>,
    private readonly keyFormat: Format<K>,
    log?: Logger,
  ) {
    this.values = new ValueDecoder(origin.topic, cursor, format, log)
    this.keyContext = { topic: origin.topic, part: 'key', headers: () => readLastHeaders(cursor), log }
  }

  decode(): KafkaRecord<V, K> {
    const { cursor, origin } = this
    const record: KafkaRecord<V, K> = {
      key: cursor.keyStart === ABSENT ? null : this.decodeKey(),
      value: cursor.valueStart === ABSENT ? null : this.values.decode(),
      headers: readAllHeaders(cursor),
      topic: origin.topic,
      partition: origin.partition,
      offset: cursor.offset,
      timestamp: cursor.timestamp,
    }
    if (record.value === null && cursor.valueStart !== ABSENT) record.hasNullValue = true
    return record
  }

  private decodeKey(): K {
    const { bytes, keyStart, keyEnd } = this.cursor
    try {
      return this.keyFormat.decode(bytes, keyStart, keyEnd, this.keyContext)
    } catch (error) {
      if (!isBadRecord(error) || hasCode(error, 'CORRUPT_INPUT')) throw error
      throw new Error(`keyFormat refused its key: ${getErrorMessage(error)}`, { cause: error })
    }
  }
}

/** For formats, which get the last value of a repeated name, as from Java's `lastHeader`. */
function readLastHeaders(cursor: RecordCursor): Headers {
  // `fromEntries` is safe for `__proto__`.
  return cursor.hasHeaders ? Object.fromEntries(copyHeaders(cursor)) : {}
}

function readAllHeaders(cursor: RecordCursor): RecordHeaders {
  if (!cursor.hasHeaders) return {}
  const headers = new Map<string, RecordHeaders[string]>()
  for (const [name, value] of copyHeaders(cursor)) {
    const earlier = headers.get(name)
    if (Array.isArray(earlier)) earlier.push(value)
    else headers.set(name, earlier === undefined ? value : [earlier, value])
  }
  return Object.fromEntries(headers)
}

/** Copies, so that a header does not keep the whole response alive. */
function copyHeaders(cursor: RecordCursor): [name: string, value: Buffer | null][] {
  return cursor.getHeaders().map(([name, value]) => [name, value && Buffer.from(value)])
}
