import type { OperatorStatePart } from '../../state/snapshot.ts'
import type { ExecutionPlan, PlanNode } from '../plan/execution-plan.ts'
import type { TableLoading } from '../tables/table-loading.ts'
import { describeQueues, findQueue, getQueueRank, type QueueDescriptor } from './queue-ids.ts'
import type { StoredSegment } from './record-queue.ts'
import { readStoredQueues, writeStoredQueues, type StoredQueue } from './stored-queues.ts'

/** What `InFlightState` needs of the queue at one `QueueDescriptor`. */
export interface CheckpointedQueue {
  snapshot(): Pick<StoredQueue, 'segments' | 'watermark'>
  restore(segments: readonly StoredSegment[], watermark: number | undefined): void
}

/** The `storedRank` of a snapshot with no in-flight records. */
export const NO_RANK = -1

/**
 * Stores and restores the in-flight records of one subtask, and decides when restored ones may be processed.
 *
 * They wait for the broadcast inputs and for tables, as new records do. After a rescale, the records of one key can be in queues of
 * different subtasks, the oldest in the queue of the highest rank. So each checkpoint releases the highest rank that it
 * stored on any subtask, and sources and timers wait for a checkpoint that stored nothing.
 */
export class InFlightState {
  /** The highest rank in the last snapshot. */
  storedRank = NO_RANK
  /** Set once any source reads. */
  isStarted = false
  hasReadBroadcasts = false
  private releasedRank: number
  private lastPartBytes = 0
  private readonly descriptors: QueueDescriptor[]

  constructor(
    private readonly plan: ExecutionPlan,
    private readonly tableLoading: TableLoading,
    private readonly subtask: number,
    isRedistributed: boolean,
    private readonly getQueue: (descriptor: QueueDescriptor) => CheckpointedQueue,
  ) {
    this.descriptors = describeQueues(plan)
    this.releasedRank = isRedistributed ? Infinity : NO_RANK
  }

  /** Whether records from before a rescale remain on any subtask. */
  get isRedistributing(): boolean {
    return this.releasedRank !== NO_RANK
  }

  /** The size of the last snapshot, or 0 if it had no records. */
  get storedBytes(): number {
    return this.lastPartBytes
  }

  isBlocked(node: PlanNode, isChainInput: boolean, hasRestoredRecords: boolean): boolean {
    if (hasRestoredRecords && !this.isRedistributing && this.tableLoading.isWaiting(node)) return true
    if (this.hasReadBroadcasts) return getQueueRank(node, isChainInput) < this.releasedRank
    return hasRestoredRecords || this.isRedistributing
  }

  /** `storedRank` is the highest of all subtasks in a committed checkpoint. */
  release(storedRank: number): void {
    this.releasedRank = Math.min(this.releasedRank, storedRank)
  }

  restore(parts: readonly OperatorStatePart[]): void {
    for (const { ids, segments, watermark } of readStoredQueues(parts)) {
      this.getQueue(findQueue(this.descriptors, ids)!).restore(segments, watermark)
      this.lastPartBytes += segments.reduce((sum, { bytes }) => sum + bytes.length, 0)
    }
  }

  /** Returns no part if both this snapshot and the last have no records. */
  snapshot(): OperatorStatePart[] {
    const queues: StoredQueue[] = []
    this.storedRank = NO_RANK
    for (const descriptor of this.descriptors) {
      const content = this.getQueue(descriptor).snapshot()
      if (content.segments.length === 0) continue
      const { partitionings } = this.plan
      queues.push({ ...content, ids: descriptor.ids, isRedistributed: this.isRedistributing, partitionings })
      this.storedRank = Math.max(this.storedRank, getQueueRank(descriptor.node, descriptor.edges !== undefined))
    }
    if (queues.length === 0 && this.lastPartBytes === 0) return []
    const part = writeStoredQueues(queues, this.subtask)
    this.lastPartBytes = queues.length === 0 ? 0 : part.bytes.length
    return [part]
  }
}
