import type { GroupRows, Rows } from '../../core/spi/backend.ts'
import type { StateDescriptors } from '../../core/spi/state.ts'
import type { OperatorSchema } from '../snapshot.ts'
import { CacheBudget, type OffloadOptions } from './cache-budget.ts'
import { GroupWriters } from './group-writer.ts'
import { KeyedState, type KeyedStateContext } from './keyed-state.ts'
import type { ReadRows, ScanFields } from './row-requests.ts'

export type { KeyedState, ReadRows }

const MIN_BYTES_PER_KEY = 32
const MAX_BYTES_PER_KEY = 1024
const CAPACITY_FACTOR = 1.25
/** Encoded entries change so fast that a snapshot of one checkpoint interval would add much to the peak memory. */
const MAX_ENCODED_SNAPSHOT_BYTES = 20 * 2 ** 20

export interface KeyedBackendOptions extends OffloadOptions {
  readonly groups: readonly number[]
  /** Undefined for the heap backend. */
  readonly read: ReadRows | undefined
  /** Required with `read`, if an operator enumerates its keys. */
  readonly scanFields?: ScanFields
  /** If true, no reads are needed until the first eviction. */
  readonly storeIsEmpty?: boolean
  readonly cacheBytes: number
  readonly now: () => number
}

/**
 * The keyed state of one subtask: a write-back cache over an optional store. Call `open` for all operators before any
 * other method.
 */
export class KeyedBackend {
  private readonly states: KeyedState[] = []
  private readonly budget: CacheBudget
  private readonly context: KeyedStateContext
  private savingId: number | undefined = undefined
  /** Estimated from the last snapshot, so that few buffers have to grow during the next. */
  private bytesPerKey = MIN_BYTES_PER_KEY

  constructor({
    groups,
    read,
    scanFields,
    storeIsEmpty = false,
    cacheBytes,
    now,
    ...offloadOptions
  }: KeyedBackendOptions) {
    this.budget = new CacheBudget(read !== undefined, cacheBytes, offloadOptions)
    this.context = {
      groups,
      read,
      scanFields,
      now,
      budget: this.budget,
      startsEmpty: read === undefined || storeIsEmpty,
    }
  }

  /** Whether the changed entries take so much memory that the next checkpoint should not wait. */
  get needsCheckpoint(): boolean {
    let encodedCount = 0
    for (const { cache } of this.states) if (cache.encodedEntries?.isEncoding) encodedCount += cache.changedCount
    return this.budget.needsCheckpoint || encodedCount * this.bytesPerKey > MAX_ENCODED_SNAPSHOT_BYTES
  }

  /** Whether input should pause until a checkpoint is applied. */
  get isFull(): boolean {
    return this.budget.isFull
  }

  /** The most records that a source should read at once, so that those in flight cannot overfill the cache. */
  get maxBatchRecords(): number {
    const { budget, states } = this
    return budget.hasStore ? Math.min(...states.map(({ batchLimit }) => batchLimit.maxCount)) : Infinity
  }

  /** Set `minEncodedEntries` for an operator whose entries may stay encoded. See `EncodedEntries`. */
  open(schema: OperatorSchema, descriptors: StateDescriptors, minEncodedEntries?: number): KeyedState {
    const state = new KeyedState(schema, descriptors, this.context, minEncodedEntries)
    this.states.push(state)
    return state
  }

  /** Loads all `rows` of a key group. Only for the heap backend, before `start`. */
  restore(group: number, rows: Rows): void {
    for (const state of this.states) state.restore(group, rows)
  }

  async start(): Promise<void> {
    await Promise.all(this.states.map((state) => state.start()))
  }

  /** Returns the rows that changed since the last snapshot. With a store, the last snapshot must have been applied. */
  snapshot(checkpointId: number): GroupRows[] {
    const { budget } = this
    const { changedKeys } = this.stats()
    const keysPerGroup = Math.ceil(changedKeys / Math.max(this.context.groups.length, 1))
    const writers = new GroupWriters((keysPerGroup + 4) * this.bytesPerKey)
    for (const state of this.states) state.snapshot(writers)
    if (budget.hasStore) this.savingId = checkpointId
    budget.recordSnapshot()
    const changes = writers.finish()
    const bytesPerKey = changes.reduce((sum, { rows }) => sum + rows.length, 0) / Math.max(changedKeys, 1)
    this.bytesPerKey = Math.min(
      Math.max(Math.ceil(bytesPerKey * CAPACITY_FACTOR), MIN_BYTES_PER_KEY),
      MAX_BYTES_PER_KEY,
    )
    return changes
  }

  /** Reports that the store has the snapshot of `checkpointId`, so that its entries may be evicted. */
  markApplied(checkpointId: number): void {
    if (this.savingId === undefined || checkpointId < this.savingId) return
    this.savingId = undefined
    this.budget.savingBytes = 0
    for (const state of this.states) state.markApplied()
    this.budget.trim()
  }

  /** Releases the temporary files. */
  close(): void {
    for (const { cache } of this.states) cache.offloader.close()
  }

  stats(): { cachedKeys: number; changedKeys: number } {
    return {
      cachedKeys: this.states.reduce((sum, { cache }) => sum + cache.size, 0),
      changedKeys: this.states.reduce((sum, { cache }) => sum + cache.changedCount, 0),
    }
  }
}
