import type { Format } from '../../../core/spi/format.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import { declareCapabilities } from '../../../core/util/capabilities.ts'
import type { Source } from '../../../core/spi/source.ts'
import { checkFormat } from '../../../core/formats/check-format.ts'
import { text } from '../../../core/formats/index.ts'
import { describeOwnBrokers, parsePartitionIndex } from '../client/own-cluster.ts'
import { createLateRecordSinkFactory } from '../late-records.ts'
import { createCommitLogProvider } from '../transactions/transaction-cluster.ts'
import { createDeadLetterQueue } from './dead-letter-queue.ts'
import { ValueDecoder, WholeRecordDecoder, type DecoderFactory, type KafkaRecord } from './decoders.ts'
import {
  resolveSourceConfig,
  SOURCE_OPTION_NAMES,
  type KafkaRecordSourceOptions,
  type KafkaSourceOptions,
  type SourceConfig,
} from './options.ts'
import { openReader } from './reader.ts'
import { sourceState, type KafkaSourceState } from './state.ts'

const OPTIONS = Symbol.for('millrace.kafka.sourceOptions')

/**
 * Reads the values of committed records. Tombstones are counted and skipped.
 *
 * @example
 * const readings = env.fromSource('readings', kafkaSource({ topic: 'readings', format: json<Reading>() }))
 */
export function kafkaSource<T>(options: KafkaSourceOptions<T>): Source<T, KafkaSourceState> {
  const config = resolveSourceConfig(options, SOURCE_OPTION_NAMES, 'kafkaSource')
  const { format } = options
  const source = createSource(
    options,
    config,
    (log) =>
      ({ topic }, cursor) =>
        new ValueDecoder(topic, cursor, format, log),
  )
  return declareCapabilities(source, { format })
}

/**
 * Reads committed records with their key, headers and position, including tombstones.
 *
 * @example
 * const rules = env.fromSource('rules', kafkaRecordSource({ topic: 'rules', format: json<number>() }))
 */
export function kafkaRecordSource<V, K = string>(
  options: KafkaRecordSourceOptions<V, K>,
): Source<KafkaRecord<V, K>, KafkaSourceState> {
  const config = resolveSourceConfig(options, [...SOURCE_OPTION_NAMES, 'keyFormat'], 'kafkaRecordSource')
  const { format, keyFormat = text() as Format<unknown> as Format<K> } = options
  checkFormat(keyFormat, "kafkaRecordSource's keyFormat")
  return createSource(
    options,
    config,
    (log) => (origin, cursor) => new WholeRecordDecoder(origin, cursor, format, keyFormat, log),
  )
}

/** For tools that find a job's topics. Undefined for a connector of another kind. */
export function getSourceOptions(connector: object): KafkaSourceOptions<unknown> | undefined {
  return (connector as { [OPTIONS]?: KafkaSourceOptions<unknown> })[OPTIONS]
}

export function createSource<T>(
  options: object,
  config: SourceConfig,
  createDecoderFactory: (log: Logger) => DecoderFactory<T>,
): Source<T, KafkaSourceState> {
  const { topics, kafka } = config
  const description = Array.isArray(topics) ? `Kafka topic ${topics.join(', ')}` : `Kafka topics like ${String(topics)}`
  const source: Source<T, KafkaSourceState> = {
    description: description + describeOwnBrokers(kafka),
    sharedWork: description,
    endpoints: Array.isArray(topics) ? topics.map((topic) => `Kafka topic ${topic}`) : [description],
    state: sourceState,
    commitLog: config.deadLetterTopic === undefined ? undefined : createCommitLogProvider(kafka),
    deadLetterQueue: createDeadLetterQueue(config),
    lateRecordSink: createLateRecordSinkFactory(kafka),
    getPartitionIndex: (name) => parsePartitionIndex(name, kafka),
    open: (context) => openReader(config, createDecoderFactory(context.log), context),
  }
  return Object.assign(source, { [OPTIONS]: options })
}
