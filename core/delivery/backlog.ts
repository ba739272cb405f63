import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import type { SinkContext } from '../spi/sink.ts'
import type { ListState } from '../spi/state.ts'
import { MillraceError } from '../util/errors.ts'
import { Batch, BatchBuilder, type BatchData } from './staged-batch.ts'

const FORMAT_VERSION = 1
/** The limit of each subtask. A job with one subtask has twice as much, since no other keeps the destination busy. */
const MAX_BACKLOG_BYTES = 16 * 2 ** 20
/** This many unstaged bytes request a checkpoint at once, so that writes, checkpoints and delivery overlap. */
const CHECKPOINT_BYTES = 8 * 2 ** 20
/** Each round trip of a delivery waits for a turn of a busy event loop, so a batch must be worth many of them. */
const MAX_BATCH_FRACTION = 3 / 8

type Subtask = Pick<SinkContext, 'subtaskIndex' | 'parallelism' | 'partitionings'>

/** One subtask's undelivered batches, oldest first. They form one list element, so that a rescale keeps their order. */
export interface SavedBacklog extends Subtask {
  readonly version: number
  readonly batches: readonly BatchData[]
}

/**
 * The undelivered records of one subtask. A record is first unstaged, is staged in a checkpoint at the next barrier,
 * and may be delivered once that checkpoint has committed.
 */
export class Backlog {
  // Never restored: a job that is rewound to a savepoint would reuse the positions of other records.
  readonly builder = new BatchBuilder(randomUUID())
  /** Whether it holds records of another subtask, parallelism or partitioning, whose keys may now belong to other subtasks. */
  readonly isRedistributed: boolean
  private readonly maxBytes: number
  private readonly committed: Batch[]
  private staged: Batch[] = []
  private unstaged: Batch[] = []
  /** These two exclude the records in `builder`. */
  private pendingCount = 0
  private byteCount = 0
  private hasChanged = true
  private oldestSaved: Batch | undefined
  private oldestReplayable: Batch | undefined

  constructor(
    private readonly state: ListState<SavedBacklog>,
    private readonly subtask: Subtask,
    private readonly maxRecords: number,
  ) {
    this.maxBytes = subtask.parallelism === 1 ? 2 * MAX_BACKLOG_BYTES : MAX_BACKLOG_BYTES
    const restored = state.get()
    const unknown = restored.find(({ version }) => version !== FORMAT_VERSION)
    if (unknown) {
      const message = `Its undelivered records have format ${unknown.version}, and this release reads ${FORMAT_VERSION}`
      throw new MillraceError('CHECKPOINT_TOO_NEW', `${message}. Upgrade Millrace`)
    }
    // A rescale that is reverted before its first checkpoint can leave the records in another subtask.
    this.isRedistributed = restored.some(
      (saved) =>
        saved.parallelism !== subtask.parallelism ||
        saved.subtaskIndex !== subtask.subtaskIndex ||
        !isDeepStrictEqual(saved.partitionings, subtask.partitionings),
    )
    this.committed = restored.flatMap(({ batches }) => batches.map((data) => this.count(new Batch(data))))
  }

  /** The oldest batch that may be delivered. */
  get next(): Batch | undefined {
    return this.committed[0]
  }

  get recordCount(): number {
    return this.pendingCount + this.builder.recordCount
  }

  get isFull(): boolean {
    return this.recordCount >= this.maxRecords || this.byteCount + this.builder.byteCount >= this.maxBytes
  }

  /** Whether many records are unstaged. A checkpoint stores the older ones again, so those must not outweigh them. */
  get needsCheckpoint(): boolean {
    let { recordCount, byteCount } = this.builder
    for (const batch of this.unstaged) {
      recordCount += batch.recordCount
      byteCount += batch.byteCount
    }
    const olderByteCount = this.byteCount + this.builder.byteCount - byteCount
    return 2 * recordCount >= this.maxRecords || byteCount >= Math.max(CHECKPOINT_BYTES, olderByteCount)
  }

  get hasUnstagedRecords(): boolean {
    return this.unstaged.length > 0 || this.builder.recordCount > 0
  }

  /** Accepts the bytes that were appended to `builder.out` as one record. */
  endRecord(label: string): void {
    this.builder.endRecord(label)
    if (this.builder.byteCount >= MAX_BATCH_FRACTION * this.maxBytes) this.closeBatch()
  }

  /** Saves all undelivered records in the state. */
  snapshot(): void {
    this.closeBatch()
    this.staged.push(...this.unstaged.splice(0))
    if (!this.hasChanged) return
    this.hasChanged = false
    const batches = [...this.committed, ...this.staged].filter(({ pendingCount }) => pendingCount > 0)
    const { subtaskIndex, parallelism, partitionings } = this.subtask
    const saved = {
      version: FORMAT_VERSION,
      subtaskIndex,
      parallelism,
      partitionings,
      batches: batches.map(({ data }) => data),
    }
    this.state.update(batches.length === 0 ? [] : [saved])
    this.oldestSaved = batches[0]
  }

  /** Call when the checkpoint of the last `snapshot` has committed. */
  commit(): void {
    this.committed.push(...this.staged.splice(0))
    this.oldestReplayable = this.oldestSaved
  }

  /** See `Delivery.replayPosition`. */
  getReplayPosition({ writerId }: Batch): number {
    return this.oldestReplayable?.writerId === writerId ? this.oldestReplayable.position : 0
  }

  markDone(batch: Batch, start: number, end: number): void {
    this.pendingCount -= batch.markDone(start, end)
    this.hasChanged = true
  }

  /** Removes `next`, once none of its records is pending. */
  removeNext(): void {
    this.byteCount -= this.committed.shift()!.byteCount
  }

  private closeBatch(): void {
    if (this.builder.recordCount === 0) return
    this.unstaged.push(this.count(this.builder.take()))
    this.hasChanged = true
  }

  private count(batch: Batch): Batch {
    this.pendingCount += batch.pendingCount
    this.byteCount += batch.byteCount
    return batch
  }
}
