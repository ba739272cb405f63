import { MillraceError } from '../../../core/util/errors.ts'
import { InitProducerId } from '../client/apis/transactions.ts'
import { checkErrorCode, isRetriable } from '../client/errors.ts'
import { describePartition, getTopicNames, type TopicPartition } from '../client/partitions.ts'
import { isSubstituteTopicId } from '../client/topic-ids.ts'
import type { TopicInfo, Topics } from '../client/topics.ts'
import { COMPRESSIONS, type Compression } from '../records/codecs/index.ts'
import { ANY_PARTITION, RecordListReader } from '../records/record-list.ts'
import { listFramedBatches, unframeRecords, type Framing } from './framing.ts'
import { PartitionQueue, type WriteCompletion } from './partition-queue.ts'
import { Partitioner } from './partitioner.ts'
import { sendHeadBatches, type ProducerIdentity } from './sender.ts'

export interface OutputTarget {
  readonly topic: string
  readonly compression: Compression
  /** Set if the bytes are from `frameRecords`, in place of a record list. */
  readonly framing?: Framing
}

interface PendingWrite extends WriteCompletion {
  readonly target: OutputTarget
  readonly bytes: Uint8Array
  reject(error: unknown): void
}

const METADATA_MAX_AGE_MS = 30_000
const LINGER_MS = 10
/** Longer, since a transaction's records are invisible until its commit, which flushes them. */
const TRANSACTION_LINGER_MS = 100
const MAX_LINGER_BYTES = 256 * 1024

/**
 * Writes record lists under one producer id and epoch, in order within each partition. Small writes linger, so that
 * they are batched. After a fatal error, every call rejects.
 */
export class Producer {
  private readonly queues = new Map<string, PartitionQueue[]>()
  private readonly nonEmptyQueues = new Set<PartitionQueue>()
  private readonly unacknowledged = new Set<PendingWrite>()
  private readonly partitioner = new Partitioner()
  private accumulated: PendingWrite[] = []
  private accumulatedBytes = 0
  private lingerTimer: NodeJS.Timeout | undefined
  private sending: Promise<void> | undefined
  private isSendRequested = false
  private failure: { error: unknown } | undefined
  private refreshedAt = performance.now()

  constructor(
    private readonly topics: Topics,
    private identity: ProducerIdentity,
    /** Runs before each send, since partitions must be added to a transaction before they are written to. */
    private readonly beforeSend?: (partitions: TopicPartition[]) => Promise<void>,
  ) {}

