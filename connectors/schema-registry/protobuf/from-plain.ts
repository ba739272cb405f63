import type { Enum, Field, Type } from 'protobufjs'
import {
  checkArray,
  checkBoolean,
  checkBytes,
  checkInteger,
  checkNumber,
  checkRecord,
  checkString,
  forEachEntry,
  checkEntries,
  SchemaValidationError,
  getOwnField,
} from '../validation.ts'
import { getMapEntryType, getEnumType, isLong, isSigned, getMessageType } from './fields.ts'
import { restoreUnknownFields, UNKNOWN_KEY } from './unknown-fields.ts'

/**
 * Validates `value` and converts it to a protobufjs message. `fromObject` would silently coerce values and drop fields.
 */
export function fromPlain(type: Type, value: unknown): object {
  const record = checkRecord(value, { has: (name) => Object.hasOwn(type.fields, name) || name === UNKNOWN_KEY })
  const message: Record<string, unknown> = {}
  for (const field of type.fieldsArray) {
    const input = getOwnField(record, field.name) ?? undefined
    if (input === undefined && !field.required) continue
    try {
      const conflictingField = field.partOf?.oneof.find((name) => Object.hasOwn(message, name))
      if (conflictingField) throw new SchemaValidationError(`cannot be set together with ${conflictingField}`)
      message[field.name] = field.repeated ? repeatedFromPlain(field, input) : valueFromPlain(field, input)
    } catch (error) {
      throw SchemaValidationError.prependPath(field.name, error)
    }
  }
  restoreUnknownFields(type, record, message)
  return message
}

function repeatedFromPlain(field: Field, input: unknown): unknown[] {
  const entryType = getMapEntryType(field)
  const values: unknown[] = []
  if (entryType) {
    const { key: keyField, value: valueField } = entryType.fields
    forEachEntry(checkEntries(input), (value, key) => {
      values.push({
        key: valueFromPlain(keyField!, parseKey(keyField!, key)),
        value: valueFromPlain(valueField!, value),
      })
    })
  } else forEachEntry(checkArray(input).entries(), (value) => values.push(valueFromPlain(field, value)))
  return values
}

function parseKey({ type }: Field, key: string): unknown {
  if (type === 'bool' && (key === 'true' || key === 'false')) return key === 'true'
  return type !== 'string' && /^-?\d+$/.test(key) ? BigInt(key) : key
}

function valueFromPlain(field: Field, value: unknown): unknown {
  const messageType = getMessageType(field)
  if (messageType) return fromPlain(messageType, value)
  if (field.resolvedType) return toEnumNumber(getEnumType(field)!, value)
  if (field.type === 'string') return checkString(value)
  if (field.type === 'bytes') return checkBytes(value)
  if (field.type === 'bool') return checkBoolean(value)
  if (field.type === 'float' || field.type === 'double') return checkNumber(value)
  if (!isLong(field)) return Number(checkInteger(value, 32, isSigned(field)))
  const exact = BigInt(checkInteger(value, 64, isSigned(field)))
  return { low: Number(BigInt.asIntN(32, exact)), high: Number(BigInt.asIntN(32, exact >> 32n)) }
}

/** Accepts any number, so that an enum value from a newer schema round-trips. */
function toEnumNumber({ values }: Enum, value: unknown): number {
  if (typeof value === 'number') return Number(checkInteger(value, 32))
  if (typeof value === 'string' && Object.hasOwn(values, value)) return values[value]!
  throw new SchemaValidationError(`expected one of ${Object.keys(values).join(', ')}`)
}
