import { inspect } from 'node:util'
import { toMillis } from '../../core/util/duration.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { isStruct } from '../fields.ts'
import { MAX_DURATION_MS, MAX_NAME_LENGTH } from '../limits.ts'

const MAX_DURATION_TEXT_LENGTH = 100

/** The error for an invalid rule. Its code is `INVALID_OPTION`. */
export class RuleError extends MillraceError {
  constructor(
    /** The path of the invalid field, such as `threshold.operator`. */
    readonly field: string,
    /** What is wrong with the field. */
    readonly reason: string,
  ) {
    super('INVALID_OPTION', `Invalid rule: ${field} ${reason}`)
  }
}

/** Throws a `RuleError` that says what `field` must be, and what it is. */
export function rejectValue(field: string, expected: string, value: unknown): never {
  if (value === undefined) throw new RuleError(field, `is missing; it must be ${expected}`)
  const text = inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 60, breakLength: Infinity })
  throw new RuleError(field, `must be ${expected}, not ${text.slice(0, 200)}`)
}

/** Returns the path of the property `name` of the field `parent`, shortened for use in a message. */
export function joinPath(parent: string, name: string): string {
  return parent === 'rule' ? name.slice(0, 100) : `${parent}.${name.slice(0, 100)}`
}

/** Returns the own properties of an object. A property that is `null` counts as absent, as many serializers write it. */
export function checkObject<Name extends string>(
  value: unknown,
  field: string,
  names: readonly Name[],
): Partial<Record<Name, unknown>> {
  const entries = checkEntries(value, field)
  const unknownName = entries.find(([name]) => !names.includes(name as Name))?.[0]
  if (unknownName !== undefined)
    throw new RuleError(joinPath(field, unknownName), `is not a known field. The fields are: ${names.join(', ')}`)
  return Object.fromEntries(entries.filter(([, property]) => property !== null)) as Partial<Record<Name, unknown>>
}

/** Returns the own properties of an object, sorted by name. */
export function checkEntries(value: unknown, field: string): [string, unknown][] {
  if (!isStruct(value)) rejectValue(field, 'an object', value)
  return Object.entries(value)
    .filter(([, property]) => property !== undefined)
    .sort(([a], [b]) => (a < b ? -1 : 1))
}

export function checkList(value: unknown, field: string, minLength: number, maxLength: number): unknown[] {
  if (!Array.isArray(value)) rejectValue(field, 'a list', value)
  if (value.length < minLength) throw new RuleError(field, 'must not be an empty list')
  if (value.length > maxLength) throw new RuleError(field, `has ${value.length} elements; the limit is ${maxLength}`)
  return Array.from(value)
}

export function checkChoice<Choice extends string>(value: unknown, field: string, choices: readonly Choice[]): Choice {
  return choices.includes(value as Choice)
    ? (value as Choice)
    : rejectValue(field, `one of ${choices.join(' ')}`, value)
}

export function checkNumber(value: unknown, field: string): number {
  const number = typeof value === 'bigint' ? Number(value) : value
  return Number.isFinite(number) ? (number as number) : rejectValue(field, 'a finite number', value)
}

export function checkName(value: unknown, field: string, expected: string): string {
  if (typeof value === 'string' && value !== '' && value.length <= MAX_NAME_LENGTH) return value
  return rejectValue(field, `${expected} of 1 to ${MAX_NAME_LENGTH} characters`, value)
}

export function checkFieldPath(value: unknown, field: string): string {
  const path = checkName(value, field, 'a field path')
  return path.split('.').includes('') ? rejectValue(field, "a field path such as 'device.id'", value) : path
}

/** Returns whole milliseconds. */
export function checkDuration(value: unknown, field: string, minMs = 1): number {
  let milliseconds: number
  try {
    const isTooLong = typeof value === 'string' && value.length > MAX_DURATION_TEXT_LENGTH
    milliseconds = toMillis(isTooLong ? NaN : (value as string), field)
  } catch {
    return rejectValue(field, "milliseconds or a duration such as '5m'", value)
  }
  // A string such as '1.1s' is inexact in floating point.
  const rounded = Math.round(milliseconds)
  if (rounded >= minMs && rounded <= MAX_DURATION_MS && Math.abs(milliseconds - rounded) < 1e-3) return rounded
  return rejectValue(field, `whole milliseconds, from ${minMs} ms to 100 years`, value)
}
