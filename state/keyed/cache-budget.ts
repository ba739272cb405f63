/** Without a store nothing is evicted, and this limit only bounds the size of one snapshot. */
const HEAP_LIMIT_BYTES = 2 ** 31
const SUB_BATCHES_PER_CACHE = 8
/** Smaller sub-batches would add round trips and save little memory. */
const MIN_SUB_BATCH_BYTES = 4 * 2 ** 20
/** A smaller list or map can be fetched again in a few milliseconds, so it is evicted instead of offloaded. */
const MIN_OFFLOAD_BYTES = 2 ** 20

export interface OffloadOptions {
  readonly minOffloadBytes?: number
  /** Called at most once for each operator, with the system's error code. */
  readonly onOffloadFailure?: (code: string) => void
}

export interface Evictable {
  /** The memory that counts against the budget. */
  readonly budgetedBytes: number
  readonly canEvict: boolean
  /** Its share of the budget, relative to the other caches. It may exceed its share while the budget has room. */
  readonly shareWeight: number
  /** The estimated part of `budgetedBytes` that has no unsaved change. Default: 0. */
  readonly cleanBytes?: number
  evict(bytes: number): void
}

/** The estimated memory of the keyed state of one subtask, which its operators share. */
export class CacheBudget {
  readonly caches: Evictable[] = []
  /** The size of the entries changed since the last snapshot. */
  changedBytes = 0
  /** The size of the entries in a snapshot that the store has not applied yet. */
  savingBytes = 0
  /**
   * The maximum that one sub-batch of records, or one call that fires timers, may fetch, and the maximum that it may
   * change.
   */
  readonly maxSubBatchBytes: number
  readonly minOffloadBytes: number
  readonly onOffloadFailure: (code: string) => void
  /** The maximum that a changed entry counts, excluding its cells that are rewritten in full. */
  readonly maxChangedEntryBytes: number
  private readonly limit: number
  private largestRewriteBytes = 0

  constructor(
    readonly hasStore: boolean,
    cacheBytes: number,
    { minOffloadBytes = MIN_OFFLOAD_BYTES, onOffloadFailure = () => {} }: OffloadOptions,
  ) {
    this.minOffloadBytes = minOffloadBytes
    this.onOffloadFailure = onOffloadFailure
    this.limit = hasStore ? cacheBytes : HEAP_LIMIT_BYTES
    this.maxChangedEntryBytes = Math.max(this.limit / 16, 1)
    this.maxSubBatchBytes = hasStore ? Math.max(cacheBytes / SUB_BATCHES_PER_CACHE, MIN_SUB_BATCH_BYTES) : Infinity
  }

  get needsCheckpoint(): boolean {
    return this.changedBytes > this.limit / 2
  }

  get isFull(): boolean {
    return this.hasStore && this.changedBytes + this.savingBytes > this.limit
  }

  /** Caps the size of a huge entry, or each change to it would trigger a checkpoint that frees no memory. */
  recordChange(entryBytes: number): void {
    this.changedBytes += Math.min(entryBytes, this.maxChangedEntryBytes)
  }

  /**
   * Counts a large cell that the next snapshot writes in full. The largest is excluded, for the same reason as in
   * `recordChange`.
   */
  recordRewrite(cellBytes: number): void {
    this.changedBytes += Math.min(cellBytes, this.largestRewriteBytes)
    this.largestRewriteBytes = Math.max(cellBytes, this.largestRewriteBytes)
  }

  recordSnapshot(): void {
    if (this.hasStore) this.savingBytes += this.changedBytes
    this.changedBytes = 0
    this.largestRewriteBytes = 0
  }

  /**
   * Evicts from the caches that exceed their share of the budget, those with the lowest weight first. A pinned cache is
   * trimmed when its batch ends.
   */
  trim(): void {
    if (!this.hasStore) return
    let excess = this.caches.reduce((sum, cache) => sum + cache.budgetedBytes, -this.limit)
    if (excess <= 0) return
    const bytesPerWeight = this.limit / this.caches.reduce((sum, cache) => sum + cache.shareWeight, 0)
    for (const cache of this.caches.toSorted((a, b) => a.shareWeight - b.shareWeight)) {
      const bytes = cache.budgetedBytes
      const surplus = bytes - bytesPerWeight * cache.shareWeight
      if (cache.canEvict) cache.evict(Math.min(excess, surplus))
      // Otherwise the caches with a higher weight would shrink in place of one that is often pinned.
      else if (cache.shareWeight < 1) excess -= Math.max(Math.min(surplus, cache.cleanBytes ?? 0), 0)
      excess -= bytes - cache.budgetedBytes
    }
  }
}
