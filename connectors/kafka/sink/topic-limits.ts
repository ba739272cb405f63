import { Cluster, type ClusterContext } from '../client/cluster.ts'
import { fetchTopicConfig } from '../client/topic-creation.ts'
import { Topics } from '../client/topics.ts'
import { BatchBuilder, RECORD_OVERHEAD_BYTES } from '../records/batch-builder.ts'
import { COMPRESSIONS, type Compression } from '../records/codecs/index.ts'
import { HEADER_BYTES } from '../records/layout.ts'

/** Older limits are fetched again before they refuse a record. */
const MAX_AGE_MS = 10_000
const NO_IDENTITY = { producerId: -1, epoch: -1, sequence: -1, transactional: false }

interface Limits {
  readonly maxBatchBytes: number
  readonly requiresKey: boolean
  /** By `performance.now()`. */
  readonly fetchTime: number
}

/**
 * Finds the records that a broker would refuse before they are sent, while each can still be dead-lettered. A topic
 * whose configuration the user may not describe has no limits here.
 */
export class TopicLimits {
  private readonly limitsByTopic = new Map<string, Limits>()
  private topics: Topics | undefined

  constructor(
    private readonly context: ClusterContext,
    private readonly compression: Compression,
  ) {}

  /** Whether `topic` is known to accept a record of `size` bytes. If not, `findRefusal` decides. */
  isAccepted(topic: string, size: number, hasKey: boolean): boolean {
    const limits = this.limitsByTopic.get(topic)
    if (limits === undefined || (limits.requiresKey && !hasKey)) return false
    return size + RECORD_OVERHEAD_BYTES + HEADER_BYTES <= limits.maxBatchBytes
  }

  /** Returns why `topic` would refuse the record whose key, value and headers are `body`, if it would. */
  async findRefusal(topic: string, body: Buffer, hasKey: boolean): Promise<string | undefined> {
    const { maxBatchBytes, requiresKey } = await this.getLimits(topic)
    if (this.isAccepted(topic, body.length, hasKey)) return undefined
    if (requiresKey && !hasKey) return 'It has no key, which a compacted topic requires'
    // The limit applies to a batch after compression.
    const batch = new BatchBuilder(COMPRESSIONS.indexOf(this.compression))
    batch.add({ timestamp: 0, bytes: body, bodyStart: 0, recordEnd: body.length })
    const { length } = await batch.build(NO_IDENTITY)
    return length > maxBatchBytes ? `The topic's max.message.bytes is ${maxBatchBytes}` : undefined
  }

  close(): void {
    this.topics?.cluster.close()
  }

  private async getLimits(topic: string): Promise<Limits> {
    const cached = this.limitsByTopic.get(topic)
    if (cached && performance.now() - cached.fetchTime < MAX_AGE_MS) return cached
    const topics = (this.topics ??= await Cluster.connect(this.context, (cluster) => new Topics(cluster)))
    await topics.require([topic], { autoCreate: true })
    const config = await fetchTopicConfig(topics.cluster, topic, ['max.message.bytes', 'cleanup.policy'])
    const limits = {
      maxBatchBytes: Number(config.get('max.message.bytes') ?? Infinity),
      requiresKey: config.get('cleanup.policy')?.includes('compact') === true,
      fetchTime: performance.now(),
    }
    this.limitsByTopic.set(topic, limits)
    return limits
  }
}
