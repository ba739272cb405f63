import { isDate, isUint8Array } from 'node:util/types'
import { copyBytes } from '../util/bytes.ts'
import { RawJson } from './json/raw-json.ts'
import { hasToJson } from './json/stringify.ts'

/**
 * A deep copy that formats encode as they would encode `value` now. Unlike `structuredClone`, it keeps the result of
 * each `toJSON` method, so a field that the method hides stays hidden.
 */
export function cloneRecord<T>(value: T): T {
  return cloneValue(value, '', new Map()) as T
}

function cloneValue(value: unknown, key: string, clones: Map<object, object>): unknown {
  if (typeof value !== 'object' || value === null || JSON.isRawJSON(value) || value instanceof RawJson) return value
  if (clones.has(value)) return clones.get(value)
  if (isUint8Array(value)) return copyBytes(value)
  const isContainer = Array.isArray(value) || Object.prototype.toString.call(value) === '[object Object]'
  if (!isContainer && !hasToJson(value)) return structuredClone(value)

  const clone = isDate(value) ? new Date(value) : Array.isArray(value) ? Array.from({ length: value.length }) : {}
  clones.set(value, clone)
  for (const [name, field] of Object.entries(value)) {
    Object.defineProperty(clone, name, {
      value: cloneValue(field, name, clones),
      enumerable: true,
      writable: true,
      configurable: true,
    })
  }
  if (hasToJson(value)) {
    const json = cloneValue(value.toJSON(key), key, clones)
    Object.defineProperty(clone, 'toJSON', { value: () => json, enumerable: false })
  }
  return clone
}
