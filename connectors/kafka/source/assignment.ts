import { setTimeout as sleep } from 'node:timers/promises'
import { listOffsets } from '../client/offsets.ts'
import { getSourcePartitionName } from '../client/own-cluster.ts'
import { describePartition, getPartitionName } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { Fetcher, type FetchListener } from '../fetch/fetcher.ts'
import { NO_LEADER_EPOCH, type PartitionBuffer } from '../fetch/partition-buffer.ts'
import { describeGap, describeLostTopic, describeTruncation, reportDataLoss } from './data-loss.ts'
import { KafkaSourceEnumerator } from './enumerator.ts'
import type { SourceConfig } from './options.ts'
import { SplitReader, type SplitReaderOwner } from './split-reader.ts'
import type { IdentifiedSplit, KafkaSourceContext } from './state.ts'

const OPEN_TRANSACTION_WARNING_DELAY_MS = 3000

/** The splits of one subtask, updated as partitions are fetched, discovered, finished and deleted. */
export class Assignment<T> implements FetchListener {
  /** The splits that have records to read or progress to report, in read order. */
  readonly readable = new Set<SplitReader<T>>()
  readonly fetcher: Fetcher
  readonly enumerator: KafkaSourceEnumerator
  private readonly readers = new Map<PartitionBuffer, SplitReader<T>>()
  private readonly unfinished = new Set<SplitReader<T>>()
  /** The high watermarks at the time the source was opened, of the splits that have not reached them yet. */
  private initialEndOffsets: Map<SplitReader<T>, number> | undefined

  constructor(
    private readonly config: SourceConfig,
    private readonly topics: Topics,
    private readonly context: KafkaSourceContext<T>,
    private readonly owner: SplitReaderOwner<T>,
  ) {
    this.fetcher = new Fetcher(topics, this)
    this.enumerator = new KafkaSourceEnumerator(config, topics, context)
  }

  get splits(): IdentifiedSplit[] {
    return Array.from(this.readers.values(), ({ split }) => split)
  }

  get isFinished(): boolean {
    return this.config.stoppingOffsets !== undefined && this.unfinished.size === 0
  }

  async open(): Promise<void> {
    for (const split of await this.enumerator.getInitialSplits()) {
      if (!this.reportIfTopicReplaced(split)) this.add(split)
    }
    // Not awaited: a partition with no leader must not hold up the others.
    this.fetchInitialEndOffsets().catch((error: unknown) => this.onBackgroundError(error))
    if (this.config.stoppingOffsets !== undefined) return
    this.runDiscoveryLoop().catch((error: unknown) => this.onBackgroundError(error))
  }

  hasReadBacklog(): boolean {
    for (const [reader, end] of this.initialEndOffsets ?? []) {
      if (reader.position < end && this.unfinished.has(reader)) return false
      this.initialEndOffsets!.delete(reader)
    }
    return this.initialEndOffsets !== undefined
  }

  /** Calls may overlap: the enumerator assigns each partition once. */
  async discoverPartitions(): Promise<void> {
    const splits = await this.enumerator.discoverSplits()
    // The fetcher may not have detected a recreated topic yet, and two partitions must not share a name.
    for (const buffer of this.readers.keys()) {
      const id = this.topics.get(buffer.topic)?.id ?? buffer.topicId
      if (id !== buffer.topicId) this.onTopicRemoved(buffer, 'replaced')
    }
    this.fetcher.followLeaderChanges()
    for (const split of splits) this.add(split)
    if (splits.length === 0) return
    this.context.log.info({ partitions: splits.map(getPartitionName) }, 'Reading new Kafka partitions')
    this.context.requestCheckpoint()
  }

  /** Its offset stays in the saved state. */
  finish(reader: SplitReader<T>): void {
    this.fetcher.remove(reader.buffer)
    reader.dropFetched()
    this.readable.delete(reader)
    if (this.unfinished.delete(reader)) reader.output.finish()
  }

  onFetched(buffer: PartitionBuffer): void {
    const reader = this.readers.get(buffer)!
    const hasChanged = buffer.fetchOffset > reader.position || reader.fromEarliest || !reader.output.caughtUp
    if (buffer.lastStableOffset! > reader.position) reader.output.caughtUp = false
    reader.fromEarliest = false
    reader.output.endPosition = buffer.highWatermark
    reader.writeRate.observe(reader.position, Math.min(buffer.highWatermark!, buffer.stopOffset))
    if (hasChanged) this.markReadable(reader)
  }

  onConfirmedEmpty(buffer: PartitionBuffer, requestedAt: number): void {
    this.readers.get(buffer)!.output.confirmedEmptyAt = requestedAt
  }

