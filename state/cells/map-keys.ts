import { copyValue, decodeValue, encodeValue } from '../codec/index.ts'
import { type Fields, getObjectKind } from '../codec/storable.ts'

/** Represents a map state's key in a JavaScript Map: a primitive as itself, any other key by its encoding. */
export type MapKeyId = string | number | bigint | boolean | null | undefined

/** The prefix of an encoded key. A string that starts with it is also encoded, so that ids are unique. */
const ENCODED = '\0'

/** Whether `key` is a string or a number that `encodeMapKey` returns unchanged. */
export function isOwnId(key: unknown): key is string | number {
  return typeof key === 'string' ? key.charCodeAt(0) !== 0 : typeof key === 'number'
}

export function encodeMapKey(key: unknown): MapKeyId {
  if (isOwnId(key)) return key
  const copy = copyValue(key)
  if (typeof copy !== 'string' && (typeof copy !== 'object' || copy === null)) return copy as MapKeyId
  return encodeAsString(copy)
}

/** Returns the encoded form of a storable `key`, which `decodeMapKey` also accepts for a primitive. */
export function encodeAsString(key: unknown): string {
  return ENCODED + encodeValue(toCanonical(key)).toString('latin1')
}

export function decodeMapKey(id: MapKeyId): unknown {
  if (typeof id !== 'string' || id[0] !== ENCODED) return id
  return fromCanonical(decodeValue(Buffer.from(id.slice(1), 'latin1')))
}

/** Converts objects to Maps sorted by property name, so that equal keys have equal encodings. */
function toCanonical(key: unknown): unknown {
  if (typeof key !== 'object' || key === null) return key === 0 ? 0 : key
  const kind = getObjectKind(key)
  if (kind === 'array') return Array.from(key as unknown[], toCanonical)
  if (kind === 'Map' || kind === 'Set') throw new TypeError(`a map's key cannot hold a ${kind}. Use a sorted array`)
  if (kind !== 'plain' && kind !== 'bare') return key
  const names = Object.keys(key).sort()
  return new Map(names.map((name) => [name, toCanonical((key as Fields)[name])]))
}

function fromCanonical(key: unknown): unknown {
  if (Array.isArray(key)) return key.map(fromCanonical)
  if (!(key instanceof Map)) return key
  return Object.fromEntries(Array.from(key as Map<string, unknown>, ([name, value]) => [name, fromCanonical(value)]))
}
