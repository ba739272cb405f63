import type { RawJson } from '../../core/formats/json/raw-json.ts'
import { ByteWriter, copyBytes } from '../../core/util/bytes.ts'
import { type Binary, asBuffer, getBinaryType } from './binary.ts'
import * as Tag from './format.ts'
import { IdentityMap } from './identity-map.ts'
import { getShape, type Shape } from './shapes.ts'
import { SharedBuffers } from './shared-buffers.ts'
import { type Fields, getObjectKind, MAX_DEPTH, toUnstorableError, UNSTORABLE } from './storable.ts'
import { writeString } from './strings.ts'
import { estimateBytes } from './memory-estimate.ts'

const MAX_REUSABLE_BYTES = 4 << 20
/** A tag and a double. */
const MAX_NUMBER_BYTES = 9

let lastMessage = 0
/** The number of each object that `writeGraph` has written within the current value. */
const objectNumbers = new IdentityMap<number>()
const sharedBuffers = new SharedBuffers()

/** Encodes values as messages. The field names of each object shape are written once per message. */
export class ValueEncoder {
  /** Set whenever an object is written with the number of an earlier shape in place of its field names. */
  hasShapeReference = false
  private message = ++lastMessage
  private shapeCount = 0
  private valueCount = 0
  private isInGraph = false
  private hasReference = false

  constructor(readonly out: ByteWriter) {}

  /** Increases by the estimated memory of each value written. */
  get estimatedBytes(): number {
    return estimateBytes(this.out.length, this.valueCount)
  }

  /** Starts a message, which can be decoded independently of previous output. */
  begin(): void {
    this.message = ++lastMessage
    this.shapeCount = 0
    this.valueCount = 0
  }

  write(value: unknown): void {
    if (typeof value === 'number') {
      this.valueCount++
      return this.writeNumber(value)
    }
    try {
      this.writeNested(value, 0)
    } catch (error) {
      throw toUnstorableError(error, value)
    }
  }

  /** Like `write` for an object of `shape`, but omits the definition of that shape, which still takes a number. */
  writeFields(fields: Fields, shape: Shape): void {
    this.shapeCount++
    try {
      shape.write(fields, this, 1)
    } catch (error) {
      throw toUnstorableError(error, fields)
    }
  }

  /** Like `write`, but preserves shared references within `value`. */
  writeGraph(value: unknown): void {
    if (typeof value !== 'object') return this.write(value)
    const { out } = this
    const start = out.length
    this.isInGraph = true
    this.hasReference = false
    sharedBuffers.reset(value)
    try {
      this.write(value)
    } finally {
      this.isInGraph = false
      objectNumbers.clear()
      sharedBuffers.reset(undefined)
    }
    if (!this.hasReference) return
    out.reserve(1)
    out.buffer.copyWithin(start + 1, start, out.length++)
    out.buffer[start] = Tag.GRAPH
  }

  writeNested(value: unknown, depth: number): void {
    this.valueCount++
    if (typeof value === 'number') this.writeNumber(value)
    else if (typeof value === 'string') writeString(this.out, value)
    else if (value === null) this.out.byte(Tag.NULL)
    else if (typeof value === 'object') {
      if (this.isInGraph) this.writeObjectOnce(value, depth + 1)
      else this.writeObject(value, depth + 1)
    } else if (typeof value === 'boolean') this.out.byte(value ? Tag.TRUE : Tag.FALSE)
    else if (value === undefined) this.out.byte(Tag.UNDEFINED)
    else if (typeof value === 'bigint') this.writeTexts(Tag.BIGINT, value.toString())
    else throw UNSTORABLE
  }

  /** Writes the tag of an object of `shape`. The caller must then write the value of each field. */
  writeShape(shape: Shape): void {
    this.valueCount++
    this.writeShapeTag(shape)
  }

  /** As `write` for each of `numbers[start, end)`. */
  writeNumbers(numbers: readonly number[], start: number, end: number): void {
    const { out } = this
    out.reserve((end - start) * MAX_NUMBER_BYTES)
    const view = out.dataView
    let offset = out.length
    for (let index = start; index < end; index++) offset = putNumber(view, offset, numbers[index]!)
    out.length = offset
    this.valueCount += end - start
  }

  private writeNumber(value: number): void {
    const { out } = this
    out.reserve(MAX_NUMBER_BYTES)
    out.length = putNumber(out.dataView, out.length, value)
  }

  private writeObjectOnce(value: object, depth: number): void {
    const number = objectNumbers.get(value)
    if (number === undefined) {
      this.writeObject(value, depth)
      objectNumbers.add(value, objectNumbers.size)
    } else {
      this.hasReference = true
      this.writeHead(Tag.REFERENCE, number)
    }
  }

