import { inspect } from 'node:util'
import { isDate, isRegExp } from 'node:util/types'
import { toTimerMillis, type Duration } from '../../../core/util/duration.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import type { Format } from '../../../core/spi/format.ts'
import { checkOptionNames, checkOneOf, checkPositiveInteger } from '../../../core/util/options.ts'
import { checkFormat } from '../../../core/formats/check-format.ts'
import { checkOwnCluster } from '../client/own-cluster.ts'
import type { PartitionOffset } from '../client/partitions.ts'
import type { KafkaSettings } from '../client/settings.ts'
import { checkTopicName } from '../client/topics.ts'
import { MAX_BATCH_BYTES } from '../records/layout.ts'

/** Selects offsets by timestamp, from a consumer group's committed offsets, or explicitly for each partition. */
export type OffsetChoice = { timestamp: number | Date } | { group: string } | readonly PartitionOffset[]

/** The options of `kafkaSource`. */
export interface KafkaSourceOptions<T> {
  /** A topic name, a list of names, or a pattern that also matches topics created later. */
  topic: string | readonly string[] | RegExp
  /** Decodes the value. */
  format: Format<T>
  /** The connection settings for a cluster other than the job's. Without `brokers`, they override single settings. */
  kafka?: KafkaSettings
  /** Where a job with no saved offsets starts. Partitions that this leaves out start at earliest, as by default. */
  startingOffsets?: 'earliest' | 'latest' | OffsetChoice
  /** Makes the source bounded: it ends before these offsets. Partitions that this leaves out end at latest. */
  stoppingOffsets?: 'latest' | OffsetChoice
  /** Receives bad records, in the transaction of the job's output, and so on its cluster. Without it, a bad record fails the job. */
  deadLetterTopic?: string
  /** Offsets are copied to this group for lag tools. The job's name by default; `false` for none. */
  groupId?: string | false
  /** How often to look for new topics and partitions. 10 seconds by default. */
  discoveryInterval?: Duration
  /** What to do when unread records are gone from Kafka: `'fail'` (the default), or `'skip'` with a warning. */
  onDataLoss?: 'fail' | 'skip'
  /** The maximum decompressed size of one batch. Default: 64 MiB. */
  maxBatchBytes?: number
}

/** The options of `kafkaRecordSource`. */
export interface KafkaRecordSourceOptions<V, K = string> extends KafkaSourceOptions<V> {
  /** Decodes the key. Default: `text()`. */
  keyFormat?: Format<K>
}

/** The validated options of a source, with defaults applied. */
export interface SourceConfig extends Pick<
  KafkaSourceOptions<unknown>,
  'kafka' | 'stoppingOffsets' | 'deadLetterTopic' | 'groupId'
> {
  readonly topics: string[] | RegExp
  readonly startingOffsets: NonNullable<KafkaSourceOptions<unknown>['startingOffsets']>
  readonly discoveryInterval: number
  readonly skipsLostData: boolean
  readonly maxBatchBytes: number
}

export const SOURCE_OPTION_NAMES = [
  'topic',
  'format',
  'kafka',
  'startingOffsets',
  'stoppingOffsets',
  'deadLetterTopic',
  'groupId',
  'discoveryInterval',
  'onDataLoss',
  'maxBatchBytes',
]

export function resolveSourceConfig(
  options: KafkaSourceOptions<unknown>,
  names: string[],
  functionName: string,
): SourceConfig {
  checkOptionNames(options ?? {}, names, functionName)
  const topics = parseSubscription(options?.topic, `${functionName}'s topic`)
  checkFormat(options.format, functionName)
  checkOwnCluster(options.kafka, `${functionName}'s kafka`)
  const { kafka, startingOffsets = 'earliest', stoppingOffsets, deadLetterTopic, groupId } = options
  checkOffsets(startingOffsets, ['earliest', 'latest'], `${functionName}'s startingOffsets`)
  if (stoppingOffsets !== undefined) checkOffsets(stoppingOffsets, ['latest'], `${functionName}'s stoppingOffsets`)
  if (deadLetterTopic !== undefined) checkDeadLetterTopic(deadLetterTopic, topics, `${functionName}'s deadLetterTopic`)
  if (groupId !== undefined && groupId !== false && !isNonEmptyString(groupId)) {
    throw new MillraceError(
      'INVALID_OPTION',
      `${functionName}'s groupId must be a name or false, not ${inspect(groupId)}`,
    )
  }
  return {
    topics,
    kafka,
    startingOffsets,
    stoppingOffsets,
    deadLetterTopic,
    groupId,
    discoveryInterval: toTimerMillis(options.discoveryInterval ?? '10s', `${functionName}'s discoveryInterval`),
    skipsLostData:
      checkOneOf(options.onDataLoss ?? 'fail', ['fail', 'skip'], `${functionName}'s onDataLoss`) === 'skip',
    maxBatchBytes: checkPositiveInteger(
      options.maxBatchBytes ?? MAX_BATCH_BYTES,
      `${functionName}'s maxBatchBytes`,
      2 ** 30,
    ),
  }
}

function parseSubscription(topic: unknown, name: string): string[] | RegExp {
  // The flags `g` and `y` make a regular expression stateful.
  if (isRegExp(topic)) return new RegExp(topic.source, topic.flags.replace(/[gy]/g, ''))
  const names: unknown[] = Array.isArray(topic) && topic.length > 0 ? topic : [topic]
  return [...new Set(names.map((each) => checkTopicName(each, name)))]
}

function checkDeadLetterTopic(topic: string, subscription: string[] | RegExp, name: string): void {
  checkTopicName(topic, name)
  if (!Array.isArray(subscription) || !subscription.includes(topic)) return
  throw new MillraceError('INVALID_OPTION', `${name} must not be '${topic}', which the source reads`)
}

function checkOffsets(choice: unknown, keywords: string[], name: string): void {
  if (keywords.includes(choice as string) || isOffsetChoice(choice)) return
  const choices = `${keywords.map((word) => `'${word}'`).join(', ')}, { timestamp }, { group }`
  throw new MillraceError(
    'INVALID_OPTION',
    `${name} must be ${choices} or a list of { topic, partition, offset }, not ${inspect(choice)}`,
  )
}

function isOffsetChoice(choice: unknown): boolean {
  if (Array.isArray(choice)) {
    return choice.every(
      (entry?: Partial<PartitionOffset>) =>
        isNonEmptyString(entry?.topic) && isNonNegativeInteger(entry?.partition) && isNonNegativeInteger(entry?.offset),
    )
  }
  if (Object.keys(choice ?? {}).length !== 1) return false
  const { timestamp, group } = choice as Record<string, unknown>
  return isNonEmptyString(group) || isNonNegativeInteger(isDate(timestamp) ? timestamp.getTime() : timestamp)
}

function isNonEmptyString(value: unknown): boolean {
  return typeof value === 'string' && value !== ''
}

function isNonNegativeInteger(value: unknown): boolean {
  return Number.isSafeInteger(value) && (value as number) >= 0
}
