import { Cluster, type ClusterContext } from '../client/cluster.ts'
import { fetchTopicConfig } from '../client/topic-creation.ts'
import { Topics } from '../client/topics.ts'
import { DEFAULT_BATCH_LIMIT_BYTES, type TopicLayout } from '../produce/framing.ts'

const MAX_AGE_MS = 30_000

interface CachedLayout {
  layout: TopicLayout | undefined
  /** By `performance.now()`. Infinity during a fetch. */
  expiryTime: number
}

/**
 * A subtask's cache of the layouts of its topics. It connects at first use, and fetches in the background. A layout may be
 * missing or stale, since the transaction's producer checks it, and reports the errors of the topic.
 */
export class TopicLayouts {
  private readonly layoutsByTopic = new Map<string, CachedLayout>()
  private topics: Topics | undefined

  constructor(private readonly context: ClusterContext) {}

  get(topic: string): TopicLayout | undefined {
    const cached = this.layoutsByTopic.getOrInsert(topic, { layout: undefined, expiryTime: 0 })
    if (performance.now() >= cached.expiryTime) void this.refresh(topic, cached)
    return cached.layout
  }

  close(): void {
    this.topics?.cluster.close()
  }

  private async refresh(topic: string, cached: CachedLayout): Promise<void> {
    cached.expiryTime = Infinity
    try {
      const topics = (this.topics ??= new Topics(new Cluster(this.context)))
      const [info] = await topics.require([topic])
      // Without the limit, the transaction's producer splits the batches that the broker rejects.
      const config = await fetchTopicConfig(topics.cluster, topic, ['max.message.bytes']).catch(() => undefined)
      const batchLimitBytes = Math.min(Number(config?.get('max.message.bytes') ?? Infinity), DEFAULT_BATCH_LIMIT_BYTES)
      cached.layout = { partitions: info!.partitions, batchLimitBytes }
    } catch (error) {
      this.context.log.debug({ err: error, topic }, 'A sink could not fetch the partitions of its topic')
    }
    cached.expiryTime = performance.now() + MAX_AGE_MS
  }
}
