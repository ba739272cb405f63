import { hash } from 'node:crypto'
import { DeadLetterHeader } from '../../connectors/kafka/dead-letter-headers.ts'
import type { NewRecord, StoredRecord, TopicClient } from '../../connectors/kafka/tools/topic-client.ts'
import { getDeadLetterTopic, getLateTopic } from '../../connectors/kafka/transactions/names.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import { checkPositiveInteger } from '../../core/util/options.ts'
import { isLateRecordSink } from '../../runtime/plan/late-record-sinks.ts'
import {
  resolveTopic,
  toPayload,
  withTopicClient,
  type Payload,
  type ResolvedTopic,
  type TopicOptions,
  type TopicRole,
} from './topics.ts'

export interface DeadLetterOptions extends TopicOptions {
  all?: boolean
  late?: boolean
  limit?: number
  to?: string
  dryRun?: boolean
}

/** An element of the output of `dead-letters list --json`, so its property names are stable. */
export interface DeadLetter {
  readonly partition: number
  readonly offset: number
  readonly time: Date
  readonly origin: { topic: string; partition: number; offset: number } | undefined
  /** The operator that rejected the record. */
  readonly step: string | undefined
  readonly reason: string | undefined
  /** Set if the record's topic no longer had it when it failed, so that the letter has no key or value. */
  readonly isRecordDeleted?: true
  readonly key: Payload
  readonly value: Payload
  readonly headers: Record<string, Payload | Payload[]>
}

const LATE_RECORDS: TopicRole = {
  name: 'late-record',
  isWritten: true,
  listTopics: () => [],
  getDefaultTopic: (jobName, executionPlan) =>
    executionPlan.nodes.some(isLateRecordSink) ? getLateTopic(jobName) : undefined,
}
const DEAD_LETTERS: TopicRole = {
  ...LATE_RECORDS,
  name: 'dead-letter',
  listTopics: ({ deadLetterTopic }) => (deadLetterTopic ? [deadLetterTopic] : []),
}
/** A late record's event time is kept, since its value may not hold it. */
const ADDED_HEADERS = new Set<string>(
  Object.values(DeadLetterHeader).filter((name) => name !== DeadLetterHeader.eventTime),
)

const MAX_REMEMBERED_LETTERS = 500_000

/** Calls `visit` with each batch of dead letters that have not been replayed, or with all of them if `all` is set. */
export function listDeadLetters(
  topicOrJob: string | undefined,
  options: DeadLetterOptions,
  visit: (letters: DeadLetter[]) => Promise<void>,
): Promise<void> {
  return forEachPendingBatch(topicOrJob, options, (letters) => visit(letters.map(toDeadLetter)))
}

/** Commits the replay offset after each write, so an interrupted replay repeats at most its last batch. */
export async function replayDeadLetters(
  topicOrJob: string | undefined,
  options: DeadLetterOptions,
): Promise<{ replayed: number; to: string[]; dryRun: boolean; skipped?: number; duplicates?: number }> {
  const { dryRun = false } = options
  const destinations = new Set<string>()
  let count = 0
  let skipped = 0
  let duplicates = 0
  const isFirstOfRecord = createDuplicateFilter()
  await forEachPendingBatch(topicOrJob, options, async (letters, client, resolvedTopic) => {
    // A letter without its record would be replayed as a tombstone.
    const complete = letters.filter((letter) => !isRecordDeleted(letter))
    const replayable = complete.filter(isFirstOfRecord)
    const bySource = Map.groupBy(replayable, (letter) =>
      options.to === undefined ? getHeader(letter, 'source') : undefined,
    )
    const writes = Array.from(bySource, ([sourceId, group]) => ({
      records: group.map((letter) => createReplayRecord(letter, options.to)),
      settings: sourceId === undefined ? undefined : requireSourceSettings(resolvedTopic, sourceId),
    }))
    skipped += letters.length - complete.length
    duplicates += complete.length - replayable.length
    for (const { topic } of writes.flatMap(({ records }) => records)) destinations.add(topic)
    count += replayable.length
    if (dryRun) return
    for (const { records, settings } of writes)
      await (settings
        ? withTopicClient({ settings }, (sourceClient) => sourceClient.write(records))
        : client.write(records))
    const { topic, partition, offset } = letters.at(-1)!
    await client.commitOffset(getReplayGroupId(topic), { topic, partition, offset: offset + 1 })
  })
  return {
    replayed: count,
    to: [...destinations],
    dryRun,
    ...(skipped > 0 && { skipped }),
    ...(duplicates > 0 && { duplicates }),
  }
}

/**
 * Returns a predicate that accepts one letter of each source record, which may have failed on several tasks of a cluster.
 * Late records all pass, since they are an operator's input and not the source's.
 */
function createDuplicateFilter(): (letter: StoredRecord) => boolean {
  const seenIds = new Set<string>()
  return (letter) => {
    const origin = getOrigin(letter)
    if (origin === undefined || getHeader(letter, 'eventTime') !== undefined) return true
    // A topic that was recreated has other records at the same offsets.
    const digests = [letter.key, letter.value].map((bytes) => hash('sha256', bytes ?? ''))
    const id = hash('sha256', JSON.stringify([getHeader(letter, 'source'), origin, digests]), 'base64')
    if (seenIds.has(id)) return false
    if (seenIds.size === MAX_REMEMBERED_LETTERS) seenIds.clear()
    seenIds.add(id)
    return true
  }
}

