import type { Rows } from '../../../core/spi/backend.ts'
import { ByteWriter } from '../../../core/util/bytes.ts'
import { retainLayout } from '../../../core/util/retain-layout.ts'
import { RowReader } from '../../../core/util/rows.ts'

const WORD = 4
const { imul } = Math
const GOLDEN_RATIO = 0x9e3779b1 | 0
const TYPICAL_ROW_BYTES = 24
const MIN_SLOT_BITS = 4
const MAX_INITIAL_SLOT_BITS = 18

/** The initial slots of each `FieldSet`, of which one is in use at a time. */
let reusableSlots = new Int32Array(0)

/** Returns the newest row of each field. Fields must be unique within an input. The result may be one of the inputs. */
export function mergeRows(newestFirst: readonly Rows[]): Rows {
  if (newestFirst.length === 1) return newestFirst[0]!
  const sizes = newestFirst.map((rows) => rows.length)
  const merged = new ByteWriter(sizes.reduce((sum, size) => sum + size, 0))
  const seen = new FieldSet(toDataView(merged.buffer), Math.max(0, ...sizes) / TYPICAL_ROW_BYTES)
  newestFirst.forEach((rows, index) => appendUnseen(rows, merged, seen, index < newestFirst.length - 1))
  return merged.view()
}

/** Returns the rows that have a value. The result may be `rows` itself. */
export function withoutTombstones(rows: Rows): Rows {
  let live: ByteWriter | undefined
  let runStart = 0
  for (const row = new RowReader(rows); row.next();) {
    if (row.hasValue) continue
    live ??= new ByteWriter(rows.length)
    live.raw(rows, runStart, row.rowStart)
    runStart = row.valueEnd
  }
  live?.raw(rows, runStart)
  return live?.view() ?? rows
}

/**
 * Appends the rows whose fields are not in `seen`, copying contiguous ranges. `seen` identifies a field by the offset
 * that it will have in `merged`.
 */
function appendUnseen(rows: Rows, merged: ByteWriter, seen: FieldSet, recordFields: boolean): void {
  const source = toDataView(rows)
  let runStart = 0
  for (const row = new RowReader(rows); row.next();) {
    const { rowStart, fieldEnd } = row
    const hash = hashBytes(source, rowStart, fieldEnd)
    if (seen.has(hash, source, rowStart, fieldEnd, merged.length)) {
      if (runStart < rowStart) merged.raw(rows, runStart, rowStart)
      runStart = row.valueEnd
    } else if (recordFields) {
      seen.add(hash, merged.length + rowStart - runStart)
    }
  }
  merged.raw(rows, runStart)
}

/** An open-addressing set of the fields in a buffer of rows. A slot is a hash, and the row's offset plus one. */
class FieldSet {
  private slots: Int32Array
  private bits: number
  private size = 0

  constructor(
    private readonly rows: DataView,
    expected: number,
  ) {
    this.bits = Math.min(MAX_INITIAL_SLOT_BITS, Math.max(MIN_SLOT_BITS, Math.ceil(Math.log2(expected * 2))))
    if (reusableSlots.length < 2 << this.bits) reusableSlots = new Int32Array(2 << this.bits)
    this.slots = reusableSlots.subarray(0, 2 << this.bits).fill(0)
  }

  /**
   * The range from `start` to `end` is a length-prefixed field. Rows at or after offset `written` are not copied yet,
   * and are known to differ.
   */
  has(hash: number, source: DataView, start: number, end: number, written: number): boolean {
    const { slots, rows } = this
    for (let slot = this.getFirstSlot(hash); slots[slot + 1] !== 0; slot = (slot + 2) & (slots.length - 1)) {
      if (slots[slot] !== hash) continue
      const offset = (slots[slot + 1]! >>> 0) - 1
      if (offset + end - start <= written && bytesEqual(source, start, end, rows, offset)) return true
    }
    return false
  }

  add(hash: number, offset: number): void {
    if (++this.size * 4 > this.slots.length) this.grow()
    this.insert(hash, offset + 1)
  }

  private getFirstSlot(hash: number): number {
    return (hash >>> (32 - this.bits)) << 1
  }

  private insert(hash: number, entry: number): void {
    const { slots } = this
    let slot = this.getFirstSlot(hash)
    while (slots[slot + 1] !== 0) slot = (slot + 2) & (slots.length - 1)
    slots[slot] = hash
    slots[slot + 1] = entry
  }

  private grow(): void {
    const old = this.slots
    this.slots = new Int32Array(2 << ++this.bits)
    for (let slot = 0; slot < old.length; slot += 2) if (old[slot + 1] !== 0) this.insert(old[slot]!, old[slot + 1]!)
  }
}

retainLayout(new FieldSet(toDataView(new Uint8Array(0)), 0))

function toDataView(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
}

// `hashBytes` and `bytesEqual` process one word at a time. The last word may overlap the previous one.

/** The high bits of the result have the best distribution. */
function hashBytes(view: DataView, start: number, end: number): number {
  const last = end - WORD
  let hash = 0
  if (last < start) {
    for (let offset = start; offset < end; offset++) hash = (hash << 8) | view.getUint8(offset)
    return imul(hash, GOLDEN_RATIO)
  }
  for (let offset = start; offset < last; offset += WORD) {
    hash = imul(hash ^ view.getInt32(offset, true), GOLDEN_RATIO)
    hash ^= hash >>> 15
  }
  return imul(hash ^ view.getInt32(last, true), GOLDEN_RATIO)
}

function bytesEqual(view: DataView, start: number, end: number, other: DataView, otherStart: number): boolean {
  const shift = otherStart - start
  const last = end - WORD
  if (last < start) {
    for (let offset = start; offset < end; offset++)
      if (view.getUint8(offset) !== other.getUint8(offset + shift)) return false
    return true
  }
  for (let offset = start; offset < last; offset += WORD) {
    if (view.getInt32(offset, true) !== other.getInt32(offset + shift, true)) return false
  }
  return view.getInt32(last, true) === other.getInt32(last + shift, true)
}
