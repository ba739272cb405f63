import { MillraceError, type FormatNotReady } from '../../../core/util/errors.ts'
import type { Counter } from '../../../core/spi/metrics.ts'
import type { PollResult, SourceReader, UnreadRecord } from '../../../core/spi/source.ts'
import { SourceFormatWaiter } from '../../../core/util/format-waiter.ts'
import { Cluster } from '../client/cluster.ts'
import { measurePartitionLags } from '../client/lag.ts'
import { getPartitionSuffix, withOwnCluster } from '../client/own-cluster.ts'
import { describePartition, type PartitionOffset } from '../client/partitions.ts'
import { Topics } from '../client/topics.ts'
import type { MemoryBudget } from '../fetch/partition-buffer.ts'
import { requireTransactionTopics } from '../transactions/transaction-cluster.ts'
import { Assignment } from './assignment.ts'
import { DeadLetterWriter } from './dead-letters.ts'
import type { DecoderFactory } from './decoders.ts'
import { GroupCommitter } from './group-committer.ts'
import { readNewestRecord } from './newest-record.ts'
import type { SourceConfig } from './options.ts'
import { OtherPartitionsReader } from './other-partitions.ts'
import type { PollBudget, SplitReader, SplitReaderOwner } from './split-reader.ts'
import { saveSplits, type KafkaSourceContext, type StartingOffsetsHashes } from './state.ts'
import { checkStartingOffsets } from './starting-offsets-log.ts'
import { SupersessionIndex } from './supersession.ts'

const MAX_POLL_BYTES = 1024 * 1024
/** The reader moves to the next split after the batch in which it has read this many records. */
const RECORDS_PER_SPLIT_READ = 256

export function openReader<T>(
  config: SourceConfig,
  createDecoder: DecoderFactory<T>,
  context: KafkaSourceContext<T>,
): Promise<SourceReader> {
  return Cluster.connect(withOwnCluster(context, config.kafka), async (cluster) => {
    const topics = new Topics(cluster)
    if (config.deadLetterTopic !== undefined) await requireTransactionTopics([config.deadLetterTopic], context)
    const reader = new KafkaSourceReader(config, createDecoder, topics, context)
    await reader.assignment.open()
    return reader
  })
}

/** Reads the splits of one subtask in round-robin or watermark order, and checkpoints their offsets. */
class KafkaSourceReader<T> implements SourceReader, SplitReaderOwner<T> {
  readonly assignment: Assignment<T>
  readonly maxBatchBytes: number
  readonly budget: MemoryBudget
  readonly tombstones: Counter
  readonly discoverPartitions: SourceReader['discoverPartitions']
  private readonly deadLetters: DeadLetterWriter | undefined
  private readonly group: GroupCommitter | undefined
  private readonly uncommitted = new Map<number, PartitionOffset[]>()
  private readonly formatWaiter: SourceFormatWaiter
  private readonly supersessions = new WeakMap<SplitReader<T>, SupersessionIndex>()
  private readonly startingOffsets: StartingOffsetsHashes
  private otherPartitions: OtherPartitionsReader<T> | undefined
  private hasWarnedAboutSuperseded = false
  private currentReader: SplitReader<T> | undefined

  constructor(
    private readonly config: SourceConfig,
    readonly createDecoder: DecoderFactory<T>,
    private readonly topics: Topics,
    private readonly context: KafkaSourceContext<T>,
  ) {
    const { deadLetterTopic, groupId = context.jobName } = config
    this.assignment = new Assignment(config, topics, context, this)
    this.startingOffsets = checkStartingOffsets(config, context)
    this.formatWaiter = new SourceFormatWaiter(context)
    this.maxBatchBytes = config.maxBatchBytes
    this.budget = this.assignment.fetcher.budget
    this.tombstones = context.counter('kafka_tombstones')
    this.deadLetters =
      deadLetterTopic === undefined ? undefined : new DeadLetterWriter(deadLetterTopic, config.kafka, context)
    this.group =
      groupId === false ? undefined : new GroupCommitter(topics.cluster, groupId, withOwnCluster(context, config.kafka))
    this.discoverPartitions =
      config.stoppingOffsets === undefined ? () => this.assignment.discoverPartitions() : undefined
  }

  poll(maxRecords: number): PollResult {
    if (this.formatWaiter.isWaiting) return 'waiting'
    const { assignment } = this
    const pollBudget: PollBudget = { records: maxRecords, bytes: MAX_POLL_BYTES, emitted: 0 }
    let hasAdvanced = false
    this.sortSplitsByWatermark()
    // A split with more records is moved to the end of the set, so this loop visits it again.
    for (const reader of assignment.readable) {
      if (isBudgetExhausted(pollBudget)) break
      const { position } = reader
      this.readSplit(reader, pollBudget)
      hasAdvanced ||= reader.position !== position
    }
    this.deadLetters?.flush()
    assignment.fetcher.resume()
    if (hasAdvanced && pollBudget.emitted === 0) this.context.requestCheckpoint()
    if (assignment.isFinished) return 'finished'
    return isBudgetExhausted(pollBudget) && !this.formatWaiter.isWaiting ? 'more' : 'waiting'
  }

  hasReadBacklog(): boolean {
    return this.assignment.hasReadBacklog()
  }

