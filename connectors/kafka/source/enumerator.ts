import { crc32c } from '@node-rs/crc32'
import { MillraceError } from '../../../core/util/errors.ts'
import { mayBeSameTopic } from '../client/topic-ids.ts'
import type { TopicInfo, Topics } from '../client/topics.ts'
import type { IdentifiedPartition } from '../fetch/partition-buffer.ts'
import { isInternalTopic } from '../transactions/names.ts'
import type { SourceConfig } from './options.ts'
import { checkOffsetChoice, resolveStartingOffsets, resolveStoppingOffsets } from './resolve-offsets.ts'
import type { IdentifiedSplit, KafkaSourceContext } from './state.ts'

/**
 * Returns the index of the subtask that owns a new partition. Subtasks fetch metadata at different times, so the result
 * must not depend on which other partitions exist.
 */
export function getSplitOwner(
  subscription: string[] | RegExp,
  topic: string,
  partition: number,
  parallelism: number,
): number {
  const startIndex = Array.isArray(subscription)
    ? Math.floor((subscription.indexOf(topic) * parallelism) / subscription.length)
    : crc32c(topic)
  return (startIndex + partition) % parallelism
}

/** Decides which partitions one subtask reads, and from where to where. */
export class KafkaSourceEnumerator {
  /** The partitions that are assigned to any subtask, by `getPartitionKey`. */
  private readonly knownPartitions = new Set<string>()
  /** The id that each topic had when it was first seen. */
  private readonly firstTopicIds = new Map<string, string>()
  /** The topics that have been seen under two ids. Subtasks notice that at different moments. */
  readonly recreatedTopics = new Set<string>()

  constructor(
    private readonly config: SourceConfig,
    private readonly topics: Topics,
    private readonly context: KafkaSourceContext<unknown>,
  ) {}

  async getInitialSplits(): Promise<IdentifiedSplit[]> {
    const { config, topics, context } = this
    const initialTopics = await this.listInitialTopics()
    this.checkPartitionCounts(initialTopics)
    const existing = listPartitions(initialTopics)
    if (context.isRestored)
      return this.resolveStopOffsets([
        ...this.restoreSplits(),
        ...this.assignNewPartitions(existing).map(createEarliestSplit),
      ])
    await checkOffsetChoice(topics, config, 'startingOffsets', existing)
    await checkOffsetChoice(topics, config, 'stoppingOffsets', existing)
    const assigned = this.assignNewPartitions(existing)
    const offsets = await resolveStartingOffsets(topics, assigned, config.startingOffsets)
    return this.resolveStopOffsets(
      assigned.map((partition, index) => {
        const offset = offsets[index]
        return offset === undefined ? createEarliestSplit(partition) : { ...partition, offset }
      }),
    )
  }

  /** Returns the new partitions that are assigned to this subtask. */
  async discoverSplits(): Promise<IdentifiedSplit[]> {
    const topics = await this.listTopics()
    // A broker's metadata may trail that of the one that answered before.
    const declaredCount = this.context.partitionAssignment?.partitionCount ?? 0
    this.checkPartitionCounts(topics.filter(({ partitions }) => partitions.length > declaredCount))
    return this.assignNewPartitions(listPartitions(topics)).map(createEarliestSplit)
  }

  /** Returns the partitions that the `partitionAssignment` gives to other subtasks. */
  listOtherPartitions(): IdentifiedPartition[] {
    const topics = Array.from(this.firstTopicIds.keys(), (name) => this.topics.get(name) ?? []).flat()
    return listPartitions(topics).filter((partition) => !this.isOwner(partition))
  }

  private checkPartitionCounts(topics: TopicInfo[]): void {
    const declaredCount = this.context.partitionAssignment?.partitionCount
    const topic = declaredCount && topics.find(({ partitions }) => partitions.length !== declaredCount)
    if (!topic) return
    throw new MillraceError(
      'INVALID_JOB',
      `Kafka topic ${topic.name} has ${topic.partitions.length} partitions, and a keyBy declares the partitionCount ` +
        `${declaredCount}. Correct the count. If partitions were added, first run the job without partitionedBy until ` +
        'it has read all records from before that change. The state is kept',
    )
  }

  private isOwner({ topic, partition }: IdentifiedPartition): boolean {
    const { subtaskIndex, parallelism, partitionAssignment } = this.context
    const owner =
      partitionAssignment?.getOwner(partition) ?? getSplitOwner(this.config.topics, topic, partition, parallelism)
    return owner === subtaskIndex
  }

