import { allocateArray } from '../util/arrays.ts'
import { copyViewBytes } from '../util/bytes.ts'

const SLAB_BYTES = 64 * 1024
/** Creating a view costs as much as writing a small record, so one view is cached for each size below this. */
const MAX_CACHED_VIEW_BYTES = 2048

/** Allocates consecutive records in large buffers, so that each can be returned without a copy. */
export class Slab {
  bytes: Buffer = Buffer.alloc(0)
  view: DataView = new DataView(this.bytes.buffer, 0, 0)
  /** The offset of the next byte to write. */
  position = 0
  private recordStart = 0
  private arrayBuffer = this.bytes.buffer
  /** Cached views, indexed by length. All start at `recordStart`. */
  private cachedViews: Uint8Array[] | undefined = undefined

  /** Starts a record. Discards the previous one unless `finish` was called for it. */
  begin(): void {
    this.position = this.recordStart
  }

  /** Ensures capacity for `count` more bytes, which may move the record to a new buffer. Returns `position`. */
  reserve(count: number): number {
    if (this.position + count > this.bytes.length) this.reallocate(count)
    return this.position
  }

  writeByte(value: number): void {
    const offset = this.reserve(1)
    this.bytes[offset] = value
    this.position = offset + 1
  }

  /** Appends `source[start, end)`. */
  writeFromView(source: DataView, start: number, end: number): void {
    const offset = this.reserve(end - start)
    copyViewBytes(source, start, end, this.view, offset)
    this.position = offset + end - start
  }

  /** Returns the record and transfers its ownership: its memory is never overwritten. */
  finish(): Uint8Array {
    this.cachedViews = undefined
    const start = this.recordStart
    this.recordStart = this.position
    return Buffer.from(this.arrayBuffer, start, this.position - start)
  }

  /** Returns a view of the record that is valid until the next `begin`. */
  getSharedView(): Uint8Array {
    const { recordStart, position } = this
    const size = position - recordStart
    if (size >= MAX_CACHED_VIEW_BYTES) return this.bytes.subarray(recordStart, position)
    return ((this.cachedViews ??= allocateArray(MAX_CACHED_VIEW_BYTES))[size] ??= this.bytes.subarray(
      recordStart,
      position,
    ))
  }

  private reallocate(count: number): void {
    this.cachedViews = undefined
    const bytes = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, 2 * (this.position - this.recordStart) + count))
    this.position = this.bytes.copy(bytes, 0, this.recordStart, this.position)
    this.recordStart = 0
    this.bytes = bytes
    this.arrayBuffer = bytes.buffer
    this.view = new DataView(this.arrayBuffer)
  }
}