  private writeObject(value: object, depth: number): void {
    if (depth > MAX_DEPTH) throw UNSTORABLE
    switch (getObjectKind(value)) {
      case 'plain':
        return this.writePlain(value as Fields, depth)
      case 'array':
        return this.writeArray(value as unknown[], depth)
      case 'bare':
        return this.writeDictionary(Tag.BARE_DICTIONARY, value as Fields, depth)
      case 'Date':
        this.out.byte(Tag.DATE)
        return this.out.double((value as Date).getTime())
      case 'Map':
        return this.writeMap(value as Map<unknown, unknown>, depth)
      case 'Set':
        this.writeHead(Tag.SET, (value as Set<unknown>).size)
        for (const element of value as Set<unknown>) this.writeNested(element, depth)
        return
      case 'RegExp':
        return this.writeTexts(Tag.REGEXP, (value as RegExp).source, (value as RegExp).flags)
      case 'RawJson':
        return this.writeRawJson(value as RawJson)
      case 'binary':
        return this.writeBinary(value as Binary, depth)
      case undefined:
        throw UNSTORABLE
    }
  }

  private writeRawJson({ latin1 }: RawJson): void {
    const { out } = this
    this.writeHead(Tag.RAW_JSON, latin1.length)
    out.reserve(latin1.length)
    out.length += out.buffer.write(latin1, out.length, 'latin1')
  }

  private writeBinary(binary: Binary, depth: number): void {
    const sharedBuffer = this.isInGraph ? sharedBuffers.getCopy(binary) : undefined
    const isSharedView = sharedBuffer !== undefined && ArrayBuffer.isView(binary)
    this.writeHead(isSharedView ? Tag.VIEW : Tag.BINARY, getBinaryType(binary)!)
    if (isSharedView) {
      this.writeObjectOnce(binary.buffer, depth)
      this.out.varint(binary.byteOffset)
    }
    this.out.varint(binary.byteLength)
    if (!isSharedView) this.out.raw(asBuffer(sharedBuffer ?? binary))
  }

  private writePlain(fields: Fields, depth: number): void {
    const shape = getShape(fields)
    if (shape === undefined) return this.writeDictionary(Tag.DICTIONARY, fields, depth)
    this.writeShapeTag(shape)
    shape.write(fields, this, depth)
  }

  private writeShapeTag(shape: Shape): void {
    if (shape.message === this.message) {
      this.hasShapeReference = true
      this.writeHead(Tag.KNOWN_SHAPE, shape.numberInMessage)
    } else {
      shape.message = this.message
      shape.numberInMessage = this.shapeCount++
      this.writeHead(Tag.NEW_SHAPE, shape.definition.length)
      this.out.raw(shape.definition)
    }
  }

  private writeDictionary(tag: number, fields: Fields, depth: number): void {
    const names = Object.keys(fields)
    this.writeHead(tag, names.length)
    for (const name of names) {
      writeString(this.out, name)
      this.writeNested(fields[name], depth)
    }
  }

  private writeArray(array: unknown[], depth: number): void {
    this.writeHead(Tag.ARRAY, array.length)
    for (let index = 0; index < array.length; index++) {
      const element = array[index]
      if (element === undefined && !(index in array)) this.out.byte(Tag.HOLE)
      else this.writeNested(element, depth)
    }
  }

  private writeMap(map: Map<unknown, unknown>, depth: number): void {
    this.writeHead(Tag.MAP, map.size)
    for (const [key, value] of map) {
      this.writeNested(key, depth)
      this.writeNested(value, depth)
    }
  }

  private writeTexts(tag: number, ...texts: string[]): void {
    this.out.byte(tag)
    for (const text of texts) writeString(this.out, text)
  }

  private writeHead(tag: number, count: number): void {
    this.out.byte(tag)
    this.out.varint(count)
  }
}

/** Writes the tag and the number at `offset`, where `MAX_NUMBER_BYTES` must be free. Returns the offset after them. */
function putNumber(view: DataView, offset: number, value: number): number {
  let integer = value | 0
  if (integer !== value || integer < -0x7fffffff || Object.is(value, -0)) {
    view.setUint8(offset, Tag.DOUBLE)
    view.setFloat64(offset + 1, value, true)
    return offset + MAX_NUMBER_BYTES
  }
  if (integer >= 0 && integer < Tag.SMALL_INTEGER_LIMIT) {
    view.setUint8(offset, Tag.SMALL_INTEGER + integer)
    return offset + 1
  }
  view.setUint8(offset++, integer < 0 ? Tag.NEGATIVE : Tag.POSITIVE)
  for (integer = Math.abs(integer); integer > 0x7f; integer >>= 7) view.setUint8(offset++, integer | 0x80)
  view.setUint8(offset, integer)
  return offset + 1
}

let reusable: ByteWriter | undefined

/** Accepts the same values as `copyValue`. The result has its own ArrayBuffer, so it can be transferred. */
export function encodeValue(value: unknown): Buffer {
  const out = reusable ?? new ByteWriter()
  // A getter in the value may call this function too.
  reusable = undefined
  out.length = 0
  new ValueEncoder(out).write(value)
  if (out.buffer.length <= MAX_REUSABLE_BYTES) reusable = out
  return copyBytes(out.view())
}
