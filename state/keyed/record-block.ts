import type { ByteWriter } from '../../core/util/bytes.ts'
import * as Tag from '../codec/format.ts'
import { compileShapeCheck, getShape, type Shape } from '../codec/shapes.ts'
import { type Fields, getObjectKind } from '../codec/storable.ts'
import type { Layout } from './layout.ts'
import { getWholeSectionHeader } from './sections.ts'

// A block is the in-memory encoding of a record, and is never stored. It is a series of cells, each a byte with its
// kind, two bytes with its column's position and its length, and its contents. Unlike a stored record, a block lets a
// reader skip a cell, and omits the field names of a cell that is an object.

export const CELL_HEADER_BYTES = 3
const LENGTH_BITS = 11
const LENGTH_MASK = (1 << LENGTH_BITS) - 1
/** A set of positions is a positive 32-bit integer. */
export const MAX_COLUMNS = 30

/** Kind: a value of the state codec. */
export const VALUE = 0
/** Kind: a string, with one byte for each character. */
export const LATIN1_TEXT = 1
/** Kind: the sections of a whole record, as they were read. It is the only cell of its block. */
export const SECTIONS = 2
/** From this kind on, a cell is the field values of an object, and its kind identifies the shape. */
export const FIRST_SHAPE = 3
/** Set in the kind if the cell refers to a shape by number. Such a block must be decoded whole and in order. */
export const HAS_SHAPE_REFERENCE = 0x80
export const KIND_MASK = HAS_SHAPE_REFERENCE - 1

const HIGH_BITS = 0x80808080 | 0

export function getCellLength(view: DataView, offset: number): number {
  return view.getUint16(offset + 1, true) & LENGTH_MASK
}

export function getCellPosition(view: DataView, offset: number): number {
  return view.getUint16(offset + 1, true) >> LENGTH_BITS
}

export function writeCellHeader(view: DataView, offset: number, kind: number, position: number, length: number): void {
  view.setUint8(offset, kind)
  view.setUint16(offset + 1, (position << LENGTH_BITS) | length, true)
}

/** Assigns kinds to the shapes of one operator's cells, and converts its blocks to stored sections. */
export class BlockFormat {
  /** By kind, minus `FIRST_SHAPE`. */
  private readonly knownShapes: KnownShape[] = []
  private readonly kindByShape = new Map<Shape, number>()

  private maxPrefixLength = 0

  constructor(private readonly layout: Layout) {}

  getShape(kind: number): Shape {
    return this.knownShapes[kind - FIRST_SHAPE]!.shape
  }

  /** Returns the kind of the shape of `value`, trying `likelyKind` first. Returns `VALUE` if it can have none. */
  findShapeKind(value: object, likelyKind: number): number {
    if (likelyKind >= FIRST_SHAPE && this.knownShapes[likelyKind - FIRST_SHAPE]!.matches(value)) return likelyKind
    const shape = getObjectKind(value) === 'plain' ? getShape(value as Fields) : undefined
    return shape === undefined ? VALUE : (this.kindByShape.get(shape) ?? this.addShape(shape, Object.keys(value)))
  }

  /** Returns the length of the field names, and of their header, that a cell of `kind` omits. */
  getPrefixLength(kind: number): number {
    return kind >= FIRST_SHAPE ? this.knownShapes[kind - FIRST_SHAPE]!.prefixLength : 0
  }

  /** Returns an upper bound of `getSectionsLength` for a block of `length` bytes. */
  getMaxSectionsLength(length: number): number {
    return 2 * length + this.maxPrefixLength * this.layout.plainValueStates.length
  }

  /** Returns the number of bytes that `writeSections` writes for the block `view[start, end)`. */
  getSectionsLength(view: DataView, start: number, end: number): number {
    let total = 0
    for (let offset = start; offset < end;) {
      const kind = view.getUint8(offset) & KIND_MASK
      const length = getCellLength(view, offset)
      offset += CELL_HEADER_BYTES + length
      if (kind >= FIRST_SHAPE) total += 1 + this.knownShapes[kind - FIRST_SHAPE]!.prefixLength + length
      else if (kind === LATIN1_TEXT) total += 1 + getTextLength(length, countHighBytes(view, offset - length, offset))
      else total += kind === VALUE ? 1 + length : length
    }
    return total
  }

  writeSections(view: DataView, start: number, end: number, out: ByteWriter): void {
    for (let offset = start; offset < end;) {
      const kind = view.getUint8(offset) & KIND_MASK
      const contentStart = offset + CELL_HEADER_BYTES
      if (kind !== SECTIONS) out.byte(getWholeSectionHeader(this.layout.used[getCellPosition(view, offset)]!))
      offset = contentStart + getCellLength(view, offset)
      if (kind >= FIRST_SHAPE) {
        const { prefix, prefixLength } = this.knownShapes[kind - FIRST_SHAPE]!
        out.rawFromView(prefix, 0, prefixLength)
      }
      if (kind === LATIN1_TEXT) writeText(view, contentStart, offset, out)
      else out.rawFromView(view, contentStart, offset)
    }
  }

  private addShape(shape: Shape, names: readonly string[]): number {
    const kind = FIRST_SHAPE + this.knownShapes.length
    if (kind > KIND_MASK) return VALUE
    const { definition } = shape
    const { length } = definition
    if (length > LENGTH_MASK) return VALUE
    const lengthBytes = length < 0x80 ? [length] : [(length & 0x7f) | 0x80, length >> 7]
    const prefix = new DataView(Uint8Array.of(Tag.NEW_SHAPE, ...lengthBytes, ...definition).buffer)
    this.knownShapes.push({ shape, prefix, prefixLength: prefix.byteLength, matches: compileShapeCheck(names) })
    this.maxPrefixLength = Math.max(this.maxPrefixLength, prefix.byteLength)
    this.kindByShape.set(shape, kind)
    return kind
  }
}

interface KnownShape {
  readonly shape: Shape
  /** What precedes the field values in a stored record. */
  readonly prefix: DataView
  /** Reading `byteLength` is a call. */
  readonly prefixLength: number
  readonly matches: (value: unknown) => boolean
}

/** Returns the number of bytes that `writeText` writes. */
function getTextLength(length: number, highByteCount: number): number {
  if (highByteCount === 0 && length < Tag.SHORT_ASCII_LIMIT) return 1 + length
  return (length + highByteCount < 0x80 ? 2 : 3) + length + highByteCount
}

/** Writes the same bytes as `writeString`, without creating the string. */
function writeText(view: DataView, start: number, end: number, out: ByteWriter): void {
  const highByteCount = countHighBytes(view, start, end)
  if (highByteCount === 0 && end - start < Tag.SHORT_ASCII_LIMIT) out.byte(Tag.SHORT_ASCII + end - start)
  else {
    out.byte(Tag.UTF8)
    out.varint(end - start + highByteCount)
  }
  if (highByteCount === 0) return out.rawFromView(view, start, end)
  for (let offset = start; offset < end; offset++) {
    const code = view.getUint8(offset)
    if (code >= 0x80) out.byte(0xc0 | (code >> 6))
    out.byte(code >= 0x80 ? 0x80 | (code & 0x3f) : code)
  }
}

/** Counts the characters that take two bytes in UTF-8. */
function countHighBytes(view: DataView, start: number, end: number): number {
  let offset = start
  while (offset + 4 <= end && (view.getInt32(offset, true) & HIGH_BITS) === 0) offset += 4
  let count = 0
  for (; offset < end; offset++) count += view.getUint8(offset) >> 7
  return count
}
