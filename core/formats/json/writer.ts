import { Slab } from '../slab.ts'
import { compileObjectWriter, type ObjectWriter } from './compile-writer.ts'
import { RawJson } from './raw-json.ts'
import { decodedStringCache } from './string-cache.ts'
import { hasToJson, stringifyJson } from './stringify.ts'
import { CLOSE_ARRAY, CLOSE_OBJECT, COMMA, OPEN_ARRAY, OPEN_OBJECT } from './syntax.ts'
import { writeAscii, writeNumber, writeRawJson, writeString } from './write-scalars.ts'

const MAX_DEPTH = 32
const MAX_CACHED_NAMES = 1024
const MAX_NAME_LENGTH = 64
/** A writer is compiled after this many objects in one field have had none. */
export const OBJECTS_BEFORE_COMPILING = 128
const MAX_WRITERS_PER_NAME = 8
const MAX_WRITERS = 128
const MAX_COMPILED_FIELDS = 64

/** A pre-encoded field name. It links to the names that last followed it, which usually avoids a map lookup. */
class FieldName {
  /** `"name":`, padded to whole words. */
  private readonly words: number[] = []
  private readonly size: number
  nextSibling: FieldName = this
  firstChild: FieldName = this
  /** For the shapes of the objects that fields of this name hold, directly or in arrays. */
  readonly objectWriters: ObjectWriter[] = []
  uncompiledCount = 0

  constructor(readonly text: string) {
    const encoded = `${JSON.stringify(text)}:`
    const padded = Buffer.from(`${encoded}   `)
    this.size = Buffer.byteLength(encoded)
    for (let offset = 0; offset < this.size; offset += 4) this.words.push(padded.readInt32LE(offset))
  }

  write(out: Slab, prefixByte: number): void {
    const { words, size } = this
    const offset = out.reserve(size + 4) + 1
    const { view } = out
    view.setUint8(offset - 1, prefixByte)
    for (let index = 0; index < words.length; index++) view.setInt32(offset + index * 4, words[index]!, true)
    out.position = offset + size
  }
}

/**
 * Writes the same bytes as `stringifyJson`, without an intermediate string or a separate validation pass. It handles
 * only plain data, and falls back to `stringifyJson` for a record that contains anything else.
 */
export class JsonWriter {
  private readonly out = new Slab()
  private readonly names = new Map<string, FieldName>()
  private readonly root = new FieldName('')
  private writerCount = 0

  write(value: unknown): Uint8Array | string {
    return this.writeRecord(value) ? this.out.finish() : stringifyJson(value)
  }

  /** Like `write`, but the result is valid only until the next call. */
  writeToSharedBuffer(value: unknown): Uint8Array | string {
    return this.writeRecord(value) ? this.out.getSharedView() : stringifyJson(value)
  }

  private writeRecord(value: unknown): boolean {
    this.out.begin()
    const isPlain = this.writeValue(value, this.root, 0)
    decodedStringCache.finishEncoding()
    return isPlain
  }

  private writeValue(value: unknown, parent: FieldName, depth: number): boolean {
    if (typeof value === 'string') this.writeCachedString(value)
    else if (typeof value === 'number') return writeNumber(this.out, value)
    else if (typeof value === 'boolean' || value === null) writeAscii(this.out, String(value))
    else if (typeof value === 'bigint' && !hasToJson(value)) writeAscii(this.out, String(value))
    else if (typeof value !== 'object' || depth === MAX_DEPTH) return false
    else if (Array.isArray(value)) return this.writeArray(value, parent, depth + 1)
    else if (value instanceof RawJson) writeRawJson(this.out, value)
    else return this.writeObject(value as Record<string, unknown>, parent, depth + 1)
    return true
  }

  private writeCachedString(text: string): void {
    if (!decodedStringCache.copyTo(text, this.out)) writeString(this.out, text)
  }

  private writeArray(array: unknown[], parent: FieldName, depth: number): boolean {
    if ('toJSON' in array) return false
    const { out } = this
    out.writeByte(OPEN_ARRAY)
    for (let index = 0; index < array.length; index++) {
      if (index > 0) out.writeByte(COMMA)
      if (!this.writeValue(array[index], parent, depth)) return false
    }
    out.writeByte(CLOSE_ARRAY)
    return true
  }

  private writeObject(object: Record<string, unknown>, parent: FieldName, depth: number): boolean {
    const { objectWriters } = parent
    for (let index = 0; index < objectWriters.length; index++) {
      const isWritten = objectWriters[index]!(this.out, object, depth)
      if (isWritten !== undefined) return isWritten
    }
    if (!this.writeFields(object, parent, depth)) return false
    if (++parent.uncompiledCount === OBJECTS_BEFORE_COMPILING) this.addObjectWriter(object, parent)
    return true
  }

  private addObjectWriter(sample: Record<string, unknown>, parent: FieldName): void {
    // The count then stays above its limit.
    if (parent.objectWriters.length === MAX_WRITERS_PER_NAME || this.writerCount === MAX_WRITERS) return
    parent.uncompiledCount = 0
    const texts = Object.keys(sample)
    if (texts.length === 0 || texts.length > MAX_COMPILED_FIELDS) return
    const names = texts.map((text) => (sample[text] === undefined ? undefined : this.names.get(text)))
    if (names.includes(undefined)) return
    this.writerCount++
    parent.objectWriters.push(
      compileObjectWriter(texts, sample, (value, index, depth) => this.writeValue(value, names[index]!, depth)),
    )
  }

  private writeFields(object: Record<string, unknown>, parent: FieldName, depth: number): boolean {
    if (object.constructor !== Object || typeof object.toJSON === 'function') return false
    let previous: FieldName | undefined
    for (const text in object) {
      const value = object[text]
      // V8 optimizes this exact form inside for-in, with no property lookup.
      if (value === undefined || !Object.prototype.hasOwnProperty.call(object, text)) continue
      const expected: FieldName = previous ? previous.nextSibling : parent.firstChild
      const name = expected.text === text ? expected : this.findName(text, previous, parent)
      if (!name) return false
      name.write(this.out, previous ? COMMA : OPEN_OBJECT)
      if (!this.writeValue(value, name, depth)) return false
      previous = name
    }
    if (!previous) this.out.writeByte(OPEN_OBJECT)
    this.out.writeByte(CLOSE_OBJECT)
    return true
  }

  /** Returns undefined if the name is too long or the cache is full, as when objects are used as dictionaries. */
  private findName(text: string, previous: FieldName | undefined, parent: FieldName): FieldName | undefined {
    let name = this.names.get(text)
    if (!name) {
      if (this.names.size === MAX_CACHED_NAMES || text.length > MAX_NAME_LENGTH) return undefined
      this.names.set(text, (name = new FieldName(text)))
    }
    if (previous) previous.nextSibling = name
    else parent.firstChild = name
    return name
  }
}
