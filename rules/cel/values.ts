import { isStruct, normalizeValue, readField } from '../fields.ts'
import { MAX_EXPRESSION_COST } from '../limits.ts'

const CHARACTERS_PER_STEP = 8

/** The result of an evaluation that failed. It is returned, since throwing would cost microseconds per record. */
export class Failure {
  constructor(readonly reason: string) {}
}

/** A CEL duration. A CEL timestamp is a `Date`. */
export class CelDuration {
  readonly #milliseconds: number

  constructor(milliseconds: number) {
    this.#milliseconds = milliseconds
  }

  valueOf(): number {
    return this.#milliseconds
  }
}

export const COST_EXCEEDED = new Failure(`the expression took more than ${MAX_EXPRESSION_COST} steps`)

let remainingCost = MAX_EXPRESSION_COST

export function resetCost(): void {
  remainingCost = MAX_EXPRESSION_COST
}

/** Adds `stepCount` to the cost of the current evaluation. Returns false once that exceeds the limit. */
export function addCost(stepCount: number): boolean {
  return (remainingCost -= stepCount) >= 0
}

/** As `addCost`, for work on `length` characters. */
export function addTextCost(length: number): boolean {
  return addCost(length / CHARACTERS_PER_STEP)
}

export function isNumeric(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint'
}

export function getTypeName(value: unknown): string {
  if (value === null || value === undefined) return 'null'
  if (isNumeric(value)) return 'number'
  if (typeof value === 'boolean') return 'bool'
  if (typeof value !== 'object') return typeof value
  if (Array.isArray(value)) return 'list'
  if (value instanceof Date) return 'timestamp'
  if (value instanceof CelDuration) return 'duration'
  return ArrayBuffer.isView(value) ? 'bytes' : 'map'
}

export function createTypeFailure(operation: string, ...operands: unknown[]): Failure {
  return new Failure(`${operation} does not take ${operands.map(getTypeName).join(' and ')}`)
}

/** Returns the keys of a map, or undefined if `value` is no map. */
export function listKeys(value: unknown): unknown[] | undefined {
  const keys = value instanceof Map ? [...value.keys()] : isStruct(value) ? Object.keys(value) : undefined
  addCost(keys?.length ?? 0)
  return keys
}

/** Returns the entry of a map, or undefined if there is none. */
export function readEntry(map: unknown, key: unknown): unknown {
  if (map instanceof Map) return normalizeValue(map.get(key))
  return typeof key === 'string' ? readField(map, key) : undefined
}

/** Returns a negative number, zero, a positive number, NaN if an operand is NaN, or undefined if there is no order. */
export function compareValues(left: unknown, right: unknown): number | undefined {
  const type = getTypeName(left)
  if (type !== getTypeName(right) || type === 'list' || type === 'map' || type === 'null') return undefined
  if (type === 'string') addTextCost(Math.min((left as string).length, (right as string).length))
  if (type === 'bytes') {
    if (!(left instanceof Uint8Array && right instanceof Uint8Array)) return undefined
    addTextCost(left.length)
    return Buffer.compare(left, right)
  }
  const [a, b] = [left as number, right as number]
  return a < b ? -1 : a > b ? 1 : a >= b ? 0 : NaN
}

/** Values of different types are unequal. The result is arbitrary once the cost limit is exceeded. */
export function areEqual(left: unknown, right: unknown): boolean {
  if (typeof left === 'string') return addTextCost(left.length) && left === right
  if (left === right) return true
  const type = getTypeName(left)
  if (type !== getTypeName(right) || !addCost(1)) return false
  if (type === 'list') {
    const [a, b] = [left as unknown[], right as unknown[]]
    return a.length === b.length && a.every((element, index) => addCost(1) && areEqual(element, b[index]))
  }
  if (type !== 'map') return type === 'null' || compareValues(left, right) === 0
  const keys = listKeys(left) ?? []
  const isSameEntry = (key: unknown): boolean => {
    const other = readEntry(right, key)
    return other !== undefined && areEqual(readEntry(left, key), other)
  }
  return keys.length === listKeys(right)?.length && keys.every(isSameEntry)
}
