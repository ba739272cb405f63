import { allocateObjectArray } from '../../core/util/arrays.ts'
import type { Key } from '../../core/spi/state.ts'
import type { Progress } from '../time/progress.ts'
import type { RecordMetadata } from '../in-flight/segment.ts'
import { localBuffers } from './buffer-pool.ts'

/** The offsets of a record's fields within its slice of `Batch.recordMetadata`. */
export const TIMESTAMP_OFFSET = 0
/** The sender's watermark before the record, so that results do not depend on where batches end. */
export const WATERMARK_OFFSET = 1
export const POSITION_OFFSET = 2
export const METADATA_PER_RECORD = 3

/** The records that one flush sends on one channel, in columnar form. */
export interface Batch {
  readonly values: unknown[]
  /** Empty unless the edge is keyed. */
  readonly keys: Key[]
  /** Shares its buffer with nothing else. */
  readonly recordMetadata: Float64Array
  /** The origin of the records from `start` on. */
  readonly origins: { start: number; origin: string }[]
  /** The sender's progress after the last record. */
  readonly progress: Progress
}

/** Returns -Infinity if no record of `batch` has a timestamp. */
export function getMaxTimestamp({ recordMetadata }: Batch): number {
  let maxTimestamp = -Infinity
  for (let offset = TIMESTAMP_OFFSET; offset < recordMetadata.length; offset += METADATA_PER_RECORD)
    if (recordMetadata[offset]! > maxTimestamp) maxTimestamp = recordMetadata[offset]!
  return maxTimestamp
}

const MIN_CAPACITY = 16

/** Lets a later batch overwrite the `recordMetadata` of `batch`, which must not be used again. */
export function recycleBatch({ recordMetadata }: Batch): void {
  localBuffers.recycle(recordMetadata)
}

export class BatchBuilder {
  private count = 0
  /** Has the capacity as its length. Stores that also grow an array would make V8's inline caches megamorphic. */
  private values = allocateObjectArray<unknown>(MIN_CAPACITY)
  private keys = allocateObjectArray<Key>(MIN_CAPACITY)
  private origins: Batch['origins'] = []
  private lastOrigin: string | undefined = undefined
  private recordMetadata = new Float64Array(MIN_CAPACITY * METADATA_PER_RECORD)

  get isEmpty(): boolean {
    return this.count === 0
  }

  add(value: unknown, cursor: RecordMetadata, key?: Key): void {
    const start = this.count++
    const offset = start * METADATA_PER_RECORD
    if (start === this.values.length) this.grow()
    this.values[start] = value
    if (key !== undefined) this.keys[start] = key
    const { recordMetadata } = this
    recordMetadata[offset + TIMESTAMP_OFFSET] = cursor.timestamp
    recordMetadata[offset + WATERMARK_OFFSET] = cursor.outputWatermark
    recordMetadata[offset + POSITION_OFFSET] = cursor.position
    if (cursor.origin !== this.lastOrigin) {
      this.lastOrigin = cursor.origin
      this.origins.push({ start, origin: cursor.origin })
    }
  }

  take(progress: Progress): Batch {
    const { values, keys, origins, count } = this
    const isKeyed = keys[0] !== null
    values.length = count
    if (isKeyed) keys.length = count
    // The next batch probably has a similar length.
    const capacity = Math.min(
      Math.max(count + (count >> 3), MIN_CAPACITY),
      this.recordMetadata.length / METADATA_PER_RECORD,
    )
    this.values = allocateObjectArray(capacity)
    if (isKeyed) this.keys = allocateObjectArray(capacity)
    this.count = 0
    this.origins = []
    this.lastOrigin = undefined
    const recordMetadata = this.takeRecordMetadata(count * METADATA_PER_RECORD)
    return { values, keys: isKeyed ? keys : [], origins, progress, recordMetadata }
  }

  private takeRecordMetadata(length: number): Float64Array {
    const { recordMetadata } = this
    if (4 * length < recordMetadata.length) return localBuffers.copy(recordMetadata.subarray(0, length))
    this.recordMetadata = localBuffers.allocate(recordMetadata.length)
    return recordMetadata.subarray(0, length)
  }

  private grow(): void {
    const { length } = this.values
    this.values = this.values.concat(allocateObjectArray(length))
    if (this.keys[0] !== null) this.keys = this.keys.concat(allocateObjectArray<Key>(length))
    if (2 * length * METADATA_PER_RECORD <= this.recordMetadata.length) return
    const grown = localBuffers.allocate(2 * length * METADATA_PER_RECORD)
    grown.set(this.recordMetadata)
    this.recordMetadata = grown
  }
}
