import { mapState, valueState } from '../../core/api/state-descriptors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { RawMap, RawValue } from '../../state/handles/raw-handles.ts'
import { hashKey } from '../../state/key-groups.ts'
import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import { createEntry, findEntry, NOT_FOUND, toEntryText, unpackKeys } from './packed-keys.ts'

/** An addition to a longer bucket adds a bucket. A checkpoint writes each changed bucket whole. */
const MAX_BUCKET_LENGTH = 256
/** Part of the stored format. */
const HASH_SEED = 1

export const dependantBucketStates = { dependantBuckets: mapState(), dependantBucketCount: valueState() }

/**
 * A large set of packable keys, for the current key. It is a map of packed lists that grows by linear hashing: each new
 * bucket takes about half of the keys of one other. So a key only ever moves to a higher index, and a pass in ascending
 * order finds every key that stays in the set, possibly twice.
 */
export class DependantBuckets {
  private readonly buckets: RawMap<number, string>
  private readonly savedCount: RawValue<number>

  constructor(keyedState: KeyedState) {
    this.buckets = keyedState.createRawMap('dependantBuckets')
    this.savedCount = keyedState.createRawValue('dependantBucketCount')
  }

  /** Includes empty buckets. It is 0 if all are empty. */
  get count(): number {
    return this.savedCount.value() ?? 0
  }

  /** `text` is the result of `toEntryText` for `key`, here and below. Writes no state if the set has `key`. */
  add(key: Key, text: string): void {
    if (this.count === 0) this.savedCount.update(1)
    const { count } = this
    const index = getBucketIndex(key, count)
    const packed = this.buckets.get(index) ?? ''
    if (findEntry(packed, key, text) !== NOT_FOUND) return
    this.setBucket(index, [packed, createEntry(key, text)])
    if (packed.length > MAX_BUCKET_LENGTH) this.addBucket(count)
  }

  /** Returns whether the set had `key`. */
  remove(key: Key, text: string): boolean {
    const { count } = this
    if (count === 0) return false
    const index = getBucketIndex(key, count)
    const packed = this.buckets.get(index) ?? ''
    const start = findEntry(packed, key, text)
    if (start === NOT_FOUND) return false
    this.setBucket(index, [packed.slice(0, start), packed.slice(start + 1 + text.length)])
    if (this.buckets.size === 0) this.savedCount.clear()
    return true
  }

  listKeys(index: number): Key[] {
    return unpackKeys(this.buckets.get(index) ?? '')
  }

  private addBucket(newIndex: number): void {
    const oldIndex = newIndex - 2 ** (31 - Math.clz32(newIndex))
    const keptEntries: string[] = []
    const movedEntries: string[] = []
    for (const key of this.listKeys(oldIndex)) {
      const entries = getBucketIndex(key, newIndex + 1) === newIndex ? movedEntries : keptEntries
      entries.push(createEntry(key, toEntryText(key)!))
    }
    this.setBucket(newIndex, movedEntries)
    this.setBucket(oldIndex, keptEntries)
    this.savedCount.update(newIndex + 1)
  }

  private setBucket(index: number, parts: readonly string[]): void {
    // `join` creates a flat string.
    const packed = parts.join('')
    if (packed === '') this.buckets.remove(index)
    else this.buckets.put(index, packed)
  }
}

function getBucketIndex(key: Key, bucketCount: number): number {
  const mask = 2 ** (32 - Math.clz32(bucketCount)) - 1
  const index = hashKey(key, HASH_SEED) & mask
  return index < bucketCount ? index : index & (mask >> 1)
}
