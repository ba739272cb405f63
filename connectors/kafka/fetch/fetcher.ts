import { Backoff } from '../../../core/util/backoff.ts'
import type { Cluster } from '../client/cluster.ts'
import { KafkaErrorCode, hasKafkaCode, isRetriable } from '../client/errors.ts'
import { fetchEpochEndOffset, listOffset } from '../client/offsets.ts'
import { getTopicNames } from '../client/partitions.ts'
import type { Leader, Topics } from '../client/topics.ts'
import { FollowerMonitor } from './follower-monitor.ts'
import { LeaderFetcher, type LeaderFetcherOwner } from './leader-fetcher.ts'
import { MemoryBudget, NO_LEADER_EPOCH, PartitionBuffer, type IdentifiedPartition } from './partition-buffer.ts'

/** If one of these callbacks throws, the fetcher stops and passes the error to `onError`. */
export interface FetchListener {
  /** There are new batches, or the offsets of the buffer have moved. */
  onFetched(buffer: PartitionBuffer): void
  /**
   * A fetch that was sent at `requestedAt`, by `performance.now()`, found nothing unread up to the high watermark.
   * -Infinity withdraws that after a failed fetch.
   */
  onConfirmedEmpty?(buffer: PartitionBuffer, requestedAt: number): void
  /** The log, from `start` to `end`, does not hold the buffer's fetch offset. Seek, or throw. */
  onOutOfRange(buffer: PartitionBuffer, start: number, end: number): void
  /** The log was truncated to `endOffset`, which is before the buffer's fetch offset, and may have grown since. Seek, or throw. */
  onTruncated(buffer: PartitionBuffer, endOffset: number): void
  /** The partition is no longer fetched. */
  onTopicRemoved(buffer: PartitionBuffer, change: 'deleted' | 'replaced'): void
  onError(error: unknown): void
}

const READ_AHEAD_BYTES = 4 * 1024 * 1024
const MIN_PARTITION_BYTES = 32 * 1024
const MAX_PARTITION_BYTES = 2 * 1024 * 1024

/** Fills partition buffers with committed batches in the background, following their leaders, until the cluster closes. */
export class Fetcher implements LeaderFetcherOwner {
  readonly cluster: Cluster
  readonly budget = new MemoryBudget()
  private readonly buffers = new Set<PartitionBuffer>()
  private readonly leaders = new Map<number, LeaderFetcher>()
  /** Partitions that are waiting for a metadata refresh to find their leader. */
  private readonly awaitingLeader = new Set<PartitionBuffer>()
  /** Partitions whose last fetch failed. The backoff is reset only when there are none. */
  private readonly failing = new Set<PartitionBuffer>()
  private readonly backoff: Backoff
  private readonly followers: FollowerMonitor
  private lastError: unknown
  private isRefreshingLeaders = false

  constructor(
    private readonly topics: Topics,
    private readonly listener: FetchListener,
  ) {
    this.cluster = topics.cluster
    this.backoff = new Backoff(this.cluster, 'Kafka')
    this.followers = new FollowerMonitor(topics, {
      onConfirmedEmpty: (buffer, requestedAt) => listener.onConfirmedEmpty?.(buffer, requestedAt),
      returnToLeader: (buffer) => {
        for (const leader of this.leaders.values()) leader.remove(buffer)
        this.assignToLeader(buffer)
      },
      onError: (error) => this.fail(error),
    })
  }

  get rack(): string {
    return this.followers.isSuspended ? '' : this.cluster.settings.rack
  }

  add(partition: IdentifiedPartition, offset: number, stopOffset = Infinity): PartitionBuffer {
    const buffer = new PartitionBuffer(partition, offset, stopOffset, this.budget)
    this.buffers.add(buffer)
    queueMicrotask(() => this.assignToLeader(buffer))
    return buffer
  }

  remove(buffer: PartitionBuffer): void {
    this.buffers.delete(buffer)
    this.awaitingLeader.delete(buffer)
    this.failing.delete(buffer)
    this.followers.remove(buffer)
    for (const leader of this.leaders.values()) leader.remove(buffer)
  }

  /** Call after a metadata refresh. A former leader that cannot reach the controller keeps responding to fetches. */
  followLeaderChanges(): void {
    for (const buffer of this.buffers) {
      for (const leader of this.leaders.values()) {
        if (this.topics.getLeaderEpoch(buffer) <= (leader.getLeaderEpoch(buffer) ?? Infinity)) continue
        leader.remove(buffer)
        this.assignToLeader(buffer)
        break
      }
    }
  }

  /** Call after reading from the buffers. */
  resume(): void {
    for (const leader of this.leaders.values()) leader.resume()
  }