  onOutOfRange(buffer: PartitionBuffer, start: number, end: number): void {
    const reader = this.readers.get(buffer)!
    const offset = buffer.fetchOffset
    if (!reader.fromEarliest) {
      reportDataLoss(describeGap(buffer, offset, start, end), this.config.skipsLostData, this.context.log)
    }
    // What was fetched before the gap is still read.
    if (offset < start && buffer.head) {
      buffer.fetchOffset = start
      buffer.lastFetchedEpoch = NO_LEADER_EPOCH
    } else if (offset < start) reader.seek(start)
    else this.rewind(reader, end)
    this.markReadable(reader)
  }

  onTruncated(buffer: PartitionBuffer, endOffset: number): void {
    const reader = this.readers.get(buffer)!
    reportDataLoss(
      describeTruncation(buffer, buffer.fetchOffset, endOffset),
      this.config.skipsLostData,
      this.context.log,
    )
    this.rewind(reader, endOffset)
    this.markReadable(reader)
  }

  onTopicRemoved(buffer: PartitionBuffer, change: 'deleted' | 'replaced'): void {
    const reader = this.readers.get(buffer)!
    // With a pattern subscription, the deletion of a topic is expected.
    const isAccepted = this.config.skipsLostData || (change === 'deleted' && !Array.isArray(this.config.topics))
    reportDataLoss(describeLostTopic(buffer, reader.position, change), isAccepted, this.context.log)
    this.finish(reader)
    this.readers.delete(buffer)
    this.context.requestCheckpoint()
    this.context.wake()
  }

  onError(error: unknown): void {
    this.context.fail(error)
  }

  private add(split: IdentifiedSplit): void {
    const buffer = this.fetcher.add(split, split.offset, split.stopOffset)
    const reader = new SplitReader(
      split,
      buffer,
      this.context.addPartition(getSourcePartitionName(split, this.config.kafka), 'offset'),
      this.owner,
    )
    reader.output.confirmedEmptyAt = -Infinity
    this.readers.set(buffer, reader)
    this.unfinished.add(reader)
    this.readable.add(reader)
  }

  /** Resumes at `endOffset`, the end of the truncated log, or at the reader's position if that is lower. */
  private rewind(reader: SplitReader<T>, endOffset: number): void {
    reader.seek(Math.min(reader.position, endOffset))
    const initialEndOffset = this.initialEndOffsets?.get(reader)
    if (initialEndOffset !== undefined && initialEndOffset <= (reader.buffer.highWatermark ?? -1)) {
      this.initialEndOffsets!.set(reader, Math.min(initialEndOffset, endOffset))
    }
    this.context.requestCheckpoint()
  }

  private markReadable(reader: SplitReader<T>): void {
    this.readable.add(reader)
    this.context.wake()
  }

  private reportIfTopicReplaced(split: IdentifiedSplit): boolean {
    const id = this.topics.get(split.topic)?.id
    if (id === undefined || id === split.topicId) return false
    reportDataLoss(describeLostTopic(split, split.offset, 'replaced'), this.config.skipsLostData, this.context.log)
    return true
  }

  private async fetchInitialEndOffsets(): Promise<void> {
    const readers = [...this.unfinished].filter(({ buffer }) => this.topics.get(buffer.topic))
    const buffers = readers.map(({ buffer }) => buffer)
    const ends = await listOffsets(this.topics, buffers, 'highWatermark')
    this.initialEndOffsets = new Map(readers.map((reader, index) => [reader, ends[index]!]))
    this.context.wake()
    await sleep(OPEN_TRANSACTION_WARNING_DELAY_MS, undefined, { signal: this.topics.cluster.signal })
    this.warnAboutOpenTransaction()
  }

  /**
   * A bounded source and a broadcast bootstrap wait for the initial end offsets, which an open transaction would make
   * look like a hang.
   */
  private warnAboutOpenTransaction(): void {
    for (const [reader, end] of this.initialEndOffsets!) {
      const { buffer, position } = reader
      if (position >= end || position !== buffer.lastStableOffset || !this.unfinished.has(reader)) continue
      const where = `${describePartition(buffer)}, offset ${position}`
      return this.context.log.warn({}, `Waiting for a producer to end its open transaction at ${where}`)
    }
  }

  private async runDiscoveryLoop(): Promise<never> {
    for (;;) {
      await sleep(this.config.discoveryInterval, undefined, { signal: this.topics.cluster.signal })
      await this.discoverPartitions()
    }
  }

  private onBackgroundError(error: unknown): void {
    if (!this.topics.cluster.signal.aborted) this.context.fail(error)
  }
}
