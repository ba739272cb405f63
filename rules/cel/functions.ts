import { normalizeValue } from '../fields.ts'
import { addTextCost, CelDuration, COST_EXCEEDED, Failure, getTypeName, isNumeric, listKeys } from './values.ts'

/** A function or method. A method's receiver is its first argument, and counts in `argumentCounts`. */
export interface CelFunction {
  readonly argumentCounts: readonly number[]
  readonly resultType: string
  /** Its cost in steps, apart from that of reading its string arguments. */
  readonly cost?: number
  /** No argument is a `Failure`. Returns undefined for arguments of the wrong type. It may throw. */
  readonly call: (...values: unknown[]) => unknown
}

const TEMPORAL_COST = 200
const DURATION_UNITS_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1, us: 1e-3, ns: 1e-6 }
const MAX_NUMERIC_TEXT_LENGTH = 400
const NUMBER_PATTERN = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i

const size = defineFunction('number', (value) => {
  // CEL counts code points.
  if (typeof value === 'string') return value.length - (value.match(/[\u{10000}-\u{10ffff}]/gu)?.length ?? 0)
  if (Array.isArray(value) || value instanceof Uint8Array) return value.length
  return getTypeName(value) === 'map' ? listKeys(value)?.length : undefined
})

/** The functions that are called as `name(…)`. */
export const FUNCTIONS = new Map<string, CelFunction>([
  ['size', size],
  ['type', defineFunction('string', getTypeName)],
  ['dyn', defineFunction('dyn', (value) => value)],
  ['double', defineFunction('number', toDouble)],
  ['int', defineFunction('number', toInteger)],
  ['uint', defineFunction('number', (value) => (Number(toInteger(value)) < 0 ? undefined : toInteger(value)))],
  ['string', defineFunction('string', toText)],
  ['bool', defineFunction('bool', toBoolean)],
  ['timestamp', { ...defineFunction('timestamp', toTimestamp), cost: TEMPORAL_COST }],
  ['duration', { ...defineFunction('duration', toDuration), cost: TEMPORAL_COST }],
  ['math.abs', defineMathFunction(Math.abs)],
  ['math.ceil', defineMathFunction(Math.ceil)],
  ['math.floor', defineMathFunction(Math.floor)],
  ['math.round', defineMathFunction((value) => Math.sign(value) * Math.round(Math.abs(value)))],
  ['math.sqrt', defineMathFunction(Math.sqrt)],
  ['math.greatest', defineMathFunction(Math.max, [2, 3, 4, 5, 6, 7, 8])],
  ['math.least', defineMathFunction(Math.min, [2, 3, 4, 5, 6, 7, 8])],
])

/** The functions that are called as `receiver.name(…)`. */
export const METHODS = new Map<string, CelFunction>([
  ['size', size],
  ['contains', defineStringMethod('bool', 2, (text, part) => text.includes(part))],
  ['startsWith', defineStringMethod('bool', 2, (text, prefix) => text.startsWith(prefix))],
  ['endsWith', defineStringMethod('bool', 2, (text, suffix) => text.endsWith(suffix))],
  ['trim', defineStringMethod('string', 1, (text) => text.trim())],
  ['lowerAscii', defineStringMethod('string', 1, (text) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()))],
  ['upperAscii', defineStringMethod('string', 1, (text) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()))],
  ['getFullYear', defineTimeMethod((time) => time.year)],
  ['getMonth', defineTimeMethod((time) => time.month - 1)],
  ['getDate', defineTimeMethod((time) => time.day)],
  ['getDayOfMonth', defineTimeMethod((time) => time.day - 1)],
  ['getDayOfWeek', defineTimeMethod((time) => time.dayOfWeek % 7)],
  ['getDayOfYear', defineTimeMethod((time) => time.dayOfYear - 1)],
  ['getHours', defineTimeMethod((time) => time.hour, DURATION_UNITS_MS.h)],
  ['getMinutes', defineTimeMethod((time) => time.minute, DURATION_UNITS_MS.m)],
  ['getSeconds', defineTimeMethod((time) => time.second, DURATION_UNITS_MS.s)],
  ['getMilliseconds', defineTimeMethod((time) => time.millisecond, DURATION_UNITS_MS.ms)],
])

