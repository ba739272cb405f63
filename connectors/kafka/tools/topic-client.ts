import { READ_COMMITTED } from '../client/apis/records.ts'
import { Cluster, type ClusterContext } from '../client/cluster.ts'
import { Coordinator } from '../client/coordinator.ts'
import { commitGroupOffsets, fetchGroupOffsets } from '../client/group-offsets.ts'
import { listOffsets } from '../client/offsets.ts'
import type { PartitionOffset, TopicPartition } from '../client/partitions.ts'
import { ensureTopic, type TopicSettings } from '../client/topic-creation.ts'
import { checkTopicName, Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import { createIdempotentProducer, type Producer } from '../produce/producer.ts'
import type { Batch } from '../records/batch.ts'
import { RecordCursor } from '../records/cursor.ts'
import { ANY_PARTITION, RecordListWriter, type HeaderEntry, type Payload } from '../records/record-list.ts'

export interface StoredRecord extends PartitionOffset {
  readonly timestamp: number
  readonly key: Buffer | null
  readonly value: Buffer | null
  readonly headers: [name: string, value: Buffer | null][]
}

export interface NewRecord {
  readonly topic: string
  /** By default the one that the Java producer would choose. */
  readonly partition?: number
  readonly key: Payload
  readonly value: Payload
  readonly headers?: readonly HeaderEntry[]
}

/** Reads and writes topics as bytes, outside any job. */
export class TopicClient {
  private producer: Producer | undefined

  private constructor(private readonly topics: Topics) {}

  static connect(context: ClusterContext): Promise<TopicClient> {
    return Cluster.connect(context, (cluster) => new TopicClient(new Topics(cluster)))
  }

  async listPartitions(topic: string): Promise<TopicPartition[]> {
    const [info] = await this.topics.require([checkTopicName(topic, 'topic')])
    return info!.partitions.map(({ partition }) => ({ topic, partition }))
  }

  /** Creates a compacted topic with one partition. Returns false if it already exists. */
  createCompactedTopic(topic: string): Promise<boolean> {
    return this.createTopic(topic, { required: { 'cleanup.policy': 'compact' } })
  }

  /** Creates a topic with one partition. Returns false if it already exists. */
  async createTopic(topic: string, settings: TopicSettings = { required: {} }): Promise<boolean> {
    const found = await this.topics.cluster.retry(() => this.topics.refresh([checkTopicName(topic, 'topic')]))
    if (found.length === 0) await ensureTopic(this.topics, topic, 1, settings)
    return found.length === 0
  }

  /** Returns false also for a topic that the user may not describe. */
  async hasVisibleTopic(topic: string): Promise<boolean> {
    return (await this.topics.cluster.retry(() => this.topics.refreshVisible([topic]))).length > 0
  }

  /**
   * Yields the records that are committed now, partition by partition. `from` may give a start offset for each
   * partition.
   */
  async *read(partitions: TopicPartition[], from: readonly number[] = []): AsyncGenerator<StoredRecord[]> {
    const starts = await listOffsets(this.topics, partitions, 'start')
    const ends = await listOffsets(this.topics, partitions, 'lastStable')
    for (const [index, origin] of partitions.entries()) {
      const [start, end] = [Math.max(starts[index]!, from[index] ?? 0), ends[index]!]
      for await (const batches of fetchRange(this.topics, origin, start, end, READ_COMMITTED)) {
        yield batches.flatMap(readRecords).filter(({ offset }) => offset >= start)
      }
    }
  }

  /** Resolves when all are acknowledged. */
  async write(records: readonly NewRecord[]): Promise<void> {
    const lists = new Map<string, RecordListWriter>()
    for (const { topic, partition = ANY_PARTITION, key, value, headers } of records) {
      if (!lists.has(topic)) lists.set(checkTopicName(topic, 'A destination'), new RecordListWriter())
      lists.get(topic)!.add(partition, Date.now(), key, value, headers)
    }
    await this.topics.require([...lists.keys()])
    const producer = (this.producer ??= await createIdempotentProducer(this.topics))
    // A record may have fitted its topic only compressed.
    const writes = [...lists].map(([topic, list]) => producer.write({ topic, compression: 'gzip' }, list.take()))
    await Promise.all([...writes, producer.flush()])
  }

  /** In the order of `partitions`, with -1 where the group has none. */
  fetchCommittedOffsets(group: string, partitions: TopicPartition[]): Promise<number[]> {
    const coordinator = new Coordinator(this.topics.cluster, 'group', group)
    return coordinator.cluster.retry(() => fetchGroupOffsets(coordinator, partitions))
  }

  commitOffset(group: string, offset: PartitionOffset): Promise<void> {
    const coordinator = new Coordinator(this.topics.cluster, 'group', group)
    return coordinator.cluster.retry(() => commitGroupOffsets(coordinator, [offset]))
  }

  close(): void {
    this.topics.cluster.close()
  }
}

function readRecords(batch: Batch): StoredRecord[] {
  const { topic, partition } = batch.origin
  const records: StoredRecord[] = []
  for (const cursor = new RecordCursor().open(batch); cursor.next();) {
    const { offset, timestamp } = cursor
    records.push({
      topic,
      partition,
      offset,
      timestamp,
      key: cursor.getKey(),
      value: cursor.getValue(),
      headers: cursor.getHeaders(),
    })
  }
  return records
}
