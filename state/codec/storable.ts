import { types } from 'node:util'
import { RawJson } from '../../core/formats/json/raw-json.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { getBinaryType } from './binary.ts'

export const MAX_DEPTH = 1000
const MAX_PATH_LENGTH = 200

export type Fields = Record<string, unknown>
export type ObjectKind = 'plain' | 'bare' | 'array' | 'Date' | 'Map' | 'Set' | 'RegExp' | 'binary' | 'RawJson'

/** Thrown by the encoder and copier, which track no path for speed. `toUnstorableError` then finds the path. */
export const UNSTORABLE = new Error('The value cannot be stored')

/** Returns undefined for an object that would not survive a round trip. */
export function getObjectKind(value: object): ObjectKind | undefined {
  const { constructor } = value
  if (constructor === Object) return 'plain'
  if (constructor === Array && Array.isArray(value)) return 'array'
  return constructor === RawJson && value instanceof RawJson ? 'RawJson' : getKindByPrototype(value)
}

// Compares names, since objects of another realm (Node's own, under a test runner) have different prototypes.
function getKindByPrototype(value: object): ObjectKind | undefined {
  const prototype = Object.getPrototypeOf(value) as object | null
  if (prototype === null) return 'bare'
  const name = prototype.constructor?.name
  if (name === 'Object') return 'plain'
  if (name === 'Array' && Array.isArray(value)) return 'array'
  if (name === 'Date' && types.isDate(value)) return name
  if (name === 'Map' && types.isMap(value)) return name
  if (name === 'Set' && types.isSet(value)) return name
  if (name === 'RegExp' && types.isRegExp(value)) return name
  const isBinary = ArrayBuffer.isView(value) || types.isArrayBuffer(value)
  return isBinary && getBinaryType(value) !== undefined ? 'binary' : undefined
}

/** Unlike an assignment, treats `__proto__` as an ordinary property name. */
export function setField(target: Fields, name: string, value: unknown): void {
  if (name !== '__proto__') target[name] = value
  else Object.defineProperty(target, name, { value, enumerable: true, writable: true, configurable: true })
}

/** Returns the error to throw for an `error` caught while traversing `value`. */
export function toUnstorableError(error: unknown, value: unknown): unknown {
  if (error !== UNSTORABLE) return error
  const problem = findUnstorable(value, 'value', new Set()) ?? 'value changed while it was read'
  return new MillraceError(
    'UNSTORABLE_VALUE',
    `${problem}, so it would not come back the same. Use plain objects, arrays, primitives, Date, Map, Set, RegExp ` +
      'or bytes; a state can also be given a serializer',
  )
}

/** Describes the first part of `value` that would not survive a round trip. `path` is the name of `value`. */
export function findUnstorable(value: unknown, path: string, ancestors: Set<object>): string | undefined {
  if (typeof value === 'function' || typeof value === 'symbol') return `${path} is a ${typeof value}`
  if (typeof value !== 'object' || value === null) return undefined
  if (ancestors.has(value)) return `${path} refers to an object that contains it`
  if (ancestors.size >= MAX_DEPTH) return `${path} is nested more than ${MAX_DEPTH} deep`
  const kind = getObjectKind(value)
  if (kind === undefined) return `${path} is an instance of ${value.constructor?.name || 'a class'}`
  ancestors.add(value)
  for (const [segment, child] of listChildren(value, kind)) {
    const problem = findUnstorable(child, extendPath(path, segment), ancestors)
    if (problem !== undefined) return problem
  }
  ancestors.delete(value)
  return undefined
}

function extendPath(path: string, segment: string): string {
  if (path.endsWith('…')) return path
  return path.length + segment.length > MAX_PATH_LENGTH ? `${path}…` : path + segment
}

function* listChildren(value: object, kind: ObjectKind): Iterable<[segment: string, child: unknown]> {
  let index = 0
  if (kind === 'array' || kind === 'Set') {
    for (const child of value as Iterable<unknown>) yield [`[${index++}]`, child]
  } else if (kind === 'Map') {
    for (const [key, child] of value as Map<unknown, unknown>) {
      yield [`.keys()[${index}]`, key]
      yield [`.values()[${index++}]`, child]
    }
  } else if (kind === 'plain' || kind === 'bare') {
    for (const name in value) {
      yield [/^[a-z_$][\w$]*$/i.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`, (value as Fields)[name]]
    }
  }
}