/** Calls `celFunction`, after adding the length of each string among `values` to the evaluation's cost. */
export function callFunction(celFunction: CelFunction, values: unknown[]): unknown {
  for (const value of values) if (typeof value === 'string' && !addTextCost(value.length)) return COST_EXCEEDED
  return celFunction.call(...values)
}

function defineFunction(resultType: string, call: (value: unknown) => unknown): CelFunction {
  return { argumentCounts: [1], resultType, call }
}

function defineMathFunction(calculate: (...values: number[]) => number, argumentCounts = [1]): CelFunction {
  return {
    argumentCounts,
    resultType: 'number',
    call: (...values) => (values.every(isNumeric) ? calculate(...values.map(Number)) : undefined),
  }
}

function defineStringMethod(
  resultType: string,
  argumentCount: number,
  calculate: (text: string, argument: string) => unknown,
): CelFunction {
  return {
    argumentCounts: [argumentCount],
    resultType,
    call: (text, argument = '') =>
      typeof text === 'string' && typeof argument === 'string' ? calculate(text, argument) : undefined,
  }
}

/** With `unitMs`, the method also converts a duration to whole units. */
function defineTimeMethod(getComponent: (time: Temporal.ZonedDateTime) => number, unitMs?: number): CelFunction {
  return {
    argumentCounts: [1, 2],
    resultType: 'number',
    cost: TEMPORAL_COST,
    call(value, timeZone = 'UTC') {
      if (value instanceof CelDuration && unitMs !== undefined) return Math.trunc(+value / unitMs)
      if (!(value instanceof Date) || typeof timeZone !== 'string') return undefined
      return getComponent(Temporal.Instant.fromEpochMilliseconds(+value).toZonedDateTimeISO(timeZone))
    },
  }
}

function toDouble(value: unknown): unknown {
  if (typeof value !== 'string') return isNumeric(value) ? Number(value) : undefined
  const isNumber = value.length <= MAX_NUMERIC_TEXT_LENGTH && NUMBER_PATTERN.test(value)
  return isNumber ? Number(value) : new Failure('the string is not a number')
}

function toInteger(value: unknown): unknown {
  if (value instanceof Date) return Math.floor(+value / 1000)
  if (typeof value === 'bigint') return value
  if (typeof value === 'number') return Math.trunc(value)
  if (typeof value !== 'string') return undefined
  return /^[+-]?\d{1,20}$/.test(value) ? normalizeValue(BigInt(value)) : new Failure('the string is not an integer')
}

function toText(value: unknown): unknown {
  if (value instanceof Date) return value.toISOString().replace('.000Z', 'Z')
  if (value instanceof CelDuration) return `${+value / 1000}s`
  if (value instanceof Uint8Array) return addTextCost(value.length) ? Buffer.from(value).toString() : COST_EXCEEDED
  return typeof value === 'string' || typeof value === 'boolean' || isNumeric(value) ? String(value) : undefined
}

function toBoolean(value: unknown): unknown {
  if (typeof value !== 'string') return typeof value === 'boolean' ? value : undefined
  return /^(true|t|1)$/i.test(value) || (/^(false|f|0)$/i.test(value) ? false : new Failure('the string is not a bool'))
}

/** A number is epoch seconds, as CEL defines it. */
function toTimestamp(value: unknown): unknown {
  if (typeof value === 'string') return new Date(Temporal.Instant.from(value).epochMilliseconds)
  if (isNumeric(value)) return new Date(Math.round(Number(value) * 1000))
  return value instanceof Date ? value : undefined
}

function toDuration(value: unknown): unknown {
  if (typeof value !== 'string') return value instanceof CelDuration ? value : undefined
  if (value.length > MAX_NUMERIC_TEXT_LENGTH || !/^-?(\d+(\.\d+)?(h|ms|m|s|us|ns))+$/.test(value))
    return new Failure("the string is not a duration such as '1h30m'")
  let milliseconds = 0
  for (const [, amount, unit] of value.matchAll(/([\d.]+)([a-z]+)/g))
    milliseconds += Number(amount) * DURATION_UNITS_MS[unit!]!
  return new CelDuration(value.startsWith('-') ? -milliseconds : milliseconds)
}
