import { setTimeout as sleep } from 'node:timers/promises'
import { hasCode } from '../../../core/util/errors.ts'
import { listOffsets } from '../client/offsets.ts'
import type { Topics } from '../client/topics.ts'
import type { PartitionBuffer } from './partition-buffer.ts'

export interface FollowerListener {
  /** A request to the leader that was sent at `requestedAt`, by `performance.now()`, found nothing unread. */
  onConfirmedEmpty(buffer: PartitionBuffer, requestedAt: number): void
  /** The partition must be fetched from its leader again. */
  returnToLeader(buffer: PartitionBuffer): void
  onError(error: unknown): void
}

interface FollowedPartition {
  /** When the leader is asked to select a replica again. */
  readonly expiryTime: number
  /** A high watermark of the leader that the follower has not reached, and when it was first seen. */
  pending?: { readonly highWatermark: number; readonly time: number }
}

const CHECK_INTERVAL_MS = 500
const MAX_FOLLOWER_DELAY_MS = 2000
/** A leader keeps selecting a failed follower until that leaves the ISR, after 30 s by default. */
const SUSPENSION_MS = 30_000
const SELECTION_MAX_AGE_MS = 5 * 60_000

/**
 * Compares the partitions that are fetched from followers (KIP-392) with their leaders. A follower that has lost its
 * leader keeps responding with no records, which must neither count as idleness nor stall the partition.
 */
export class FollowerMonitor {
  private readonly partitions = new Map<PartitionBuffer, FollowedPartition>()
  private suspendedUntil = 0
  private isRunning = false

  constructor(
    private readonly topics: Topics,
    private readonly listener: FollowerListener,
  ) {}

  /** Whether a follower has failed recently, so that leaders should not be asked to select one. */
  get isSuspended(): boolean {
    return performance.now() < this.suspendedUntil
  }

  suspend(): void {
    this.suspendedUntil = performance.now() + SUSPENSION_MS
  }

  has(buffer: PartitionBuffer): boolean {
    return this.partitions.has(buffer)
  }

  add(buffer: PartitionBuffer): void {
    this.partitions.set(buffer, { expiryTime: performance.now() + SELECTION_MAX_AGE_MS })
    if (!this.isRunning) this.runCheckLoop().catch((error: unknown) => this.listener.onError(error))
  }

  /** Returns whether `buffer` was fetched from a follower. */
  remove(buffer: PartitionBuffer): boolean {
    return this.partitions.delete(buffer)
  }

  private async runCheckLoop(): Promise<void> {
    this.isRunning = true
    while (this.partitions.size > 0) {
      await sleep(CHECK_INTERVAL_MS, undefined, { signal: this.topics.cluster.signal })
      const buffers = [...this.partitions.keys()]
      const requestedAt = performance.now()
      const highWatermarks = await listOffsets(this.topics, buffers, 'highWatermark').catch((error: unknown) => {
        // The fetcher reports a deleted topic.
        if (hasCode(error, 'NOT_FOUND')) return []
        throw error
      })
      for (const [index, highWatermark] of highWatermarks.entries())
        this.checkPartition(buffers[index]!, highWatermark, requestedAt)
    }
    this.isRunning = false
  }

  private checkPartition(buffer: PartitionBuffer, highWatermark: number, requestedAt: number): void {
    const partition = this.partitions.get(buffer)
    if (!partition) return
    if (buffer.isAtEnd && buffer.fetchOffset >= highWatermark) this.listener.onConfirmedEmpty(buffer, requestedAt)
    // A buffer that has records is not fetched when it is full, so its high watermark may be out of date.
    const isWaiting = !buffer.head && !buffer.isSuspended && buffer.fetchOffset < buffer.stopOffset
    if (!isWaiting || (buffer.highWatermark ?? -1) >= (partition.pending?.highWatermark ?? -Infinity))
      partition.pending = { highWatermark, time: requestedAt }
    const isBehind = requestedAt - partition.pending!.time > MAX_FOLLOWER_DELAY_MS
    if (isBehind) this.suspend()
    if (isBehind || requestedAt > partition.expiryTime) this.listener.returnToLeader(buffer)
  }
}
