import { types } from 'node:util'
import { type Fields, getObjectKind, MAX_DEPTH, type ObjectKind } from '../../state/codec/storable.ts'

/**
 * Whether no later operator could tell `value` from the result of encoding and decoding it. This is stricter than the
 * codec, which drops symbol keys, non-enumerable properties and prototypes: whether a record is buffered depends on
 * timing, and so must not change it.
 */
export function isPlainData(value: unknown, depth = 0): boolean {
  if (typeof value !== 'object') return typeof value !== 'function' && typeof value !== 'symbol'
  if (value === null) return true
  if (++depth >= MAX_DEPTH) return false
  const kind = getObjectKind(value)
  return kind === 'plain' ? hasPlainFields(value as Fields, depth) : isPlainInstance(value, kind, depth)
}

function isPlainInstance(value: object, kind: Exclude<ObjectKind, 'plain'> | undefined, depth: number): boolean {
  const isPlainChild = (child: unknown): boolean => isPlainData(child, depth)
  switch (kind) {
    case 'bare':
      return !JSON.isRawJSON(value) && hasPlainFields(value as Fields, depth)
    case 'array':
      return hasOnlyElements(value as unknown[]) && (value as unknown[]).every(isPlainChild)
    case 'Map':
    case 'Set':
      return hasNoProperties(value) && (value as Set<unknown>).entries().every((entry) => entry.every(isPlainChild))
    case 'Date':
      return hasNoProperties(value)
    case 'RegExp':
      return (value as RegExp).lastIndex === 0 && Object.keys(value).length === 0
    case 'binary':
      return !Object.hasOwn(value, 'toJSON') && !types.isSharedArrayBuffer((value as Uint8Array).buffer)
    case 'RawJson':
      return true
    case undefined:
      return false
  }
}

function hasNoProperties(value: object): boolean {
  return Reflect.ownKeys(value).length === 0
}

/** Indexes are listed before other keys, so only the last key needs a check. */
function hasOnlyElements(array: unknown[]): boolean {
  const keys = Object.keys(array)
  const hasOnlyIndexes = keys.length === 0 || keys.at(-1) === String(array.length - 1)
  return hasOnlyIndexes && !('toJSON' in array) && Object.getOwnPropertySymbols(array).length === 0
}

function hasPlainFields(fields: Fields, depth: number): boolean {
  const prototype = Object.getPrototypeOf(fields) as object | null
  if (prototype !== null && prototype !== Object.prototype && Object.getPrototypeOf(prototype) !== null) return false
  let fieldCount = 0
  for (const name in fields) {
    const field = fields[name]
    if (typeof field !== 'number' && typeof field !== 'string' && !isPlainData(field, depth)) return false
    fieldCount++
  }
  return fieldCount === Object.getOwnPropertyNames(fields).length && Object.getOwnPropertySymbols(fields).length === 0
}
