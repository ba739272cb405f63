import { inspect } from 'node:util'
import { MillraceError } from '../../../core/util/errors.ts'
import { createMetadataRequest, Metadata } from './apis/cluster.ts'
import type { Cluster } from './cluster.ts'
import type { Coordinator } from './coordinator.ts'
import { BrokerError, checkErrorCode, KafkaErrorCode, hasKafkaCode } from './errors.ts'
import { describePartition, type TopicPartition } from './partitions.ts'
import { resolveTopicId } from './topic-ids.ts'
import type { ResponseOf } from './wire.ts'

export type TopicInfo = ResponseOf<typeof Metadata>['topics'][number]
export type Leader = Pick<TopicInfo['partitions'][number], 'leader' | 'leaderEpoch'>

// Topic metadata propagates asynchronously, so a topic counts as missing only after one of these timeouts.
const NEW_TOPIC_TIMEOUT_MS = 1000
const AUTO_CREATION_TIMEOUT_MS = 5000
const DELETED_TOPIC_TIMEOUT_MS = 10_000

export function checkTopicName(name: unknown, option: string): string {
  if (typeof name === 'string' && /^(?!\.\.?$)[\w.-]{1,249}$/.test(name)) return name
  throw new MillraceError(
    'INVALID_OPTION',
    `${option} must be a topic name (up to 249 letters, digits, '.', '_' and '-'), not ${inspect(name)}`,
  )
}

/** A client's cache of topic metadata: ids, partitions and leaders. */
export class Topics {
  private readonly metadataByName = new Map<string, TopicInfo>()
  /** Also of the topics that are missing now. */
  private readonly knownIds = new Map<string, string>()
  private readonly missingSince = new Map<string, number>()

  constructor(readonly cluster: Cluster) {}

  /** As of the last refresh. */
  get(name: string): TopicInfo | undefined {
    return this.metadataByName.get(name)
  }

  /** Returns the cached leader. Throws a retriable error if the partition has none. */
  getLeader(target: TopicPartition): Leader {
    const info = this.metadataByName.get(target.topic)?.partitions[target.partition]
    if (info && info.leader >= 0) return info
    throw new BrokerError(
      info ? KafkaErrorCode.LEADER_NOT_AVAILABLE : KafkaErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
      `serve ${describePartition(target)}`,
    )
  }

  isDeleted(name: string): boolean {
    return this.isMissingFor(name, DELETED_TOPIC_TIMEOUT_MS)
  }

  /** As of the last refresh, or -1 for an unknown partition. */
  getLeaderEpoch({ topic, partition }: TopicPartition): number {
    return this.metadataByName.get(topic)?.partitions[partition]?.leaderEpoch ?? -1
  }

  /**
   * Refreshes `names`, or by default all topics that the user may describe, and returns those that exist. Does not
   * retry.
   */
  async refresh(names?: Iterable<string>, allowAutoCreation = false): Promise<TopicInfo[]> {
    const { topics } = await this.cluster.fetchMetadata(createMetadataRequest(names, allowAutoCreation))
    return this.cacheTopics(topics)
  }

  /** As `refresh`, but a topic that the user may not describe counts as missing. Asks `coordinator`, if given. */
  async refreshVisible(names?: Iterable<string>, coordinator?: Coordinator): Promise<TopicInfo[]> {
    const request = createMetadataRequest(names, false)
    const { topics } = await (coordinator?.send(Metadata, request, (response) => response) ??
      this.cluster.fetchMetadata(request))
    for (const topic of topics) {
      if (topic.error === KafkaErrorCode.TOPIC_AUTHORIZATION_FAILED)
        topic.error = KafkaErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    }
    return this.cacheTopics(topics)
  }

  /** Retries during an outage, and throws `NOT_FOUND` for a topic that does not exist. */
  require(names: string[], { autoCreate = false } = {}): Promise<TopicInfo[]> {
    return this.cluster.retry(async () => {
      const topics = await this.refresh(names, autoCreate)
      const missing = names.find((name) => !this.metadataByName.has(name))
      if (missing === undefined) return topics
      if (!this.isMissingFor(missing, autoCreate ? AUTO_CREATION_TIMEOUT_MS : NEW_TOPIC_TIMEOUT_MS)) {
        throw new MillraceError('UNREACHABLE', `The topic '${missing}' does not exist yet`)
      }
      throw new MillraceError('NOT_FOUND', `The Kafka topic '${missing}' does not exist. Create it, or check its name`)
    })
  }

  /** Retries `attempt`, and refreshes the leaders of the topics in `names` after each failure. */
  retryWithLeaders<T>(names: string[], attempt: () => Promise<T>): Promise<T> {
    let isStale = false
    return this.cluster.retry(async () => {
      if (isStale) await this.refresh(names)
      const deleted = names.find((name) => this.isDeleted(name))
      if (deleted !== undefined) throw new MillraceError('NOT_FOUND', `The Kafka topic '${deleted}' has been deleted`)
      return attempt().catch((error: unknown) => {
        isStale = !hasKafkaCode(error, KafkaErrorCode.CONCURRENT_TRANSACTIONS)
        throw error
      })
    })
  }

  private isMissingFor(name: string, durationMs: number): boolean {
    return performance.now() - (this.missingSince.get(name) ?? Infinity) >= durationMs
  }

  private cacheTopics(topics: TopicInfo[]): TopicInfo[] {
    for (const topic of topics) this.cacheTopic(topic)
    return topics.filter(({ error }) => error === 0)
  }

  private cacheTopic(topic: TopicInfo): void {
    const { name, error } = topic
    if (error === KafkaErrorCode.UNKNOWN_TOPIC_OR_PARTITION) {
      this.metadataByName.delete(name)
      if (!this.missingSince.has(name)) this.missingSince.set(name, performance.now())
      return
    }
    checkErrorCode(error, `describe the topic '${name}'`)
    topic.partitions.sort((a, b) => a.partition - b.partition)
    topic.id = resolveTopicId(topic, this.knownIds.get(name))
    this.knownIds.set(name, topic.id)
    this.metadataByName.set(name, topic)
    this.missingSince.delete(name)
  }
}
