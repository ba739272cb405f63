import type { CheckpointStorage, StorageContext, StorageDescriptor } from '../../../core/spi/storage.ts'
import { checkOptionNames } from '../../../core/util/options.ts'
import { checkOwnCluster, describeOwnBrokers, withOwnCluster } from '../client/own-cluster.ts'
import type { KafkaSettings } from '../client/settings.ts'

/** The options of `kafkaStorage`. */
export interface KafkaStorageOptions {
  /** A cluster other than the job's. With `--cluster` these settings must be plain data. */
  kafka?: KafkaSettings
}

/**
 * Returns a checkpoint storage in two Kafka topics for each job. `--checkpoints kafka` is `kafkaStorage()`.
 *
 * @example
 * const options: RunOptions = { checkpoints: kafkaStorage({ kafka: { brokers: ['kafka-2.example.com:9092'] } }) }
 */
export function kafkaStorage(options: KafkaStorageOptions = {}): StorageDescriptor<KafkaStorageOptions> {
  checkOptionNames(options, ['kafka'], 'kafkaStorage')
  checkOwnCluster(options.kafka, "kafkaStorage's kafka")
  return { kind: 'storage', description: `kafka${describeOwnBrokers(options.kafka)}`, module: import.meta.url, options }
}

export async function openStorage({ kafka }: KafkaStorageOptions, context: StorageContext): Promise<CheckpointStorage> {
  const { KafkaStorage } = await import('./storage.ts')
  return new KafkaStorage(withOwnCluster(context, kafka))
}
