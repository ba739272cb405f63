import type { SubtaskServices } from '../subtask-services.ts'

const MIN_POLL_RECORDS = 16
const MAX_POLL_RECORDS = 2048
/**
 * For a job that is so fast that the cost per batch matters. In a slower one, a batch of this size would span time
 * slices and garbage collections.
 */
const MAX_FAST_POLL_RECORDS = 4096
const MAX_FAST_RECORD_MS = 0.0015
/** While keys are being fetched, since each batch costs a request for each key group. */
const MAX_POLL_RECORDS_WITH_FETCHES = 8192
/** If a poll is divided among subtasks. Each part is a message to another thread, which costs as much as hundreds of records. */
const MAX_PARTITIONED_POLL_RECORDS = 16_384
/** Records past a suspension are encoded and buffered. So later polls stay below that count, and approach it slowly. */
const SUSPENSION_MARGIN = 0.8
const SUSPENSION_LIMIT_GROWTH = 1.005
/** For a poll and the backpressure after it, so that a barrier seldom has to store batches. */
const TARGET_CYCLE_MS = 100
/** For the call to `poll` alone, which cannot yield to the event loop. */
const TARGET_POLL_MS = 30

/** Chooses the `maxRecords` of each poll from the time and the memory that the last one took. */
export class PollSizer {
  private readonly minRecords: number
  private recordCount: number
  private lastFetchCount = 0
  private startedAt = 0
  /** Set if the reader had more records after the last poll. */
  private lastPollMs: number | undefined
  private suspendedAfter: number | undefined
  private suspensionLimit = Infinity

  /** `concurrency` is the most records that an operator after the source works on at once. */
  constructor(
    concurrency: number,
    private readonly isPartitioned: boolean,
    private readonly services: Pick<SubtaskServices, 'fetchCount' | 'maxBatchRecords'>,
  ) {
    this.recordCount = this.minRecords = Math.max(MIN_POLL_RECORDS, concurrency)
  }

  /** Returns `maxRecords`. */
  startPoll(): number {
    const now = performance.now()
    if (this.suspendedAfter !== undefined) this.recordCount = Math.max(this.suspendedAfter, MIN_POLL_RECORDS)
    else if (this.lastPollMs !== undefined) this.resize(now - this.startedAt, this.lastPollMs)
    this.startedAt = now
    return Math.min(this.recordCount, this.services.maxBatchRecords)
  }

  /** `suspendedAfter` is the number of records that were not buffered, if any were. */
  endPoll(hasMore: boolean, suspendedAfter: number | undefined): void {
    this.lastPollMs = hasMore ? performance.now() - this.startedAt : undefined
    this.suspendedAfter = suspendedAfter
    this.suspensionLimit =
      suspendedAfter === undefined
        ? this.suspensionLimit * SUSPENSION_LIMIT_GROWTH
        : Math.max(suspendedAfter * SUSPENSION_MARGIN, MAX_POLL_RECORDS)
  }

  private resize(cycleMs: number, pollMs: number): void {
    const headroom = Math.min(TARGET_CYCLE_MS / cycleMs, TARGET_POLL_MS / pollMs)
    const factor = headroom >= 1 && headroom <= 2 ? 1 : Math.min(headroom, 2)
    const recordCount = Math.min(this.recordCount * factor, this.getMaxRecords(cycleMs), this.suspensionLimit)
    this.lastFetchCount = this.services.fetchCount
    this.recordCount = Math.max(this.minRecords, Math.floor(recordCount))
  }

  private getMaxRecords(cycleMs: number): number {
    if (this.isPartitioned) return MAX_PARTITIONED_POLL_RECORDS
    if (this.services.fetchCount > this.lastFetchCount) return MAX_POLL_RECORDS_WITH_FETCHES
    return cycleMs / this.recordCount < MAX_FAST_RECORD_MS ? MAX_FAST_POLL_RECORDS : MAX_POLL_RECORDS
  }
}
