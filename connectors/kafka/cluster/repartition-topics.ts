import type {
  RepartitionListener,
  RepartitionTopic,
  RepartitionReader,
  RepartitionTopics,
} from '../../../core/spi/cluster.ts'
import type { OutputChunk } from '../../../core/spi/commit-log.ts'
import type { Cluster } from '../client/cluster.ts'
import { checkErrorCode, KafkaErrorCode } from '../client/errors.ts'
import { listOffset } from '../client/offsets.ts'
import { requireEntry } from '../client/partitions.ts'
import { ensureTopic, type TopicSettings } from '../client/topic-creation.ts'
import { Topics } from '../client/topics.ts'
import type { OutputTarget } from '../produce/producer.ts'
import { RecordListWriter } from '../records/record-list.ts'
import { getRepartitionTopic } from '../transactions/names.ts'
import { DeleteTopics } from './apis.ts'
import { KafkaRepartitionReader } from './repartition-reader.ts'

/** Retention is unlimited, so that no record expires unread. Trimming frees whole segments, so they are small. */
const TOPIC_SETTINGS: TopicSettings = {
  required: { 'cleanup.policy': 'delete', 'retention.ms': '-1', 'retention.bytes': '-1' },
  preferred: {
    'segment.bytes': String(64 * 2 ** 20),
    'max.message.bytes': String(8 * 2 ** 20),
    'message.timestamp.type': 'LogAppendTime',
    'unclean.leader.election.enable': 'false',
  },
}

/** Uses one Kafka topic for each `RepartitionTopic`, and one Kafka record for each message. */
export class KafkaRepartitionTopics implements RepartitionTopics {
  private readonly topics: Topics
  private readonly recordList = new RecordListWriter()

  constructor(
    private readonly cluster: Cluster,
    private readonly jobName: string,
  ) {
    this.topics = new Topics(cluster)
  }

  async create(repartitionTopic: RepartitionTopic, partitions: number): Promise<void> {
    await ensureTopic(this.topics, this.getTopicName(repartitionTopic), partitions, TOPIC_SETTINGS)
  }

  async remove(repartitionTopic: RepartitionTopic): Promise<void> {
    const { cluster } = this
    const name = this.getTopicName(repartitionTopic)
    await cluster.retry(async () => {
      const { topics } = await cluster.sendToController(DeleteTopics, {
        names: [name],
        timeout: cluster.settings.requestTimeout,
      })
      const { error } = requireEntry(topics[0], `the topic '${name}'`)
      if (error !== KafkaErrorCode.UNKNOWN_TOPIC_OR_PARTITION) checkErrorCode(error, `delete the topic '${name}'`)
    })
  }

  createChunk(repartitionTopic: RepartitionTopic, partition: number, message: Uint8Array): OutputChunk {
    this.recordList.add(partition, Date.now(), null, message)
    return {
      target: { topic: this.getTopicName(repartitionTopic), compression: 'none' } satisfies OutputTarget,
      bytes: this.recordList.take(),
    }
  }

  async read(
    repartitionTopic: RepartitionTopic,
    partition: number,
    offset: number,
    listener: RepartitionListener,
  ): Promise<RepartitionReader> {
    const topic = this.getTopicName(repartitionTopic)
    const [info] = await this.topics.require([topic])
    const origin = { topic, partition, topicId: info!.id }
    const end = await listOffset(this.topics, origin, 'highWatermark')
    return new KafkaRepartitionReader(this.topics, origin, offset, end, listener)
  }

  close(): void {
    this.cluster.close()
  }

  private getTopicName({ operatorId, position, generation }: RepartitionTopic): string {
    return getRepartitionTopic(this.jobName, operatorId, position, generation)
  }
}
