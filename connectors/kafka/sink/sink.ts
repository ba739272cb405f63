import type { Sink } from '../../../core/spi/sink.ts'
import { createSinkFormatWaiter } from '../../../core/util/format-waiter.ts'
import { describeOwnBrokers, withOwnCluster } from '../client/own-cluster.ts'
import { createLateRecordSinkFactory } from '../late-records.ts'
import { createCommitLogProvider, withTransactionCluster } from '../transactions/transaction-cluster.ts'
import { openAtLeastOnceDelivery, openExactlyOnceDelivery } from './delivery.ts'
import { RecordEncoder } from './encoder.ts'
import { checkSinkOptions, type KafkaSinkOptions, type PlainKey } from './options.ts'
import { withTableDefaults } from './table-options.ts'
import { TopicLimits } from './topic-limits.ts'
import { KafkaWriter } from './writer.ts'

/**
 * Writes records to Kafka, by default in the transaction that commits the job's checkpoint.
 *
 * @example
 * alerts.sinkTo('out', kafkaSink({ topic: 'alerts', format: json<Alert>(), key: (alert: Alert) => alert.id }))
 */
export function kafkaSink<V, T = V, K = PlainKey>(options: KafkaSinkOptions<T, V, K>): Sink<T> {
  checkSinkOptions(options)
  const { topic, kafka, compression = 'none' } = options
  const isTransactional = options.deliveryGuarantee !== 'at-least-once'
  const fixedTopics = typeof topic === 'string' ? [topic] : []
  return {
    description:
      (typeof topic === 'string' ? `Kafka topic ${topic}` : 'Kafka topics chosen by record') +
      describeOwnBrokers(kafka),
    endpoints: fixedTopics.map((name) => `Kafka topic ${name}`),
    commitLog: isTransactional ? createCommitLogProvider(kafka) : undefined,
    lateRecordSink: createLateRecordSinkFactory(kafka),
    async open(context) {
      const clusterContext = isTransactional ? withTransactionCluster(context) : withOwnCluster(context, kafka)
      const delivery = await (isTransactional
        ? openExactlyOnceDelivery(fixedTopics, context)
        : openAtLeastOnceDelivery(fixedTopics, clusterContext))
      const encoder = new RecordEncoder(
        context.isTableInput ? withTableDefaults(options) : options,
        context.operatorId,
        context.log,
      )
      const limits = context.hasDeadLetters ? new TopicLimits(clusterContext, compression) : undefined
      const waitForFormat = createSinkFormatWaiter(context)
      return new KafkaWriter(encoder, delivery, compression, waitForFormat, context.captureRecord, limits)
    },
  }
}
