const HALF_LIFE_SECONDS = 300
const DECAY_PER_SECOND = Math.LN2 / HALF_LIFE_SECONDS

/** The checkpointed form of a `WriteRateMeter`. */
export interface WriteRate {
  /** The end offset up to which records have been counted. */
  readonly endOffset: number
  readonly recordsPerSecond: number
}

/**
 * Measures the rate at which a partition's end offset grows, as an exponential moving average. The rate at which it is
 * read would not show skew, since an overloaded subtask reads all its partitions equally slowly.
 *
 * A backlog counts as written when it is first seen, and the average does not decay while the job is stopped.
 */
export class WriteRateMeter {
  private endOffset: number | undefined
  private recordsPerSecond: number
  private uncountedRecords = 0

  /** All times are monotonic, in milliseconds. */
  constructor(
    restored: WriteRate | undefined,
    private sampledAt: number,
  ) {
    this.endOffset = restored?.endOffset
    this.recordsPerSecond = restored?.recordsPerSecond ?? 0
  }

  /** Call after each fetch. An `endOffset` that has fallen, as after a truncation, counts as no records. */
  observe(position: number, endOffset: number): void {
    this.uncountedRecords += Math.max(endOffset - (this.endOffset ?? position), 0)
    this.endOffset = endOffset
  }

  /** Returns undefined until the partition has been fetched once. */
  sample(now: number): WriteRate | undefined {
    const decay = Math.exp((DECAY_PER_SECOND * (this.sampledAt - now)) / 1000)
    this.recordsPerSecond = this.recordsPerSecond * decay + this.uncountedRecords * DECAY_PER_SECOND
    this.uncountedRecords = 0
    this.sampledAt = now
    const { endOffset, recordsPerSecond } = this
    return endOffset === undefined ? undefined : { endOffset, recordsPerSecond }
  }
}
