import { inspect } from 'node:util'
import { MillraceError } from '../../../core/util/errors.ts'
import type { Format } from '../../../core/spi/format.ts'
import { checkOptionNames, checkOneOf } from '../../../core/util/options.ts'
import { checkFormat } from '../../../core/formats/check-format.ts'
import { checkOwnCluster } from '../client/own-cluster.ts'
import type { KafkaSettings } from '../client/settings.ts'
import { checkTopicName } from '../client/topics.ts'
import { COMPRESSIONS, type Compression } from '../records/codecs/index.ts'
import type { Payload } from '../records/record-list.ts'

/** The key types that need no `keyFormat`. Numbers are written as text. */
export type PlainKey = string | number | bigint | Uint8Array

/** An array writes one header for each element. `undefined` is left out. */
export type HeaderValues = Payload | undefined | readonly (Payload | undefined)[]

/** The options of `kafkaSink`. `T` is the record, `V` the Kafka value and `K` the Kafka key. */
export interface KafkaSinkOptions<T, V = T, K = PlainKey> {
  /** The topic, or a function that selects one for each record. */
  topic: string | ((record: T) => string)
  /** Encodes the value. */
  format: Format<V>
  /** The connection settings for a cluster other than the job's. All exactly-once sinks must use the same cluster. */
  kafka?: KafkaSettings
  /** The part of the record to write, by default all of it. `null` writes a tombstone. */
  value?: (record: T) => V | null
  /** Selects the key. Default: no key. */
  key?: (record: T) => NoInfer<K> | null | undefined
  /** Encodes the key. Without it, the key must be a string, a number, a bigint or bytes. */
  keyFormat?: Format<K>
  /** Selects the headers. Default: none. */
  headers?: (record: T) => Readonly<Record<string, HeaderValues>> | undefined
  /** Selects the timestamp, from which Kafka measures retention. Default: the time of writing. */
  timestamp?: (record: T, eventTime: number | undefined) => number | Date | undefined
  /** Selects the partition. Default: the one that the Java producer would choose. */
  partition?: (record: T) => number | undefined
  /** The compression codec. Default: `'none'`. */
  compression?: Compression
  /** With `'at-least-once'`, records are written outside the checkpoint's transaction. Default: `'exactly-once'`. */
  deliveryGuarantee?: 'exactly-once' | 'at-least-once'
}

const SELECTORS = ['value', 'key', 'headers', 'timestamp', 'partition'] as const
const OPTION_NAMES = ['topic', 'format', 'kafka', 'keyFormat', 'compression', 'deliveryGuarantee', ...SELECTORS]

export function checkSinkOptions<T, V, K>(options: KafkaSinkOptions<T, V, K>): void {
  checkOptionNames(options ?? {}, OPTION_NAMES, 'kafkaSink')
  if (typeof options?.topic !== 'function') checkTopicName(options?.topic, "kafkaSink's topic")
  checkFormat(options.format, 'kafkaSink')
  checkOwnCluster(options.kafka, "kafkaSink's kafka")
  if (options.keyFormat !== undefined) checkFormat(options.keyFormat, "kafkaSink's keyFormat")
  checkOneOf(options.compression ?? 'none', COMPRESSIONS, "kafkaSink's compression")
  checkOneOf(
    options.deliveryGuarantee ?? 'exactly-once',
    ['exactly-once', 'at-least-once'],
    "kafkaSink's deliveryGuarantee",
  )
  for (const name of SELECTORS) {
    if (options[name] === undefined || typeof options[name] === 'function') continue
    const actual = inspect(options[name])
    throw new MillraceError('INVALID_OPTION', `kafkaSink's ${name} must be a function of the record, not ${actual}`)
  }
}
