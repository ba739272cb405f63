// Converts JavaScript values to the text from which PostgreSQL parses a column's type.
import { isDate, isUint8Array } from 'node:util/types'
import { unwrapRawJson } from '../../core/formats/json/raw-json.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import { createUnwritableError, describeType } from '../../core/formats/unwritable.ts'
import type { Column } from './table.ts'

/** PostgreSQL's own limit. */
const MAX_ARRAY_DIMENSIONS = 6
const MILLISECOND_SUFFIXES = Array.from({ length: 1000 }, (_, ms) => `${String(ms).padStart(3, '0')}Z`)

/** Throws `OUTPUT_REFUSED` for a value that the type cannot hold. It is never called with `null` or `undefined`. */
export type ValueFormatter = (value: unknown) => string

export function createValueFormatter({ scalarType, isArray }: Pick<Column, 'scalarType' | 'isArray'>): ValueFormatter {
  const formatElement = createScalarFormatter(scalarType)
  if (!isArray) return formatElement
  // In an array of JSON, a nested array is an element rather than a dimension.
  const maxDimensions = formatElement === stringifyJson ? 1 : MAX_ARRAY_DIMENSIONS
  const formatArray = (items: readonly unknown[], dimension: number): string => {
    const texts = Array.from(items, (element) => {
      const item = unwrapRawJson(element)
      if (item === null || item === undefined) return 'NULL'
      if (Array.isArray(item) && dimension < maxDimensions) return formatArray(item, dimension + 1)
      return `"${formatElement(item).replaceAll(/["\\]/g, '\\$&')}"`
    })
    return `{${texts.join(',')}}`
  }
  return (value) => (Array.isArray(value) ? formatArray(value, 1) : formatScalar(value))
}

function createScalarFormatter(type: string): ValueFormatter {
  switch (type) {
    case 'json':
    case 'jsonb':
      return stringifyJson
    case 'bytea':
      return formatBytes
    case 'timestamptz':
    case 'timestamp':
    case 'date':
      return createTimestampFormatter()
    case 'interval':
      return (value) => (typeof value === 'number' ? `${value} milliseconds` : formatScalar(value))
    default:
      return formatScalar
  }
}

function formatScalar(value: unknown): string {
  if (typeof value === 'string') return value
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value)
  if (isDate(value)) return formatEpochMillis(value.getTime())
  if (value instanceof Temporal.ZonedDateTime) return value.toString({ timeZoneName: 'never', calendarName: 'never' })
  // Such as a decimal of a library, or a Temporal object.
  const hasTextForm = typeof value === 'object' && !Array.isArray(value) && !ArrayBuffer.isView(value)
  const text = hasTextForm ? (value as { toString?: () => unknown }).toString : undefined
  const result = typeof text === 'function' ? text.call(value) : undefined
  if (typeof result === 'string' && !result.startsWith('[object ')) return result
  throw createUnwritableError(`${describeType(value)} does not fit its type. Convert it in the sink's row function`)
}

function formatBytes(value: unknown): string {
  if (typeof value === 'string') return formatBytes(Buffer.from(value))
  if (!isUint8Array(value)) throw createUnwritableError(`it holds bytes, not ${describeType(value)}`)
  return `\\x${Buffer.from(value.buffer, value.byteOffset, value.length).toString('hex')}`
}

/** Formats each second once, since consecutive records tend to share it. */
function createTimestampFormatter(): ValueFormatter {
  let cachedSecond = NaN
  let prefix = ''
  return (value) => {
    const isNumeric = typeof value === 'number' || typeof value === 'bigint'
    if (!isNumeric && !isDate(value)) return formatScalar(value)
    const epochMillis = Math.floor(Number(value))
    if (Math.abs(epochMillis) === Infinity) return String(epochMillis)
    const second = Math.floor(epochMillis / 1000)
    if (second !== cachedSecond) {
      prefix = formatEpochMillis(second * 1000).slice(0, -MILLISECOND_SUFFIXES[0]!.length)
      cachedSecond = second
    }
    return prefix + MILLISECOND_SUFFIXES[epochMillis - second * 1000]!
  }
}

function formatEpochMillis(epochMillis: number): string {
  const date = new Date(epochMillis)
  if (date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999) return date.toISOString()
  throw createUnwritableError(`${epochMillis} epoch milliseconds is not a time in the years 1 to 9999`)
}