/**
 * Visits the dead letters that have not been replayed. Those that a replay itself causes are left for the next call.
 */
async function forEachPendingBatch(
  argument: string | undefined,
  options: DeadLetterOptions,
  visit: (letters: StoredRecord[], client: TopicClient, resolvedTopic: ResolvedTopic) => Promise<void>,
): Promise<void> {
  const topicOrJob = argument ?? options.topic
  if (topicOrJob === undefined)
    throw new MillraceError('INVALID_OPTION', "Name the dead-letter topic, or the job's file")
  let remainingCount = options.limit === undefined ? Infinity : checkPositiveInteger(options.limit, 'limit')
  const resolvedTopic = await resolveTopic(topicOrJob, options.late ? LATE_RECORDS : DEAD_LETTERS, options)
  await withTopicClient(resolvedTopic, async (client) => {
    const { topic, isDefault } = await resolveJobName(client, resolvedTopic, options.late === true)
    const partitions = await client.listPartitions(topic).catch((error: unknown) => {
      // A job creates that topic at its first late record.
      if (isDefault && hasCode(error, 'NOT_FOUND')) return []
      throw error
    })
    if (partitions.length === 0) return
    const from = options.all ? [] : await client.fetchCommittedOffsets(getReplayGroupId(topic), partitions)
    for await (const letters of client.read(partitions, from)) {
      if (letters.length > 0) await visit(letters.slice(0, remainingCount), client, resolvedTopic)
      if ((remainingCount -= letters.length) <= 0) return
    }
  })
}

/** The job of `millrace alerts` has no file, so its name stands for its default dead-letter topic, or that of late records. */
async function resolveJobName(
  client: TopicClient,
  resolvedTopic: ResolvedTopic,
  isLate: boolean,
): Promise<ResolvedTopic> {
  const { topic: name, format, isDefault, settings } = resolvedTopic
  if (format || isDefault || !(await client.hasVisibleTopic(getDeadLetterTopic(name)))) return resolvedTopic
  return { topic: isLate ? getLateTopic(name) : getDeadLetterTopic(name), isDefault: true, settings }
}

/** For a source that reads from another cluster than the one with its dead letters. */
function requireSourceSettings({ topic, getSourceSettings }: ResolvedTopic, sourceId: string): ConnectorSettings {
  const settings = getSourceSettings?.(sourceId)
  if (settings) return settings
  throw new MillraceError(
    'INVALID_OPTION',
    `'${topic}' holds dead letters of the source '${sourceId}', which reads from another cluster. Pass the file of a ` +
      'job that has this source, or name a topic on this cluster with --to',
  )
}

function getReplayGroupId(topic: string): string {
  return `millrace-replay-${topic}`
}

function getHeader({ headers }: StoredRecord, name: keyof typeof DeadLetterHeader): string | undefined {
  return headers.findLast(([headerName]) => headerName === DeadLetterHeader[name])?.[1]?.toString()
}

function isRecordDeleted(letter: StoredRecord): boolean {
  return getHeader(letter, 'recordDeleted') !== undefined
}

function getOrigin(letter: StoredRecord): DeadLetter['origin'] {
  const [topic, partition, offset] = (['topic', 'partition', 'offset'] as const).map((name) => getHeader(letter, name))
  if (topic === undefined || !/^\d{1,9}$/.test(partition ?? '')) return undefined
  return { topic, partition: Number(partition), offset: Number(offset) }
}

function getOriginalHeaders({ headers }: StoredRecord): StoredRecord['headers'] {
  return headers.filter(([name]) => !ADDED_HEADERS.has(name))
}

function toDeadLetter(letter: StoredRecord): DeadLetter {
  const { partition, offset, timestamp, key, value } = letter
  const headers = Array.from(
    Map.groupBy(getOriginalHeaders(letter), ([name]) => name),
    ([name, all]) =>
      [name, all.length === 1 ? toPayload(all[0]![1]) : all.map(([, bytes]) => toPayload(bytes))] as const,
  )
  return {
    partition,
    offset,
    time: new Date(timestamp),
    origin: getOrigin(letter),
    step: getHeader(letter, 'operator'),
    reason: getHeader(letter, 'reason'),
    ...(isRecordDeleted(letter) && { isRecordDeleted: true }),
    key: toPayload(key),
    value: toPayload(value),
    headers: Object.fromEntries(headers),
  }
}

function createReplayRecord(letter: StoredRecord, to: string | undefined): NewRecord {
  if (to === undefined && getHeader(letter, 'eventTime') !== undefined) {
    throw new MillraceError(
      'INVALID_OPTION',
      `'${letter.topic}' holds late records, as their operator got them, and they would be late again. ` +
        'Name a topic to copy them to with --to',
    )
  }
  const destination = to === undefined ? getOrigin(letter) : { topic: to }
  if (destination) return { ...destination, key: letter.key, value: letter.value, headers: getOriginalHeaders(letter) }
  throw new MillraceError(
    'BAD_RECORD',
    `The record at ${letter.topic}-${letter.partition}, offset ${letter.offset} does not say where it came from, so ` +
      'it is no dead letter of a job. Check the topic, or name a destination with --to',
  )
}
