import { ByteWriter } from '../../core/util/bytes.ts'
import { decodeLatin1 } from '../../core/util/short-strings.ts'
import { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import type { Fields } from '../codec/storable.ts'
import { MAX_CONTENT_BYTES } from './byte-arena.ts'
import {
  type BlockFormat,
  CELL_HEADER_BYTES,
  FIRST_SHAPE,
  getCellLength,
  getCellPosition,
  HAS_SHAPE_REFERENCE,
  KIND_MASK,
  LATIN1_TEXT,
  MAX_COLUMNS,
  VALUE,
  writeCellHeader,
} from './record-block.ts'

const NO_BYTES = Buffer.alloc(0)
const NO_VIEW: DataView = new DataView(new ArrayBuffer(0))
const MAX_RETAINED_OUTPUT_BYTES = 1 << 20

/** The part of a string's interface that `EncodedText` has too. */
export interface Text {
  readonly length: number
  charCodeAt(index: number): number
}

/** The characters of a cell, read in place. */
class EncodedText implements Text {
  length = 0
  page: Buffer = NO_BYTES
  start = 0

  charCodeAt(index: number): number {
    return this.page[this.start + index]!
  }
}

/**
 * The cells of the block that is in use. Each is decoded when it is first read, and encoded only if it was set, so a
 * cell that is overwritten or left alone costs no more than a copy of its bytes.
 */
export class OpenRecord {
  /** Has the block that `encode` or `spliceText` last created. */
  out = new ByteWriter()
  /** Estimates the length of the field names that a block omits, from the last object in each column. */
  omittedLength = 0
  private encoder = new ValueEncoder(this.out)
  private readonly decoder = new ValueDecoder(NO_BYTES)
  private readonly text = new EncodedText()
  private page: Buffer = NO_BYTES
  private view = NO_VIEW
  private start = 0
  private end = 0
  // Sets of positions, as bits.
  /** The cells whose bytes in the block are current. */
  private encodedPositions = 0
  /** The elements of `cells` that are current. */
  private decodedPositions = 0
  // By position.
  private readonly cells = Array.from<unknown>({ length: MAX_COLUMNS })
  private readonly offsets = new Int32Array(MAX_COLUMNS)
  private readonly lastKinds = new Uint8Array(MAX_COLUMNS)

  constructor(private readonly format: BlockFormat) {}

  clear(): void {
    this.encodedPositions = this.decodedPositions = 0
  }

  /** The block `page[start, end)` must not change while it is open. */
  open(page: Buffer, view: DataView, start: number, end: number): void {
    // A store of an unchanged reference would still cost a write barrier.
    if (page !== this.page) {
      this.page = page
      this.view = view
    }
    this.start = start
    this.end = end
    let positions = 0
    let flags = 0
    for (let offset = start; offset < end; offset += CELL_HEADER_BYTES + getCellLength(view, offset)) {
      const position = getCellPosition(view, offset)
      this.offsets[position] = offset
      positions |= 1 << position
      flags |= view.getUint8(offset)
    }
    this.encodedPositions = positions
    this.decodedPositions = 0
    if (flags & HAS_SHAPE_REFERENCE) this.decodeAll()
  }

  has(position: number): boolean {
    const bit = 1 << position
    return this.decodedPositions & bit ? this.cells[position] !== undefined : (this.encodedPositions & bit) !== 0
  }

  get(position: number): unknown {
    const bit = 1 << position
    if (this.decodedPositions & bit) return this.cells[position]
    if (!(this.encodedPositions & bit)) return undefined
    this.decodedPositions |= bit
    this.decoder.begin(this.page, 0)
    return (this.cells[position] = this.decodeCell(this.offsets[position]!))
  }

  set(position: number, cell: unknown): void {
    this.cells[position] = cell
    this.decodedPositions |= 1 << position
    this.encodedPositions &= ~(1 << position)
  }

  /** Returns undefined unless the cell is encoded as text. The result is valid until the next call of any method. */
  getEncodedText(position: number): Text | undefined {
    const { text, view } = this
    const offset = this.offsets[position]!
    if (!(this.encodedPositions & (1 << position)) || view.getUint8(offset) !== LATIN1_TEXT) return undefined
    text.page = this.page
    text.start = offset + CELL_HEADER_BYTES
    text.length = getCellLength(view, offset)
    return text
  }

  /**
   * Writes a copy of the block to `out` in which `insertion` replaces the characters `[from, to)` of a cell. No cell may
   * have been set. Returns false if the cell or `insertion` is not Latin-1 text, or if the result is empty or too long.
   */
  spliceText(position: number, from: number, to: number, insertion: string): boolean {
    const { out, view, start } = this
    const oldLength = this.getEncodedText(position)?.length
    if (oldLength === undefined) return false
    const length = oldLength - (to - from) + insertion.length
    if (length === 0 || this.end - start + length - oldLength > MAX_CONTENT_BYTES) return false
    const offset = this.offsets[position]!
    out.length = 0
    out.rawFromView(view, start, offset + CELL_HEADER_BYTES + from)
    if (!writeLatin1(out, insertion)) return false
    out.rawFromView(view, offset + CELL_HEADER_BYTES + to, this.end)
    writeCellHeader(out.dataView, offset - start, LATIN1_TEXT, position, length)
    return true
  }

  /** Writes the current cells to `out` as a block, and returns its length. Above `MAX_CONTENT_BYTES` it is invalid. */
  encode(): number {
    const { out, view } = this
    out.length = 0
    this.encoder.begin()
    // The cells that were set come first, so that the shape numbers in them do not depend on the others.
    for (let rest = this.decodedPositions & ~this.encodedPositions; rest !== 0; rest &= rest - 1)
      this.encodeCell(getLowestPosition(rest))
    for (let rest = this.encodedPositions; rest !== 0; rest &= rest - 1) {
      const offset = this.offsets[getLowestPosition(rest)]!
      out.rawFromView(view, offset, offset + CELL_HEADER_BYTES + getCellLength(view, offset))
    }
    if (out.length > MAX_RETAINED_OUTPUT_BYTES) this.encoder = new ValueEncoder((this.out = new ByteWriter()))
    return out.length
  }

  private encodeCell(position: number): void {
    const cell = this.cells[position]
    if (cell === undefined) return
    const { out, encoder } = this
    const offset = out.length
    out.reserve(CELL_HEADER_BYTES)
    out.length += CELL_HEADER_BYTES
    encoder.hasShapeReference = false
    let kind = VALUE
    if (typeof cell === 'object' && cell !== null) kind = this.findShapeKind(position, cell)
    else if (typeof cell === 'string' && cell.length <= MAX_CONTENT_BYTES && writeLatin1(out, cell)) kind = LATIN1_TEXT
    if (kind >= FIRST_SHAPE) encoder.writeFields(cell as Fields, this.format.getShape(kind))
    else if (kind === VALUE) encoder.write(cell)
    if (encoder.hasShapeReference) kind |= HAS_SHAPE_REFERENCE
    writeCellHeader(out.dataView, offset, kind, position, out.length - offset - CELL_HEADER_BYTES)
  }

  private findShapeKind(position: number, cell: object): number {
    const { format } = this
    const lastKind = this.lastKinds[position]!
    const kind = (this.lastKinds[position] = format.findShapeKind(cell, lastKind))
    if (kind !== lastKind) this.omittedLength += format.getPrefixLength(kind) - format.getPrefixLength(lastKind)
    return kind
  }

  private decodeAll(): void {
    const { view } = this
    this.decoder.begin(this.page, 0)
    for (let offset = this.start; offset < this.end; offset += CELL_HEADER_BYTES + getCellLength(view, offset))
      this.set(getCellPosition(view, offset), this.decodeCell(offset))
  }

  private decodeCell(offset: number): unknown {
    const { decoder, view } = this
    const kind = view.getUint8(offset) & KIND_MASK
    const start = (decoder.position = offset + CELL_HEADER_BYTES)
    if (kind >= FIRST_SHAPE) return decoder.readFields(this.format.getShape(kind))
    return kind === VALUE ? decoder.read() : decodeLatin1(this.page, start, start + getCellLength(view, offset))
  }
}

function getLowestPosition(positions: number): number {
  return 31 - Math.clz32(positions & -positions)
}

/** Writes nothing and returns false if a character of `text` takes more than a byte. */
function writeLatin1(out: ByteWriter, text: string): boolean {
  const { length } = text
  out.reserve(length)
  const { buffer, length: start } = out
  let bits = 0
  for (let index = 0; index < length; index++) bits |= buffer[start + index] = text.charCodeAt(index)
  if (bits > 0xff) return false
  out.length += length
  return true
}
