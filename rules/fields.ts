import { unwrapRawJson } from '../core/formats/json/raw-json.ts'
import { evaluateGeneratedCode } from '../core/util/generate.ts'
import { createInstanceCache } from './shared-instances.ts'

/** Reads a value from a record. It returns undefined if there is none. */
export type FieldReader = (record: unknown) => unknown

/** Bounds the code that is generated. Further names are read by `readField`. */
const MAX_SPECIALIZED_READER_COUNT = 256

const getSharedReader = createInstanceCache<FieldReader>()
const specializedReaders = new Map<string, FieldReader>()

/** Whether `value` is an object with named fields, as opposed to a list, a `Map`, a `Date` or bytes. */
export function isStruct(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false
  if (value.constructor === Object) return true
  return !(Array.isArray(value) || value instanceof Map || value instanceof Date || ArrayBuffer.isView(value))
}

/** Returns an own field of a struct or an entry of a `Map`, so a rule can never read from a prototype. */
export function readField(container: unknown, name: string): unknown {
  const parent = unwrapRawJson(container)
  if (isStruct(parent)) return Object.hasOwn(parent, name) ? normalizeValue(parent[name]) : undefined
  return parent instanceof Map ? normalizeValue(parent.get(name)) : undefined
}

/** Returns a function that is equivalent to `readField` with `name`, and several times as fast on a plain object. */
export function getNameReader(name: string): FieldReader {
  if (specializedReaders.size < MAX_SPECIALIZED_READER_COUNT)
    return specializedReaders.getOrInsertComputed(name, createSpecializedReader)
  return specializedReaders.get(name) ?? ((parent) => readField(parent, name))
}

/**
 * V8 keeps type feedback for each source text, so a function with a text of its own sees one name, and reads it at a
 * fixed offset. `name` is a variable of that function, and is not part of the text.
 */
function createSpecializedReader(name: string): FieldReader {
  return evaluateGeneratedCode(
    `return function readField${specializedReaders.size}(parent) {
      if (typeof parent === 'object' && parent !== null && parent.constructor === Object &&
          Object.getPrototypeOf(parent) === Object.prototype && !(name in Object.prototype)) {
        const value = parent[name]
        if (typeof value === 'object') return normalizeValue(value)
        if (typeof value !== 'bigint') return value
      }
      return readField(parent, name)
    }`,
    { name, readField, normalizeValue },
  )
}

/** Decodes a `RawJson`, and converts a bigint in the safe range to a number, so that each value has one representation. */
export function normalizeValue(value: unknown): unknown {
  if (typeof value === 'object') return unwrapRawJson(value)
  return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value
}

/** `path` is names and list indexes separated by dots. A top-level field whose name is the whole path has priority. */
export function getFieldReader(path: string): FieldReader {
  return getSharedReader(path, () => createFieldReader(path))
}

function createFieldReader(path: string): FieldReader {
  const segments = path.split('.')
  const readWholePath = getNameReader(path)
  if (segments.length === 1) return readWholePath
  const readers = segments.map(createSegmentReader)
  return (record) => {
    const value = readWholePath(record)
    return value === undefined ? readers.reduce((parent, read) => read(parent), record) : value
  }
}

function createSegmentReader(segment: string): FieldReader {
  const readName = getNameReader(segment)
  if (!/^\d+$/.test(segment)) return readName
  return (parent) => (Array.isArray(parent) ? normalizeValue(parent[Number(segment)]) : readName(parent))
}
