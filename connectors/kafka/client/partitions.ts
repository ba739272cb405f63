import { MillraceError } from '../../../core/util/errors.ts'

export interface TopicPartition {
  readonly topic: string
  readonly partition: number
}

/** An offset in one partition of a topic. */
export interface PartitionOffset extends TopicPartition {
  readonly offset: number
}

export function getPartitionName({ topic, partition }: TopicPartition): string {
  return `${topic}-${partition}`
}

/** The inverse of `getPartitionName`. Returns undefined for a name of another form. */
export function parsePartitionName(name: string): TopicPartition | undefined {
  const match = /^([\w.-]+)-(\d+)(?:@|$)/.exec(name)
  return match ? { topic: match[1]!, partition: Number(match[2]) } : undefined
}

/** Formats a partition for log and error messages. */
export function describePartition({ topic, partition }: TopicPartition): string {
  return `topic '${topic}', partition ${partition}`
}

export function getTopicNames(partitions: Iterable<TopicPartition>): string[] {
  return [...new Set(Array.from(partitions, ({ topic }) => topic))]
}

/** Nests partitions under their topics, as requests do. */
export function groupByTopic<T extends TopicPartition, Entry>(
  items: Iterable<T>,
  toEntry: (item: T) => Entry,
): { name: string; partitions: Entry[] }[] {
  return Array.from(
    Map.groupBy(items, ({ topic }) => topic),
    ([name, group]) => ({ name, partitions: group.map(toEntry) }),
  )
}

/** The inverse of `groupByTopic`, for a response. */
function flattenTopics<Entry>(topics: { name: string; partitions: Entry[] }[]): (Entry & { topic: string })[] {
  return topics.flatMap(({ name, partitions }) => partitions.map((entry) => ({ topic: name, ...entry })))
}

/** The response's entry for each of `requested`, in that order. Throws a retriable error if one is missing. */
export function matchPartitions<Entry extends { partition: number }>(
  requested: readonly TopicPartition[],
  topics: { name: string; partitions: Entry[] }[],
): (Entry & { topic: string })[] {
  const entries = new Map(flattenTopics(topics).map((entry) => [getPartitionName(entry), entry]))
  return requested.map((each) => requireEntry(entries.get(getPartitionName(each)), describePartition(each)))
}

/** A response may omit what was requested, as a throttled one does. That is a retriable error. */
export function requireEntry<Entry>(entry: Entry | undefined, subject: string): Entry {
  if (entry === undefined) throw new MillraceError('UNREACHABLE', `Kafka's response has no entry for ${subject}`)
  return entry
}
