import type { Key } from '../../core/spi/state.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import { ViewCache } from '../../core/util/view-cache.ts'
import { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import { ByteArena, MAX_CONTENT_BYTES, NO_ADDRESS } from './byte-arena.ts'
import { ABSENT, CHANGED, Entries, type Entry, FREE, UNKNOWN } from './entries.ts'
import type { Layout } from './layout.ts'
import { OpenRecord, type Text } from './open-record.ts'
import { BlockFormat, CELL_HEADER_BYTES, MAX_COLUMNS, SECTIONS, writeCellHeader } from './record-block.ts'
import type { RecordLog } from './record-log.ts'
import { readSections, writeSection } from './sections.ts'
import { WARM_SPAN } from './warm.ts'

/** The estimated memory for each encoded byte, which includes the arena's free blocks. */
const BYTES_PER_CLEAN_BYTE = 1.125
/** The copies that a snapshot makes of each stored byte. */
const COPIES_PER_CHANGED_BYTE = 1.5
/** The row's field in those copies, and the lists of changed entries. */
const CHANGED_ENTRY_BYTES = 48
const NO_BYTES = Buffer.alloc(0)

const sourceViews = new ViewCache()
const spanAddresses = new Int32Array(WARM_SPAN)

/**
 * The entries of an operator that never modifies a stored value in place. From `minEntryCount` entries on, each is kept
 * as a block of bytes (see `record-block.ts`), outside the JavaScript heap. The garbage collector then has nothing to
 * move or mark, and a snapshot or a fetch only copies bytes.
 *
 * One entry at a time is open. An entry that is large, or has a collection, a timer or an auxiliary cell, is resident:
 * it keeps its decoded cells until it is freed.
 */
export class EncodedEntries extends Entries {
  isEncoding = false
  private arena = new ByteArena()
  private addresses = new Int32Array(0)
  private residentCells = new Map<Entry, unknown[]>()
  private openEntry = UNKNOWN
  /** The cells of the open entry if it is resident, by position. Otherwise `record` has them. */
  private openResidentCells: unknown[] | undefined = undefined
  /** Whether `record` differs from the block of the open entry. */
  private isDirty = false
  /** By position: whether a cell lets its entry stay encoded. */
  private isEncodable: boolean[] = []
  private readonly format: BlockFormat
  private readonly record: OpenRecord
  private readonly decoder = new ValueDecoder(NO_BYTES)

  constructor(
    private readonly layout: Layout,
    /** Called with the new estimate of an entry's cells. */
    private readonly onResize: (entry: Entry, estimatedBytes: number) => void,
    private readonly minEntryCount: number,
  ) {
    super()
    this.format = new BlockFormat(layout)
    this.record = new OpenRecord(this.format)
  }

  override add(key: Key): Entry {
    if (!this.isEncoding && this.end > this.minEntryCount && this.layout.byId.length <= MAX_COLUMNS)
      this.startEncoding()
    const entry = super.add(key)
    if (this.isEncoding && entry >= this.addresses.length) {
      const addresses = new Int32Array(2 * entry)
      addresses.set(this.addresses)
      this.addresses = addresses
    }
    return entry
  }

  override free(entry: Entry): void {
    super.free(entry)
    if (!this.isEncoding) return
    if (entry === this.openEntry) {
      this.isDirty = false
      this.openEntry = UNKNOWN
    }
    if (this.addresses[entry] === NO_ADDRESS) this.residentCells.delete(entry)
    else this.freeBytes(entry)
  }

  override get(entry: Entry, position: number): unknown {
    if (!this.isEncoding) return super.get(entry, position)
    if (entry <= ABSENT) return undefined
    if (entry !== this.openEntry) this.open(entry)
    return this.openResidentCells === undefined ? this.record.get(position) : this.openResidentCells[position]
  }

  override set(entry: Entry, position: number, cell: unknown): void {
    if (!this.isEncoding) return super.set(entry, position, cell)
    if (entry !== this.openEntry) this.open(entry)
    if (this.openResidentCells !== undefined) this.openResidentCells[position] = cell
    else if (cell !== undefined || this.record.has(position)) {
      this.record.set(position, cell)
      if (this.isEncodable[position]) this.isDirty = true
      else this.makeResident(entry)
    }
  }

  /** Requires `isEncoding`. */
  isResident(entry: Entry): boolean {
    if (entry <= ABSENT) return false
    if (entry !== this.openEntry) this.open(entry)
    return this.openResidentCells !== undefined
  }

  /** Whether the cell is defined. Requires that `isResident` has just returned false for `entry`. */
  has(entry: Entry, position: number): boolean {
    return entry > ABSENT && this.record.has(position)
  }

  /** See `OpenRecord.getEncodedText`. */
  getEncodedText(entry: Entry, position: number): Text | undefined {
    return this.isEncoding && entry > ABSENT && !this.isResident(entry)
      ? this.record.getEncodedText(position)
      : undefined
  }

  /** Edits a string without decoding it. Requires `isEncoding`. Returns false, and changes nothing, if it cannot. */
  spliceText(entry: Entry, position: number, from: number, to: number, insertion: string): boolean {
    if (this.isDirty) this.close()
    if (this.isResident(entry)) return false
    const { record } = this
    if (!record.spliceText(position, from, to, insertion) || !this.storeBlock(entry, record.out.length)) return false
    this.openEntry = UNKNOWN
    return true
  }

  override setLog(entry: Entry, log: RecordLog | undefined): void {
    super.setLog(entry, log)
    if (log && this.isEncoding) this.makeResident(entry)
  }

  override compact(): Int32Array {
    this.close()
    const moved = super.compact()
    if (!this.isEncoding) return moved
    const addresses = new Int32Array(2 * this.end)
    for (let entry = ABSENT + 1; entry < moved.length; entry++) addresses[moved[entry]!] = this.addresses[entry]!
    this.addresses = addresses
    this.residentCells = new Map(Array.from(this.residentCells, ([entry, cells]) => [moved[entry]!, cells]))
    this.rebuildArena()
    return moved
  }

  /** Whether `onResize` will report the memory of the cells that have just been set. */
  hasPendingResize(entry: Entry): boolean {
    return this.isDirty && entry === this.openEntry
  }

  /** Returns the length of the entry's stored sections, or 0 if it is empty or resident. */
  getEncodedLength(entry: Entry): number {
    if (!this.isEncoding) return 0
    if (this.isDirty) this.close()
    const { arena } = this
    const address = this.addresses[entry]!
    if (address === NO_ADDRESS) return 0
    const start = arena.getStart(address)
    return this.format.getSectionsLength(arena.getView(address), start, start + arena.getLength(address))
  }

  /** Appends the sections whose length `getEncodedLength` has reported. Returns the estimated size of the cells. */
  writeEncoded(entry: Entry, out: ByteWriter): number {
    const { arena } = this
    const address = this.addresses[entry]!
    const start = arena.getStart(address)
    const length = arena.getLength(address)
    this.format.writeSections(arena.getView(address), start, start + length, out)
    return estimateCleanBytes(length)
  }

  /**
   * Fills an empty entry with the sections in `source[start, end)`, and returns their estimated size. Returns undefined
   * if the caller has to decode them.
   */
  readEncoded(entry: Entry, source: Buffer, start: number, end: number): number | undefined {
    if (!this.isEncoding) return undefined
    if (entry === this.openEntry) this.close()
    const length = CELL_HEADER_BYTES + end - start
    if (length > MAX_CONTENT_BYTES || this.arena.isFull) {
      this.makeResident(entry)
      return undefined
    }
    const { out } = this.record
    out.length = CELL_HEADER_BYTES
    out.rawFromView(sourceViews.of(source), start, end)
    writeCellHeader(out.dataView, 0, SECTIONS, 0, end - start)
    this.addresses[entry] = this.arena.store(NO_ADDRESS, out.dataView, 0, length)
    if (this.arena.isFragmented) this.rebuildArena()
    return estimateCleanBytes(length)
  }

  /** Prefetches the bytes of `list[from, to)`, at most `WARM_SPAN` entries, into the CPU cache. */
  warmEncoded(list: readonly Entry[], from: number, to: number): void {
    for (let index = from; index < to; index++) spanAddresses[index - from] = this.addresses[list[index]!]!
    this.arena.warm(spanAddresses, to - from)
  }

  private startEncoding(): void {
    const { layout } = this
    // A caller reads a column's position before it gets the cell, so decoding must not assign one.
    for (const column of [...layout.states, ...layout.byId]) layout.assignPosition(column)
    this.isEncodable = layout.used.map((column) => layout.plainValueStates.includes(column))
    this.addresses = new Int32Array(2 * this.end)
    const columns = this.takeColumns()
    this.isEncoding = true
    for (let entry = ABSENT + 1; entry < this.end; entry++) {
      if (this.getFlags(entry) & FREE) continue
      if (this.getLog(entry)) this.makeResident(entry)
      for (let position = 0; position < columns.length; position++) this.set(entry, position, columns[position]![entry])
    }
    this.close()
  }

  private open(entry: Entry): void {
    if (this.isDirty) this.encodeOpenEntry()
    const { residentCells, arena } = this
    const address = this.addresses[entry]!
    this.openEntry = entry
    this.openResidentCells = address === NO_ADDRESS && residentCells.size > 0 ? residentCells.get(entry) : undefined
    if (address === NO_ADDRESS) return this.record.clear()
    const view = arena.getView(address)
    const start = arena.getStart(address)
    const end = start + arena.getLength(address)
    if (view.getUint8(start) === SECTIONS) this.openSections(entry, start + CELL_HEADER_BYTES, end)
    else this.record.open(arena.getPage(address), view, start, end)
  }

  private openSections(entry: Entry, start: number, end: number): void {
    const address = this.addresses[entry]!
    const decoder = this.decoder.begin(this.arena.getPage(address), start)
    this.record.clear()
    // `set` may make the entry resident, which must not free the bytes while they are read.
    this.addresses[entry] = NO_ADDRESS
    const estimatedBytes = readSections(this, entry, this.layout, decoder, end, undefined)
    this.addresses[entry] = address
    this.isDirty = false
    if (this.openResidentCells === undefined) return
    this.freeBytes(entry)
    this.onResize(entry, estimatedBytes)
  }

  private close(): void {
    if (this.isDirty) this.encodeOpenEntry()
    this.openEntry = UNKNOWN
  }

  private encodeOpenEntry(): void {
    const { openEntry: entry } = this
    const length = this.record.encode()
    this.isDirty = false
    if (length === 0) {
      this.freeBytes(entry)
      this.onResize(entry, 0)
    } else if (!this.storeBlock(entry, length)) {
      this.makeResident(entry)
      this.onResize(entry, this.estimateResidentBytes(entry))
    }
  }

  /** Stores the `length` bytes of `record.out`. Returns false if they, or their sections, do not fit. */
  private storeBlock(entry: Entry, length: number): boolean {
    if (length > MAX_CONTENT_BYTES || this.arena.isFull) return false
    const view = this.record.out.dataView
    const mayBeTooLong = this.format.getMaxSectionsLength(length) > MAX_CONTENT_BYTES
    if (mayBeTooLong && this.format.getSectionsLength(view, 0, length) > MAX_CONTENT_BYTES) return false
    const storedLength = length + this.record.omittedLength
    this.addresses[entry] = this.arena.store(this.addresses[entry]!, view, 0, length)
    if (this.arena.isFragmented) this.rebuildArena()
    const snapshotBytes =
      this.getFlags(entry) & CHANGED ? CHANGED_ENTRY_BYTES + Math.ceil(storedLength * COPIES_PER_CHANGED_BYTE) : 0
    this.onResize(entry, estimateCleanBytes(length) + snapshotBytes)
    return true
  }

  private estimateResidentBytes(entry: Entry): number {
    const encoder = new ValueEncoder(new ByteWriter())
    const columns = this.layout.used.filter(({ position }) => this.get(entry, position) !== undefined)
    return columns.reduce((sum, column) => sum + writeSection(this, entry, column, encoder, undefined), 0)
  }

  private freeBytes(entry: Entry): void {
    this.arena.free(this.addresses[entry]!)
    this.addresses[entry] = NO_ADDRESS
  }

  private makeResident(entry: Entry): void {
    if (entry !== this.openEntry) this.open(entry)
    if (this.openResidentCells !== undefined) return
    this.openResidentCells = this.layout.used.map(({ position }) => this.record.get(position))
    this.residentCells.set(entry, this.openResidentCells)
    this.isDirty = false
    this.freeBytes(entry)
  }

  private rebuildArena(): void {
    const { addresses, arena: old } = this
    this.arena = new ByteArena()
    for (let entry = ABSENT + 1; entry < this.end; entry++) {
      const address = addresses[entry]!
      if (address === NO_ADDRESS) continue
      const start = old.getStart(address)
      addresses[entry] = this.arena.store(NO_ADDRESS, old.getView(address), start, start + old.getLength(address))
    }
  }
}

function estimateCleanBytes(blockLength: number): number {
  return Math.ceil(blockLength * BYTES_PER_CLEAN_BYTE)
}