  /** `bytes` are from a `RecordListWriter`, or as `target.framing` says. Resolves when all records are acknowledged. */
  write(target: OutputTarget, bytes: Uint8Array): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure.error
      const done = (): void => {
        this.unacknowledged.delete(write)
        resolve()
      }
      const write: PendingWrite = {
        target,
        bytes,
        pendingBatchCount: 0,
        resolve: done,
        reject,
      }
      this.unacknowledged.add(write)
      this.accumulated.push(write)
      this.accumulatedBytes += bytes.length
      if (target.framing || this.accumulatedBytes >= MAX_LINGER_BYTES) this.send()
      else this.lingerTimer ??= setTimeout(() => this.send(), this.lingerMs)
    })
  }

  /** As `write`, without lingering. Writes that are made while a request is in flight still share the next one. */
  writeImmediately(target: OutputTarget, list: Uint8Array): Promise<void> {
    const acknowledged = this.write(target, list)
    this.send()
    return acknowledged
  }

  /** Sends the lingering writes, and resolves when all writes are acknowledged. */
  async flush(): Promise<void> {
    this.send()
    await this.sending
    if (this.failure) throw this.failure.error
  }

  /** The base offset of the last acknowledged batch of a partition, or -1. */
  getLastBatchOffset({ topic, partition }: TopicPartition): number {
    return this.queues.get(topic)?.[partition]?.lastBatchOffset ?? -1
  }

  /** Switches to another producer id or epoch, and resets the sequence numbers. No batch may be in flight. */
  resetIdentity(identity: ProducerIdentity): void {
    this.identity = identity
    for (const queues of this.queues.values()) for (const queue of queues) queue.sequence = 0
  }

  /** Rejects all unacknowledged and future writes with `error`. */
  abort(error: unknown): void {
    this.failure ??= { error }
    clearTimeout(this.lingerTimer)
    for (const write of this.unacknowledged) write.reject(this.failure.error)
    this.unacknowledged.clear()
  }

  private get lingerMs(): number {
    return this.identity.transactionalId === null ? LINGER_MS : TRANSACTION_LINGER_MS
  }

  private send(): void {
    clearTimeout(this.lingerTimer)
    this.lingerTimer = undefined
    this.accumulatedBytes = 0
    this.isSendRequested = true
    this.sending ??= this.sendAll()
  }

  private async sendAll(): Promise<void> {
    try {
      do {
        await this.enqueueAccumulated()
        await this.topics.retryWithLeaders(getTopicNames(this.nonEmptyQueues), () => this.sendNextBatches())
      } while (this.isSendRequested || this.nonEmptyQueues.size > 0)
    } catch (error) {
      this.abort(error)
    }
    this.sending = undefined
  }

  private async sendNextBatches(): Promise<void> {
    if (this.failure) throw this.failure.error
    const queues = [...this.nonEmptyQueues]
    if (queues.length === 0) return
    for (const queue of queues) this.checkPartitionExists(queue)
    await this.beforeSend?.(queues)
    try {
      await sendHeadBatches(this.topics, this.identity, queues)
    } finally {
      for (const queue of queues) if (queue.isEmpty) this.nonEmptyQueues.delete(queue)
    }
  }

  /**
   * A recreated topic may have fewer partitions. The transaction must then be aborted, and its records partitioned
   * again.
   */
  private checkPartitionExists({ topic, topicId, partition }: PartitionQueue): void {
    const info = this.topics.get(topic)
    if (!info || partition < info.partitions.length || (info.id === topicId && !isSubstituteTopicId(topicId))) return
    const message = `The topic '${topic}' was deleted and created again, with no partition ${partition}`
    throw new MillraceError('TRANSACTION_ABORTED', message)
  }

  private async enqueueAccumulated(): Promise<void> {
    const writes = this.accumulated
    this.accumulated = []
    this.isSendRequested = false
    if (writes.length > 0 && performance.now() - this.refreshedAt > METADATA_MAX_AGE_MS) this.refreshInBackground()
    for (const write of writes) {
      const {
        target: { topic, framing },
        bytes,
      } = write
      const info = bytes.length === 0 ? undefined : (this.topics.get(topic) ?? (await this.fetchTopicInfo(topic)))
      if (info && framing?.partitionCount === info.partitions.length) await this.enqueueBatches(write, framing, info)
      else if (info) {
        // This producer's metadata decides, so that keys move only once when partitions are added.
        const records = new RecordListReader(framing ? await unframeRecords(framing, bytes) : bytes)
        records.next()
        if (
          !this.enqueueRecords(write, records, info) &&
          !this.enqueueRecords(write, records, await this.fetchTopicInfo(topic))
        ) {
          const where = describePartition({ topic, partition: records.partition })
          throw new MillraceError('OUTPUT_REFUSED', `A record is addressed to ${where}, which does not exist`)
        }
      }
      if (write.pendingBatchCount === 0) write.resolve()
    }
    this.partitioner.resetStickyPartition()
  }

  private async enqueueBatches(write: PendingWrite, framing: Framing, info: TopicInfo): Promise<void> {
    const batches = listFramedBatches(framing, write.bytes)
    // To split a batch, or to name one of its records in an error.
    await batches[0]!.batch.loadCodec()
    const queues = this.getQueues(info)
    for (const { partition, batch } of batches) {
      this.nonEmptyQueues.add(queues[partition]!)
      queues[partition]!.addBatch(batch, write)
    }
  }

  /** Appends the records to their partitions' queues. Returns false if it stopped at a partition that `info` lacks. */
  private enqueueRecords(write: PendingWrite, records: RecordListReader, info: TopicInfo): boolean {
    const codecId = COMPRESSIONS.indexOf(write.target.compression)
    const queues = this.getQueues(info)
    do {
      const partition =
        records.partition === ANY_PARTITION
          ? this.partitioner.selectPartition(records, info.partitions)
          : records.partition
      if (partition >= info.partitions.length) return false
      const queue = queues[partition]!
      if (queue.isEmpty) this.nonEmptyQueues.add(queue)
      queue.add(records, codecId, write)
    } while (records.next())
    return true
  }

  private getQueues({ name, id, partitions }: TopicInfo): PartitionQueue[] {
    const queues = this.queues.get(name) ?? []
    this.queues.set(name, queues)
    while (queues.length < partitions.length) queues.push(new PartitionQueue(name, id, queues.length))
    return queues
  }

  private async fetchTopicInfo(topic: string): Promise<TopicInfo> {
    const [info] = await this.topics.require([topic], { autoCreate: true })
    return info!
  }

  /** Refreshes the metadata, to discover new partitions. */
  private refreshInBackground(): void {
    this.refreshedAt = performance.now()
    this.topics.refresh(this.queues.keys()).catch((error: unknown) => {
      if (!isRetriable(error)) this.abort(error)
    })
  }
}

/** Creates an idempotent, non-transactional producer. */
export function createIdempotentProducer(topics: Topics): Promise<Producer> {
  return topics.cluster.retry(async () => {
    const request = { transactionalId: null, timeout: 0, producerId: -1, epoch: -1 }
    const { error, producerId, epoch } = await topics.cluster.sendToAny(InitProducerId, request)
    checkErrorCode(error, 'allocate a producer id')
    return new Producer(topics, { producerId, epoch, transactionalId: null })
  })
}