  /** A job that skips lost data must be able to start again after a topic of its list was deleted. */
  private async listInitialTopics(): Promise<TopicInfo[]> {
    const { config, topics, context } = this
    const names = Array.isArray(config.topics) ? config.topics : undefined
    if (names && !(config.skipsLostData && context.isRestored)) return topics.require(names)
    const found = await this.listTopics()
    const missing = names?.filter((name) => !topics.get(name)) ?? (found.length === 0 ? [config.topics] : [])
    if (missing.length > 0)
      context.log.warn({}, `No Kafka topic matches ${missing.join(', ')}. It is read if it appears`)
    return found
  }

  private async listTopics(): Promise<TopicInfo[]> {
    const names = Array.isArray(this.config.topics) ? this.config.topics : undefined
    const topics = await this.topics.cluster.retry(() => this.topics.refresh(names))
    return names ? topics : topics.filter(({ name, isInternal }) => !isInternal && this.subscribesTo(name))
  }

  private subscribesTo(topic: string): boolean {
    const { topics, deadLetterTopic } = this.config
    if (Array.isArray(topics)) return topics.includes(topic)
    return topics.test(topic) && topic !== deadLetterTopic && !isInternalTopic(topic)
  }

  private restoreSplits(): IdentifiedSplit[] {
    const { state, log } = this.context
    const known = state.partitions
      .get()
      .filter(({ topic }) => this.subscribesTo(topic))
      .map((partition) => this.withCurrentTopicId(partition))
    // A split without a `topicId` was saved before its topic was recreated, so the older id must be registered first.
    const isCurrent = ({ topic, topicId }: IdentifiedPartition): number =>
      Number(this.topics.get(topic)?.id === topicId)
    for (const partition of known.toSorted((a, b) => isCurrent(a) - isCurrent(b))) this.registerPartition(partition)
    const leaderEpochs = new Map(
      known.map((each) => [`${getPartitionKey(each)}@${each.reached?.offset}`, each.reached?.leaderEpoch]),
    )
    return state.offsets.get().flatMap((split) => {
      if (split.topicId !== undefined) this.recreatedTopics.add(split.topic)
      if (this.subscribesTo(split.topic)) {
        const identified = this.withCurrentTopicId({ topicId: this.firstTopicIds.get(split.topic)!, ...split })
        return [{ ...identified, leaderEpoch: leaderEpochs.get(`${getPartitionKey(identified)}@${split.offset}`) }]
      }
      log.info(split, 'The source no longer reads this partition, and discards its offset')
      return []
    })
  }

  /** The server may have gained or lost topic ids since `partition` was saved. */
  private withCurrentTopicId<Saved extends IdentifiedPartition>(partition: Saved): Saved {
    const topicId = this.topics.get(partition.topic)?.id
    return topicId !== undefined && mayBeSameTopic(topicId, partition.topicId) ? { ...partition, topicId } : partition
  }

  private assignNewPartitions(existing: IdentifiedPartition[]): IdentifiedPartition[] {
    const newPartitions = existing.filter((partition) => !this.knownPartitions.has(getPartitionKey(partition)))
    for (const partition of newPartitions) this.registerPartition(partition)
    return newPartitions.filter((partition) => this.isOwner(partition))
  }

  private registerPartition(partition: IdentifiedPartition): void {
    const { topic, topicId } = partition
    this.knownPartitions.add(getPartitionKey(partition))
    if (!this.firstTopicIds.has(topic)) this.firstTopicIds.set(topic, topicId)
    if (this.firstTopicIds.get(topic) !== topicId) this.recreatedTopics.add(topic)
  }

  /** Sets each split's `stopOffset`. A restored one is kept for as long as the source is bounded. */
  private async resolveStopOffsets(splits: IdentifiedSplit[]): Promise<IdentifiedSplit[]> {
    const choice = this.config.stoppingOffsets
    if (choice === undefined) return splits.map((split) => ({ ...split, stopOffset: undefined }))
    const unresolved = splits.filter(({ stopOffset }) => stopOffset === undefined)
    const offsets = unresolved.length > 0 ? await resolveStoppingOffsets(this.topics, unresolved, choice) : []
    const ends = new Map(unresolved.map((split, index) => [split, offsets[index]]))
    return splits.map((split) => ({ ...split, stopOffset: split.stopOffset ?? ends.get(split) }))
  }
}

function listPartitions(topics: TopicInfo[]): IdentifiedPartition[] {
  return topics.flatMap(({ name, id, partitions }) =>
    partitions.map(({ partition }) => ({ topic: name, topicId: id, partition })),
  )
}

function getPartitionKey({ topicId, partition }: IdentifiedPartition): string {
  return topicId + partition
}

function createEarliestSplit(partition: IdentifiedPartition): IdentifiedSplit {
  return { ...partition, offset: 0, fromEarliest: true }
}
