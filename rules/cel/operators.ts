import type { BinaryOperator } from '@marcbachmann/cel-js'
import { normalizeValue } from '../fields.ts'
import {
  addCost,
  addTextCost,
  areEqual,
  CelDuration,
  compareValues,
  COST_EXCEEDED,
  createTypeFailure,
  Failure,
  getTypeName,
  isNumeric,
  readEntry,
} from './values.ts'

/** Neither operand is a `Failure`. */
type Operation = (left: unknown, right: unknown) => unknown

const DIVISION_BY_ZERO = new Failure('division by zero')

/** All arithmetic is in double precision, since JSON has one kind of number. */
export const BINARY_OPERATIONS: Record<BinaryOperator | '[]', Operation> = {
  '==': areEqual,
  '!=': (left, right) => !areEqual(left, right),
  '<': createComparison('<', (left, right) => left < right),
  '<=': createComparison('<=', (left, right) => left <= right),
  '>': createComparison('>', (left, right) => left > right),
  '>=': createComparison('>=', (left, right) => left >= right),
  '+': createArithmetic('+', (left, right) => left + right, addOtherTypes),
  '-': createArithmetic('-', (left, right) => left - right, subtractTimes),
  '*': createArithmetic('*', (left, right) => left * right),
  '/': createArithmetic('/', (left, right) => (right === 0 ? DIVISION_BY_ZERO : left / right)),
  '%': calculateRemainder,
  in: isMember,
  '[]': readElement,
}

export function negate(value: unknown): unknown {
  if (isNumeric(value)) return -value
  return value instanceof CelDuration ? new CelDuration(-value.valueOf()) : createTypeFailure("'-'", value)
}

function createComparison(name: string, compare: (left: number, right: number) => boolean): Operation {
  return (left, right) => {
    if (typeof left === 'number' && typeof right === 'number') return compare(left, right)
    const order = compareValues(left, right)
    return order === undefined ? createTypeFailure(`'${name}'`, left, right) : compare(order, 0)
  }
}

function createArithmetic(
  name: string,
  calculate: (left: number, right: number) => number | Failure,
  calculateOtherTypes?: Operation,
): Operation {
  return (left, right) =>
    isNumeric(left) && isNumeric(right)
      ? calculate(Number(left), Number(right))
      : (calculateOtherTypes?.(left, right) ?? createTypeFailure(`'${name}'`, left, right))
}

/** It is exact for a bigint too, as in `userId % 100`. */
function calculateRemainder(left: unknown, right: unknown): unknown {
  if (!isNumeric(left) || !isNumeric(right)) return createTypeFailure("'%'", left, right)
  if (Number(right) === 0) return DIVISION_BY_ZERO
  const isExact = typeof left === 'bigint' && Number.isFinite(Number(left)) && Number.isInteger(Number(right))
  return isExact ? normalizeValue(left % BigInt(right)) : Number(left) % Number(right)
}

function addOtherTypes(left: unknown, right: unknown): unknown {
  if (typeof left === 'string' && typeof right === 'string')
    return addTextCost(left.length + right.length) ? left + right : COST_EXCEEDED
  if (Array.isArray(left) && Array.isArray(right))
    return addCost(left.length + right.length) ? left.concat(right) : COST_EXCEEDED
  if (left instanceof CelDuration && right instanceof Date) return new Date(+left + +right)
  if (!(right instanceof CelDuration)) return undefined
  if (left instanceof Date) return new Date(+left + +right)
  return left instanceof CelDuration ? new CelDuration(+left + +right) : undefined
}

function subtractTimes(left: unknown, right: unknown): unknown {
  if (left instanceof Date && right instanceof Date) return new CelDuration(+left - +right)
  return right instanceof CelDuration ? addOtherTypes(left, negate(right)) : undefined
}

function isMember(element: unknown, container: unknown): unknown {
  if (Array.isArray(container))
    return addCost(container.length) ? container.some((other) => areEqual(element, other)) : COST_EXCEEDED
  if (getTypeName(container) !== 'map') return createTypeFailure("'in'", element, container)
  return readEntry(container, element) !== undefined
}

function readElement(container: unknown, index: unknown): unknown {
  if (Array.isArray(container) && typeof index === 'number') {
    const isInRange = Number.isInteger(index) && index >= 0 && index < container.length
    return isInRange ? (normalizeValue(container[index]) ?? null) : new Failure(`the list has no index ${index}`)
  }
  if (getTypeName(container) !== 'map') return createTypeFailure("'[]'", container, index)
  const value = readEntry(container, index)
  return value === undefined ? new Failure('the map has no such key') : value
}
