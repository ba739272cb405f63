import { MillraceError } from '../../../core/util/errors.ts'
import { KafkaErrorCode, hasKafkaCode } from '../client/errors.ts'
import { getPartitionName, getTopicNames, type TopicPartition } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { Producer } from '../produce/producer.ts'
import type { MarkerLog, WrittenPartition } from './markers.ts'
import type { Epoch, TransactionalId } from './transactional-id.ts'

/** How many registered topics a marker names, besides those that its own transaction wrote to. */
const MAX_RETAINED_TOPICS = 100

/** The transactions of one epoch, one after another. */
export class EpochWriter {
  readonly producer: Producer
  /** The leader epoch of each partition of the open transaction when it was added, by partition name. */
  readonly leaderEpochs = new Map<string, number>()
  private readonly addedPartitions = new Map<string, TopicPartition>()

  constructor(
    private readonly topics: Topics,
    private readonly id: TransactionalId,
    public epoch: Epoch,
    /** Every transaction ends by writing here. Adding it with the first output saves a round trip at the commit. */
    private readonly markers: MarkerLog,
    /** The topics that a recovery would inspect. */
    private registeredTopics: Set<string>,
    /** Called when the transactional id has expired between two transactions. It calls `setEpoch`, or throws. */
    private readonly reacquireId: () => Promise<void>,
  ) {
    this.producer = new Producer(topics, { ...epoch, transactionalId: id.name }, (partitions) =>
      this.addPartitions(partitions),
    )
  }

  get isOpen(): boolean {
    return this.addedPartitions.size > 0
  }

  get partitions(): TopicPartition[] {
    return [...this.addedPartitions.values()]
  }

  /** Writes all pending output, then the marker, which names its offsets. Returns the partitions written to. */
  async writeMarker(value: string): Promise<WrittenPartition[]> {
    const { producer, markers } = this
    await producer.flush()
    const partitions = this.listWrittenPartitions().filter(({ topic }) => topic !== markers.origin.topic)
    const retained = [...this.registeredTopics].slice(-MAX_RETAINED_TOPICS)
    this.registeredTopics = new Set([...retained, ...getTopicNames(partitions)])
    await markers.writeMarker(producer, value, { partitions, topics: [...this.registeredTopics] })
    return this.listWrittenPartitions()
  }

  /** All writes must have been acknowledged. False if this epoch must not be used again. */
  async commit(): Promise<boolean> {
    return (await this.id.end(this.epoch, true)) === 1
  }

  /** Call when the transaction is closed on all of its partitions. */
  clearTransaction(): void {
    this.addedPartitions.clear()
    this.leaderEpochs.clear()
  }

  /** Only while no transaction is open. */
  setEpoch(epoch: Epoch): void {
    this.epoch = epoch
    this.producer.resetIdentity({ ...epoch, transactionalId: this.id.name })
  }

  private listWrittenPartitions(): WrittenPartition[] {
    return this.partitions.map((each) => ({
      ...each,
      topicId: this.topics.get(each.topic)?.id ?? '',
      offset: this.producer.getLastBatchOffset(each),
    }))
  }

  private async addPartitions(partitions: TopicPartition[]): Promise<void> {
    const { origin } = this.markers
    const newPartitions = partitions.filter((partition) => !this.addedPartitions.has(getPartitionName(partition)))
    if (newPartitions.length === 0) return
    const output = newPartitions.filter(({ topic }) => topic !== origin.topic)
    const unregistered = getTopicNames(output).filter((topic) => !this.registeredTopics.has(topic))
    if (unregistered.length > 0) await this.markers.registerTopics(unregistered)
    for (const topic of unregistered) this.registeredTopics.add(topic)
    // Each request names the marker partition, so that a delayed duplicate cannot open a transaction without it.
    const requested = [origin, ...output]
    try {
      await this.id.addPartitions(this.epoch, requested)
    } catch (error) {
      if (this.isOpen || !hasKafkaCode(error, KafkaErrorCode.INVALID_PRODUCER_ID_MAPPING)) throw error
      // Nothing of this transaction has been sent, so nothing is lost. The producer tries again.
      await this.reacquireId()
      throw new MillraceError('UNREACHABLE', `The transactional id '${this.id.name}' had expired`)
    }
    for (const { topic, partition } of requested) {
      const name = getPartitionName({ topic, partition })
      this.addedPartitions.set(name, { topic, partition })
      this.leaderEpochs.getOrInsert(name, this.topics.getLeaderEpoch({ topic, partition }))
    }
  }
}
