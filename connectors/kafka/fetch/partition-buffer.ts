import { recycleFrame } from '../client/frame-pool.ts'
import type { TopicPartition } from '../client/partitions.ts'
import type { Batch } from '../records/batch.ts'

export interface IdentifiedPartition extends TopicPartition {
  readonly topicId: string
}

export const NO_LEADER_EPOCH = -1

const MAX_PINNED_BYTES = 32 * 1024 * 1024

/**
 * Counts the memory that unread batches retain. A batch pins its whole response, which is recycled when its pin count
 * reaches zero.
 */
export class MemoryBudget {
  private pinnedBytes = 0
  private readonly pinCounts = new Map<ArrayBufferLike, number>()

  get isExhausted(): boolean {
    return this.pinnedBytes >= MAX_PINNED_BYTES
  }

  pin(memory: ArrayBufferLike): void {
    const users = this.pinCounts.get(memory) ?? 0
    if (users === 0) this.pinnedBytes += memory.byteLength
    this.pinCounts.set(memory, users + 1)
  }

  unpin(memory: ArrayBufferLike): void {
    const users = this.pinCounts.get(memory)! - 1
    if (users > 0) return void this.pinCounts.set(memory, users)
    this.pinCounts.delete(memory)
    this.pinnedBytes -= memory.byteLength
    recycleFrame(memory)
  }
}

interface BatchGroup {
  readonly batches: Batch[]
  readonly memory: ArrayBufferLike
  nextIndex: number
}

/** The committed batches of one partition that are fetched and not yet read. */
export class PartitionBuffer implements IdentifiedPartition {
  readonly topic: string
  readonly topicId: string
  readonly partition: number
  /** Where the next fetch starts. */
  fetchOffset: number
  /** The log reached `fetchOffset` in this leader epoch. If a later leader has it end sooner, the log was truncated. */
  lastFetchedEpoch = NO_LEADER_EPOCH
  /** The end offset for a `read_committed` consumer, as of the last fetch. */
  lastStableOffset: number | undefined
  /** The end of the log, open transactions included, as of the last fetch. */
  highWatermark: number | undefined
  maxBatchBytes = 0
  bytes = 0
  /** While true, the partition is not fetched. */
  isSuspended = false
  private batchGroups: BatchGroup[] = []

  constructor(
    { topic, topicId, partition }: IdentifiedPartition,
    offset: number,
    /** The exclusive end offset of fetching. */
    readonly stopOffset: number,
    private readonly budget: MemoryBudget,
  ) {
    this.topic = topic
    this.topicId = topicId
    this.partition = partition
    this.fetchOffset = offset
  }

  /** The oldest batch. It may begin before the offset that was asked for. */
  get head(): Batch | undefined {
    const [group] = this.batchGroups
    return group?.batches[group.nextIndex]
  }

  /** Whether all that the log held at the last fetch has been read, with no transaction open. */
  get isAtEnd(): boolean {
    return this.batchGroups.length === 0 && this.fetchOffset >= (this.highWatermark ?? Infinity)
  }

  /** All `batches` must come from one response. */
  append(batches: Batch[]): void {
    if (batches.length === 0) return
    const memory = batches[0]!.bytes.buffer
    this.budget.pin(memory)
    this.batchGroups.push({ batches, memory, nextIndex: 0 })
    for (const { size } of batches) {
      this.bytes += size
      this.maxBatchBytes = Math.max(this.maxBatchBytes, size)
    }
  }

  dropHead(): void {
    const group = this.batchGroups[0]!
    this.bytes -= group.batches[group.nextIndex++]!.size
    if (group.nextIndex === group.batches.length) this.budget.unpin(this.batchGroups.shift()!.memory)
  }

  /** Discards the buffered batches, and resumes fetching at `offset`. */
  seek(offset: number, leaderEpoch: number): void {
    for (const { memory } of this.batchGroups) this.budget.unpin(memory)
    this.batchGroups = []
    this.bytes = 0
    this.fetchOffset = offset
    this.lastFetchedEpoch = leaderEpoch
  }
}