  async measureLag(): Promise<Map<string, number | Error>> {
    const suffix = getPartitionSuffix(this.config.kafka)
    const lags = await measurePartitionLags(this.topics, () => this.assignment.splits)
    return new Map(lags.entries().map(([name, lag]) => [name + suffix, lag]))
  }

  readNewestRecord(): Promise<UnreadRecord | undefined> {
    return readNewestRecord(this.topics, this.assignment.readable, this)
  }

  readOtherPartitions(): Promise<UnreadRecord[]> {
    this.otherPartitions ??= new OtherPartitionsReader(this.topics, this)
    return this.otherPartitions.read(this.assignment.enumerator.listOtherPartitions())
  }

  reject(reason: string, isUsable = false): boolean {
    if (isUsable && !this.deadLetters) return false
    this.onBadRecord(this.currentReader!, reason)
    return true
  }

  snapshotState(checkpointId: number): void {
    const { splits, enumerator } = this.assignment
    saveSplits(this.context.state, splits, enumerator.recreatedTopics, this.startingOffsets)
    this.uncommitted.set(
      checkpointId,
      splits.filter(({ fromEarliest }) => !fromEarliest),
    )
  }

  checkpointCommitted(checkpointId: number): void {
    const offsets = this.uncommitted.get(checkpointId)
    for (const id of this.uncommitted.keys()) if (id <= checkpointId) this.uncommitted.delete(id)
    if (offsets) this.group?.commitAsync(offsets)
  }

  async close(): Promise<void> {
    this.topics.cluster.close()
    await this.group?.close()
  }

  onUndecodable(reader: SplitReader<T>, reason: string): FormatNotReady | undefined {
    if (this.deadLetters || !this.context.feedsBroadcast) {
      this.onBadRecord(reader, reason)
      return undefined
    }
    const { buffer, cursor } = reader
    const index = this.supersessions.getOrInsertComputed(
      reader,
      () => new SupersessionIndex(this.topics, buffer, this.maxBatchBytes),
    )
    const key = cursor.getKey()
    const isSuperseded = index.isSuperseded(key, cursor.offset)
    if (typeof isSuperseded !== 'boolean') return isSuperseded
    if (!isSuperseded)
      this.onBadRecord(reader, reason, key ? ", or replace or delete its key with 'millrace rules'" : '')
    if (this.hasWarnedAboutSuperseded) return undefined
    this.hasWarnedAboutSuperseded = true
    this.context.log.warn(
      { topic: buffer.topic, partition: buffer.partition, offset: cursor.offset },
      'Skipping a bad record, since a later record has its key. Further ones are not logged',
    )
    return undefined
  }

  private onBadRecord({ buffer, cursor }: SplitReader<T>, reason: string, otherRemedy = ''): void {
    if (this.deadLetters) return this.deadLetters.add(buffer, cursor, reason)
    throw new MillraceError(
      'BAD_RECORD',
      `Source '${this.context.operatorId}' read a bad record at ${describePartition(buffer)}, offset ${cursor.offset}: ` +
        `${reason}. Set deadLetterTopic to divert such records and continue${otherRemedy}`,
    )
  }

  onSkipped({ buffer, cursor }: SplitReader<T>): void {
    const { topic, partition } = buffer
    this.context.log.info(
      { topic, partition, offset: cursor.offset },
      "Skipped a record, as 'millrace offsets skip' asked",
    )
  }

  onDecodeBlocked(error: unknown): void {
    this.formatWaiter.startWaiting(error)
  }

  /**
   * Round-robin alone would preserve any event-time skew between splits, and the records within the skew would stay in
   * state.
   */
  private sortSplitsByWatermark(): void {
    const { readable } = this.assignment
    const readers = [...readable]
    if (readers.every(({ priority }) => priority === -Infinity)) return
    readable.clear()
    for (const reader of readers.sort((a, b) => a.priority - b.priority || 0)) readable.add(reader)
  }

  private readSplit(reader: SplitReader<T>, pollBudget: PollBudget): void {
    const { buffer, output } = reader
    const minRemainingRecords = pollBudget.records - RECORDS_PER_SPLIT_READ
    let isBetweenBatches = true
    this.currentReader = reader
    while (
      isBetweenBatches &&
      buffer.head &&
      !output.paused &&
      pollBudget.records > minRemainingRecords &&
      !isBudgetExhausted(pollBudget)
    ) {
      isBetweenBatches = reader.readBatch(pollBudget)
    }
    reader.updateProgress()
    if (reader.isFinished) return this.assignment.finish(reader)
    if (output.paused) return this.suspendIfOverBudget(reader)
    buffer.isSuspended = false
    // A split that stops within a batch keeps its position in the order, so that few batches are decompressed at a
    // time.
    if (!isBetweenBatches) return
    this.assignment.readable.delete(reader)
    if (buffer.head) this.assignment.readable.add(reader)
  }

  /**
   * The buffers of paused splits must not exhaust the memory budget, or the split that they wait for could not be
   * fetched.
   */
  private suspendIfOverBudget(reader: SplitReader<T>): void {
    if (!this.budget.isExhausted) return
    reader.dropFetched()
    reader.buffer.isSuspended = true
  }
}

function isBudgetExhausted({ records, bytes }: PollBudget): boolean {
  return records <= 0 || bytes <= 0
}
