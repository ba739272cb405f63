import { READ_UNCOMMITTED } from '../client/apis/records.ts'
import { DescribeProducers } from '../client/apis/transactions.ts'
import { checkErrorCode, KafkaErrorCode, hasKafkaCode } from '../client/errors.ts'
import { listOffset } from '../client/offsets.ts'
import {
  groupByTopic,
  describePartition,
  matchPartitions,
  getTopicNames,
  type PartitionOffset,
  type TopicPartition,
} from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import { readTransactionOutcome, type TransactionOutcome } from '../records/committed.ts'
import { BatchField, Attribute } from '../records/layout.ts'

export interface OpenTransaction extends TopicPartition {
  readonly producerId: number
  readonly epoch: number
  readonly startOffset: number
}

export interface PartitionInspection {
  readonly open: OpenTransaction[]
  /** The partitions on whose topics the user lacks `Read`. */
  readonly unreadable: TopicPartition[]
}

/** Asks partition leaders, as opposed to the coordinator, about the state of transactions. */
export class PartitionInspector {
  /** Cached, since the broker logs each denied request. */
  readonly unreadableTopics = new Set<string>()

  constructor(private readonly topics: Topics) {}

  /** Waits until each partition has a leader. Partitions that no longer exist are left out. */
  inspect(partitions: TopicPartition[], producerIds: readonly number[]): Promise<PartitionInspection> {
    const { topics } = this
    let isStale = false
    return topics.cluster.retry(async () => {
      if (isStale) await topics.refreshVisible(getTopicNames(partitions))
      isStale = true
      const existing = partitions.filter(({ topic, partition }) => topics.get(topic)?.partitions[partition])
      const byLeader = Map.groupBy(existing, (partition) => topics.getLeader(partition).leader)
      const open = await Promise.all(
        Array.from(byLeader, ([leader, leaderPartitions]) => this.listOpenTransactions(leader, leaderPartitions)),
      )
      return {
        open: open.flat().filter(({ producerId }) => producerIds.includes(producerId)),
        unreadable: existing.filter(({ topic }) => this.unreadableTopics.has(topic)),
      }
    })
  }

  /** The outcome in the first control batch of `producerId` after `position`, if the partition has a readable one. */
  async readOutcome(position: PartitionOffset, producerId: number): Promise<TransactionOutcome | undefined> {
    const { topics } = this
    const end = await listOffset(topics, position, 'highWatermark')
    try {
      for await (const batches of fetchRange(topics, position, position.offset, end, READ_UNCOMMITTED)) {
        const control = batches.find(
          (batch) => batch.attributes & Attribute.control && batch.readInt64Field(BatchField.producerId) === producerId,
        )
        if (control) return readTransactionOutcome(control)
      }
    } catch (error) {
      if (!hasKafkaCode(error, KafkaErrorCode.OFFSET_OUT_OF_RANGE, KafkaErrorCode.TOPIC_AUTHORIZATION_FAILED))
        throw error
    }
    return undefined
  }

  private async listOpenTransactions(leader: number, partitions: TopicPartition[]): Promise<OpenTransaction[]> {
    const readable = partitions.filter(({ topic }) => !this.unreadableTopics.has(topic))
    if (readable.length === 0) return []
    const request = { topics: groupByTopic(readable, ({ partition }) => partition) }
    const response = await this.topics.cluster.sendTo(leader, DescribeProducers, request)
    return matchPartitions(readable, response.topics).flatMap(({ topic, partition, error, message, producers }) => {
      if (error === KafkaErrorCode.TOPIC_AUTHORIZATION_FAILED) this.unreadableTopics.add(topic)
      else checkErrorCode(error, `describe the producers of ${describePartition({ topic, partition })}`, message)
      return producers
        .filter(({ transactionStartOffset }) => transactionStartOffset >= 0)
        .map(({ producerId, epoch, transactionStartOffset: startOffset }) => ({
          topic,
          partition,
          producerId,
          epoch,
          startOffset,
        }))
    })
  }
}
