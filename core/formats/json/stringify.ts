import { isDate } from 'node:util/types'
import { getErrorMessage } from '../../util/errors.ts'
import { formatFieldPath } from '../field-path.ts'
import { describeType, createUnwritableError } from '../unwritable.ts'

/** A value that `JSON.stringify` would drop or change. */
interface Unwritable {
  value: unknown
  path: PropertyKey[]
}

/**
 * Like `JSON.stringify`, but writes a bigint as its digits, and throws `OUTPUT_REFUSED` for a value that would be lost
 * or changed. A property whose value is `undefined` is omitted.
 */
export function stringifyJson(value: unknown): string {
  const checker = new ValueChecker()
  let unwritable: Unwritable | undefined
  try {
    unwritable = checker.findUnwritable(value, '', false)
    if (!unwritable) return JSON.stringify(value, checker.hasBigint ? replaceBigint : undefined)
  } catch (error) {
    const reason = error instanceof RangeError ? 'it is circular, too deep or too large' : getErrorMessage(error)
    throw createUnwritableError(`The record cannot be written as JSON: ${reason}`, error)
  }
  const location = unwritable.path.length === 0 ? 'the record' : `field ${formatFieldPath(unwritable.path)}`
  throw createUnwritableError(
    `JSON cannot represent ${location}, which is ${describeType(unwritable.value)}. Convert it before the sink`,
  )
}

/** Whether `value` has a `toJSON` method, own or inherited. */
export function hasToJson(value: unknown): value is { toJSON(key: string): unknown } {
  return typeof (value as { toJSON?: unknown } | null | undefined)?.toJSON === 'function'
}

function replaceBigint(_: string, value: unknown): unknown {
  return typeof value === 'bigint' ? JSON.rawJSON(String(value)) : value
}

/** Visits the values that `JSON.stringify` visits: the results of `toJSON`, and own enumerable properties. */
class ValueChecker {
  hasBigint = false

  findUnwritable(input: unknown, key: string | number, isProperty: boolean): Unwritable | undefined {
    if (typeof input === 'string') return undefined
    // `toJSON` returns a byte list for a Buffer and null for an invalid Date, neither of which round-trips.
    if (ArrayBuffer.isView(input)) return { value: input, path: [] }
    const value = hasToJson(input) ? input.toJSON(String(key)) : input
    if (value === null) return isDate(input) ? { value: input, path: [] } : undefined
    if (typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) return undefined
    if (value === undefined && isProperty) return undefined
    if (typeof value === 'bigint') {
      this.hasBigint = true
      return undefined
    }
    if (Array.isArray(value)) return this.findInChildren(value, value.keys(), false)
    if (Object.prototype.toString.call(value) !== '[object Object]') return { value, path: [] }
    return this.findInChildren(value as object, Object.keys(value as object), true)
  }

  private findInChildren(parent: object, keys: Iterable<string | number>, isObject: boolean): Unwritable | undefined {
    for (const key of keys) {
      const unwritable = this.findUnwritable((parent as Record<string, unknown>)[key], key, isObject)
      if (unwritable) return { value: unwritable.value, path: [key, ...unwritable.path] }
    }
    return undefined
  }
}
