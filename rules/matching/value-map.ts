import { randomInt } from 'node:crypto'

/** The offsets of a bucket's slots. The key of an empty bucket is undefined. */
const HASH = 0
const KEY = 1
const VALUE = 2
const BUCKET_LENGTH = 3
const MIN_CAPACITY = 8

/** Random per process, so that no fixed set of keys always collides. */
const SEED = randomInt(2 ** 30)

/**
 * A `Map` whose string keys are in a hash table with linear probing. A `Map` dereferences every key that it probes, so
 * with thousands of keys a lookup has about four consecutive cache misses, and here it has one.
 */
export class ValueMap<Value> {
  private slots = createSlots(MIN_CAPACITY)
  private mask = MIN_CAPACITY - 1
  private stringCount = 0
  /** A longer string is not hashed, since it cannot be a key. */
  private maxKeyLength = 0
  private readonly otherEntries = new Map<unknown, Value>()

  get size(): number {
    return this.stringCount + this.otherEntries.size
  }

  get(key: unknown): Value | undefined {
    if (typeof key !== 'string') return this.otherEntries.get(key)
    if (key.length > this.maxKeyLength) return undefined
    return this.slots[this.findBucket(key, hashString(key)) * BUCKET_LENGTH + VALUE] as Value | undefined
  }

  set(key: unknown, value: Value): void {
    if (typeof key !== 'string') return void this.otherEntries.set(key, value)
    this.maxKeyLength = Math.max(this.maxKeyLength, key.length)
    if (this.get(key) === undefined && 2 * ++this.stringCount > this.mask) this.grow()
    this.insert(hashString(key), key, value)
  }

  delete(key: unknown): void {
    if (typeof key !== 'string') return void this.otherEntries.delete(key)
    let bucket = this.findBucket(key, hashString(key))
    if (this.takeBucket(bucket) === undefined) return
    this.stringCount--
    // A probe stops at an empty bucket, so the entries up to the next one are inserted again.
    for (let entry; (entry = this.takeBucket((bucket = (bucket + 1) & this.mask)));) this.insert(...entry)
  }

  /** Returns the bucket of `key`, or the empty one at which it would be inserted. */
  private findBucket(key: string, hash: number): number {
    const { slots, mask } = this
    for (let bucket = hash & mask; ; bucket = (bucket + 1) & mask) {
      const candidate = slots[bucket * BUCKET_LENGTH + KEY]
      if (candidate === undefined || (slots[bucket * BUCKET_LENGTH + HASH] === hash && candidate === key)) return bucket
    }
  }

  private insert(hash: number, key: string, value: unknown): void {
    const offset = this.findBucket(key, hash) * BUCKET_LENGTH
    this.slots[offset + HASH] = hash
    this.slots[offset + KEY] = key
    this.slots[offset + VALUE] = value
  }

  /** Empties a bucket. Returns its entry, if it had one. */
  private takeBucket(bucket: number, slots = this.slots): [hash: number, key: string, value: unknown] | undefined {
    const offset = bucket * BUCKET_LENGTH
    if (slots[offset + KEY] === undefined) return undefined
    const entry = slots.slice(offset, offset + BUCKET_LENGTH) as [number, string, unknown]
    slots.fill(undefined, offset, offset + BUCKET_LENGTH)
    return entry
  }

  private grow(): void {
    const { slots, mask } = this
    this.mask = 2 * mask + 1
    this.slots = createSlots(this.mask + 1)
    for (let bucket = 0; bucket <= mask; bucket++) {
      const entry = this.takeBucket(bucket, slots)
      if (entry) this.insert(...entry)
    }
  }
}

function createSlots(capacity: number): unknown[] {
  return Array.from({ length: capacity * BUCKET_LENGTH })
}

/** FNV-1a, with the high bits folded into the low ones, which select the bucket. */
function hashString(text: string): number {
  let hash = SEED
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193)
  hash = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d)
  return hash ^ (hash >>> 15)
}
