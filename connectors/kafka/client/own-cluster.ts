import { inspect } from 'node:util'
import type { ConnectorSettings } from '../../../core/spi/settings.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { getPartitionName, type TopicPartition } from './partitions.ts'
import { formatAddress, parseBrokers, resolveClientSettings, type KafkaSettings } from './settings.ts'

// The `kafka` option of a source, a sink or a storage.

/** Stands for the job's brokers, which are unknown while the job is built. */
const PLACEHOLDER_BROKERS = ['localhost:9092']

/** Throws `INVALID_OPTION` unless `kafka` is undefined or valid. `optionName` names it in the message. */
export function checkOwnCluster(kafka: KafkaSettings | undefined, optionName: string): void {
  if (kafka === undefined) return
  if (typeof kafka !== 'object' || kafka === null || Array.isArray(kafka)) {
    throw new MillraceError('INVALID_OPTION', `${optionName} must be an object, such as { brokers: ['HOST:PORT'] }`)
  }
  // An unset environment variable must not select the job's cluster.
  if ('brokers' in kafka && !(Array.isArray(kafka.brokers) && kafka.brokers.length > 0)) {
    const actual = typeof kafka.brokers === 'string' ? 'a string' : inspect(kafka.brokers, { depth: 0 })
    throw new MillraceError('INVALID_OPTION', `${optionName}.brokers must be a list of HOST:PORT, not ${actual}`)
  }
  resolveClientSettings({ kafka: { brokers: PLACEHOLDER_BROKERS, ...kafka } }, optionName)
}

/**
 * Applies a connector's `kafka` option to the job's `settings`. With `brokers` it names another cluster, which must not
 * receive the job's credentials, so it inherits only what describes the client. Without, it overrides single settings.
 */
export function applyOwnCluster(settings: ConnectorSettings, kafka: KafkaSettings | undefined): ConnectorSettings {
  if (kafka === undefined) return settings
  const jobKafka: KafkaSettings = settings.kafka ?? {}
  const inherited = kafka.brokers ? { clientId: jobKafka.clientId, rack: jobKafka.rack } : jobKafka
  return { ...settings, kafka: { ...inherited, ...kafka } }
}

/** Returns a copy of `context` whose settings are those of `applyOwnCluster`. */
export function withOwnCluster<Context extends { readonly settings: ConnectorSettings }>(
  context: Context,
  kafka: KafkaSettings | undefined,
): Context {
  return kafka === undefined ? context : { ...context, settings: applyOwnCluster(context.settings, kafka) }
}

/** Returns ` at HOST:PORT,…` for a cluster other than the job's, and otherwise an empty string. */
export function describeOwnBrokers(kafka: KafkaSettings | undefined): string {
  return kafka?.brokers ? ` at ${listBrokers(kafka.brokers).join(',')}` : ''
}

/**
 * Returns what follows a partition's name in a source: `@HOST:PORT` on a cluster of its own, and otherwise nothing. Two
 * clusters often have topics of the same name, and a record's origin must tell them apart.
 */
export function getPartitionSuffix(kafka: KafkaSettings | undefined): string {
  return kafka?.brokers ? `@${listBrokers(kafka.brokers)[0]}` : ''
}

/** The name under which a source with the option `kafka` registers `partition`. */
export function getSourcePartitionName(partition: TopicPartition, kafka: KafkaSettings | undefined): string {
  return getPartitionName(partition) + getPartitionSuffix(kafka)
}

/** Returns the partition in a result of `getSourcePartitionName`, or undefined for another name. */
export function parsePartitionIndex(name: string, kafka: KafkaSettings | undefined): number | undefined {
  const [, index, suffix] = /^[\w.-]+-(\d+)(@.*|)$/.exec(name) ?? []
  return suffix === getPartitionSuffix(kafka) ? Number(index) : undefined
}

function listBrokers(brokers: string[]): string[] {
  return parseBrokers(brokers).map(formatAddress).sort()
}
