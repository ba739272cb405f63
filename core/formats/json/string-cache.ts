import type { Slab } from '../slab.ts'
import type { RawJson } from './raw-json.ts'

/** Below these sizes, encoding a string again costs less than caching it. */
export const MIN_CACHED_RECORD_BYTES = 256
const MIN_STRING_LENGTH = 4
const MAX_STRINGS = 64

/** Larger records are decoded by `JSON.parse`, unless they have raw fields. */
export const MAX_RECORD_BYTES = 16 * 1024

/**
 * Caches the strings and raw fields of the last decoded record with their JSON bytes. A job that transforms records outputs most
 * strings unchanged, and copying the bytes is several times faster than encoding them. Strings are matched by equality
 * and the bytes are a copy, so the output is correct whatever the job does in between.
 *
 * The instance is global because a job's decoder and encoder belong to unrelated formats. Measured in an
 * in-process loop, it saves about 1.7 µs per record: 7% of the CPU time of the `transform` benchmark.
 */
class DecodedStringCache {
  private isActive = false
  private wasRecordEncoded = false
  private strings: string[] = []
  private nextIndex = 0
  private offset = 0
  private readonly bounds = new Int32Array(MAX_STRINGS * 2)
  private rawFields: RawJson[] = []
  private nextRawIndex = 0
  private readonly rawStarts = new Int32Array(MAX_STRINGS)
  private readonly bytes = new Uint8Array(MAX_RECORD_BYTES)
  private readonly view = new DataView(this.bytes.buffer)

  /**
   * Starts caching the record in `bytes[start, end)`, and returns true, if a record was encoded since the last call.
   */
  beginDecoding(bytes: Buffer, start: number, end: number): boolean {
    this.isActive = this.wasRecordEncoded && end - start <= MAX_RECORD_BYTES
    this.wasRecordEncoded = false
    if (!this.isActive) return false
    this.strings = []
    this.nextIndex = 0
    if (this.rawFields.length > 0) this.rawFields = []
    this.nextRawIndex = 0
    this.offset = start
    this.bytes.set(bytes.subarray(start, end))
    return true
  }

  /** Disables lookups after a record is encoded, since the next output probably derives from another input record. */
  finishEncoding(): void {
    this.wasRecordEncoded = true
    this.isActive = false
  }

  /** Adds `text`. The range `[start, end)` includes the quotes, and its bytes must equal `JSON.stringify(text)`. */
  add(text: string, start: number, end: number): void {
    const index = this.strings.length
    if (index === MAX_STRINGS || text.length < MIN_STRING_LENGTH) return
    this.strings.push(text)
    this.bounds[index * 2] = start - this.offset
    this.bounds[index * 2 + 1] = end - this.offset
  }

  /** Appends the cached bytes of `text` to `out`. Returns false on a cache miss. */
  copyTo(text: string, out: Slab): boolean {
    const { strings } = this
    if (!this.isActive || text.length < MIN_STRING_LENGTH) return false
    // Strings are usually encoded in the order of decoding, so the search starts after the last hit.
    for (let comparedCount = 0, index = this.nextIndex; comparedCount < strings.length; comparedCount++, index++) {
      if (index === strings.length) index = 0
      if (strings[index]!.length !== text.length || strings[index] !== text) continue
      this.nextIndex = index + 1
      out.writeFromView(this.view, this.bounds[index * 2]!, this.bounds[index * 2 + 1]!)
      return true
    }
    return false
  }

  /** Adds `field`, whose bytes are at `start`. */
  addRawJson(field: RawJson, start: number): void {
    if (this.rawFields.length < MAX_STRINGS) this.rawStarts[this.rawFields.push(field) - 1] = start - this.offset
  }

  /** As `copyTo`, for a raw field, which is matched by identity. */
  copyRawJsonTo(field: RawJson, out: Slab): boolean {
    const { rawFields, nextRawIndex } = this
    if (!this.isActive) return false
    const index =
      nextRawIndex < rawFields.length && rawFields[nextRawIndex] === field ? nextRawIndex : rawFields.indexOf(field)
    if (index < 0) return false
    this.nextRawIndex = index + 1
    const start = this.rawStarts[index]!
    out.writeFromView(this.view, start, start + field.latin1.length)
    return true
  }
}

export const decodedStringCache = new DecodedStringCache()
