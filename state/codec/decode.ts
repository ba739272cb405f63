import { RawJson } from '../../core/formats/json/raw-json.ts'
import { ByteReader } from '../../core/util/bytes.ts'
import { asBuffer, createBinary, createView } from './binary.ts'
import * as Tag from './format.ts'
import { getEmptyShape, type Shape } from './shapes.ts'
import { type Fields, setField } from './storable.ts'
import { readShortAscii, readString } from './strings.ts'
import { estimateBytes } from './memory-estimate.ts'

/** A cache by hash of the encoded names. Every row redefines its shapes, and a hit avoids decoding the names. */
const recentShapes = Array.from<Shape | undefined>({ length: 256 })

/** Decodes the output of `ValueEncoder`. No result shares memory with the input. Throws on malformed input. */
export class ValueDecoder extends ByteReader {
  private readonly shapes: Shape[] = []
  private shapeCount = 0
  private valueCount = 0
  /** The decoded objects by reference number, while a value that has references is read. */
  private objects: object[] | undefined = undefined

  /** Increases by the estimated memory of each value read. */
  get estimatedBytes(): number {
    return estimateBytes(this.position, this.valueCount)
  }

  /** Starts a message at `position` in `buffer`. */
  begin(buffer: Buffer, position: number): this {
    this.buffer = buffer
    this.position = position
    this.shapeCount = 0
    this.valueCount = 0
    return this
  }

  read(): unknown {
    this.valueCount++
    const tag = this.byte()
    if (tag >= Tag.SMALL_INTEGER) return tag - Tag.SMALL_INTEGER
    if (tag >= Tag.SHORT_ASCII) return readShortAscii(this, tag - Tag.SHORT_ASCII)
    if (tag === Tag.POSITIVE) return this.varint()
    if (tag === Tag.DOUBLE) return this.double()
    if (this.objects !== undefined) return this.readInGraph(tag, this.objects)
    return tag === Tag.KNOWN_SHAPE ? this.readKnownShape() : this.readOther(tag)
  }

  /** Reads the output of `ValueEncoder.writeFields`. */
  readFields(shape: Shape): Fields {
    return (this.shapes[this.shapeCount++] = shape).read(this)
  }

  private readKnownShape(): Fields {
    return this.shapes[this.varint()]!.read(this)
  }

  private readGraph(): unknown {
    this.objects = []
    try {
      return this.read()
    } finally {
      this.objects = undefined
    }
  }

  private readInGraph(tag: number, objects: object[]): unknown {
    if (tag === Tag.REFERENCE) {
      const number = this.varint()
      if (number < objects.length) return objects[number]
      throw new RangeError(`A value refers to object ${number}, but only ${objects.length} precede it`)
    }
    const value = tag === Tag.KNOWN_SHAPE ? this.readKnownShape() : this.readOther(tag)
    if (typeof value === 'object' && value !== null) objects.push(value)
    return value
  }

  private readOther(tag: number): unknown {
    switch (tag) {
      case Tag.UNDEFINED:
        return undefined
      case Tag.NULL:
        return null
      case Tag.FALSE:
        return false
      case Tag.TRUE:
        return true
      case Tag.NEW_SHAPE:
        return this.readFields(this.readShape())
      case Tag.UTF8:
        return readString(this, 'utf8')
      case Tag.ARRAY:
        return this.readArray()
      case Tag.NEGATIVE:
        return -this.varint()
      case Tag.BIGINT:
        return BigInt(this.read() as string)
      case Tag.UTF16:
        return readString(this, 'utf16le')
      case Tag.DICTIONARY:
        return this.readDictionary({})
      case Tag.BARE_DICTIONARY:
        return this.readDictionary(Object.create(null) as Fields)
      case Tag.DATE:
        return new Date(this.double())
      case Tag.MAP:
        return this.readMap()
      case Tag.SET:
        return new Set(this.readArray())
      case Tag.REGEXP:
        return new RegExp(this.read() as string, this.read() as string)
      case Tag.BINARY:
        return createBinary(this.varint(), this.buffer.subarray(this.skip(this.varint()), this.position))
      case Tag.VIEW:
        return createView(this.varint(), this.read() as ArrayBuffer, this.varint(), this.varint())
      case Tag.RAW_JSON:
        return new RawJson(readString(this, 'latin1'))
      case Tag.GRAPH:
        return this.readGraph()
      default:
        throw new RangeError(`Invalid value tag ${tag}`)
    }
  }

  private readShape(): Shape {
    const start = this.skip(this.varint())
    const { buffer, position: end } = this
    let hash = 0
    for (let offset = start; offset < end; offset++) hash = (hash * 31 + buffer[offset]!) & 0xff
    const recent = recentShapes[hash]
    if (recent && bytesEqual(recent.definition, buffer, start, end)) return recent
    let shape = getEmptyShape()
    for (this.position = start; this.position < end;) shape = shape.with(this.read() as string)!
    return (recentShapes[hash] = shape)
  }

  private readArray(): unknown[] {
    const length = this.varint()
    const array: unknown[] = []
    while (array.length < length) {
      if (this.buffer[this.position] !== Tag.HOLE) array.push(this.read())
      else {
        this.position++
        array.length++
      }
    }
    return array
  }

  private readDictionary(fields: Fields): Fields {
    for (let remaining = this.varint(); remaining > 0; remaining--) setField(fields, this.read() as string, this.read())
    return fields
  }

  private readMap(): Map<unknown, unknown> {
    const map = new Map<unknown, unknown>()
    for (let remaining = this.varint(); remaining > 0; remaining--) map.set(this.read(), this.read())
    return map
  }
}

function bytesEqual(expected: Buffer, buffer: Buffer, start: number, end: number): boolean {
  if (expected.length !== end - start) return false
  for (let offset = start; offset < end; offset++) if (buffer[offset] !== expected[offset - start]) return false
  return true
}

export function decodeValue(bytes: Uint8Array): unknown {
  return new ValueDecoder(asBuffer(bytes)).read()
}