  getMaxFetchBytes(buffer: PartitionBuffer): number {
    const partitionBytes = Math.min(
      Math.max(Math.floor(READ_AHEAD_BYTES / this.buffers.size), MIN_PARTITION_BYTES),
      MAX_PARTITION_BYTES,
    )
    const isFull = buffer.bytes >= partitionBytes || buffer.fetchOffset >= buffer.stopOffset || this.budget.isExhausted
    return isFull || buffer.isSuspended ? 0 : Math.max(partitionBytes, buffer.maxBatchBytes)
  }

  onFetched(buffer: PartitionBuffer): void {
    this.failing.delete(buffer)
    this.listener.onFetched(buffer)
  }

  onConfirmedEmpty(buffer: PartitionBuffer, requestedAt: number): void {
    // A follower cannot tell whether it is behind its leader.
    if (!this.followers.has(buffer)) this.listener.onConfirmedEmpty?.(buffer, requestedAt)
  }

  onPreferredReplica(buffer: PartitionBuffer, node: number, leaderEpoch: number): void {
    this.followers.add(buffer)
    this.addToLeaderFetcher(buffer, { leader: node, leaderEpoch })
  }

  onFetchError(buffer: PartitionBuffer, error: unknown): void {
    if (this.followers.remove(buffer)) this.followers.suspend()
    if (hasKafkaCode(error, KafkaErrorCode.OFFSET_OUT_OF_RANGE))
      return this.runInBackground(this.checkRange(buffer, error))
    if (!isRetriable(error)) return this.fail(error)
    this.scheduleLeaderRefresh(buffer, error)
  }

  private assignToLeader(buffer: PartitionBuffer): void {
    if (!this.buffers.has(buffer)) return
    this.followers.remove(buffer)
    try {
      const id = this.topics.get(buffer.topic)?.id
      if (id === undefined ? this.topics.isDeleted(buffer.topic) : id !== buffer.topicId) {
        this.remove(buffer)
        return this.listener.onTopicRemoved(buffer, id === undefined ? 'deleted' : 'replaced')
      }
      const leader = this.topics.getLeader(buffer)
      if ([NO_LEADER_EPOCH, leader.leaderEpoch].includes(buffer.lastFetchedEpoch))
        return this.addToLeaderFetcher(buffer, leader)
      this.validateOffset(buffer, leader).catch((error: unknown) => this.onFetchError(buffer, error))
    } catch (error) {
      this.onFetchError(buffer, error)
    }
  }

  /** A log is truncated only when its leader epoch changes, so fetches under one epoch need one check (KIP-320). */
  private async validateOffset(buffer: PartitionBuffer, leader: Leader): Promise<void> {
    const endOffset = await fetchEpochEndOffset(this.cluster, buffer, leader, buffer.lastFetchedEpoch)
    if (!this.buffers.has(buffer)) return
    if (endOffset !== undefined && endOffset < buffer.fetchOffset) this.listener.onTruncated(buffer, endOffset)
    this.addToLeaderFetcher(buffer, leader)
  }

  private addToLeaderFetcher(buffer: PartitionBuffer, { leader, leaderEpoch }: Leader): void {
    this.leaders.getOrInsertComputed(leader, () => new LeaderFetcher(leader, this)).add(buffer, leaderEpoch)
  }

  private scheduleLeaderRefresh(buffer: PartitionBuffer, error: unknown): void {
    if (!this.buffers.has(buffer)) return
    if (this.failing.size === 0) this.backoff.reset()
    this.failing.add(buffer)
    this.awaitingLeader.add(buffer)
    this.listener.onConfirmedEmpty?.(buffer, -Infinity)
    this.lastError = error
    if (!this.isRefreshingLeaders) this.runInBackground(this.refreshLeaders())
  }

  private async refreshLeaders(): Promise<void> {
    this.isRefreshingLeaders = true
    while (this.awaitingLeader.size > 0) {
      await this.backoff.waitBeforeRetry(this.lastError)
      const awaitingLeader = [...this.awaitingLeader]
      await this.cluster.retry(() => this.topics.refresh(getTopicNames(awaitingLeader)))
      for (const buffer of awaitingLeader) if (this.awaitingLeader.delete(buffer)) this.assignToLeader(buffer)
    }
    this.isRefreshingLeaders = false
  }

  private async checkRange(buffer: PartitionBuffer, error: unknown): Promise<void> {
    const start = await listOffset(this.topics, buffer, 'start')
    const end = await listOffset(this.topics, buffer, 'highWatermark')
    if (!this.buffers.has(buffer)) return
    if (buffer.fetchOffset < start || buffer.fetchOffset > end) this.listener.onOutOfRange(buffer, start, end)
    else this.cluster.log.debug({ err: error }, 'The fetch offset is within the log range; retrying the fetch')
    this.assignToLeader(buffer)
  }

  private runInBackground(work: Promise<void>): void {
    work.catch((error: unknown) => this.fail(error))
  }

  private fail(error: unknown): void {
    if (this.cluster.signal.aborted) return
    this.cluster.close(error)
    this.listener.onError(error)
  }
}
