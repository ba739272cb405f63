import { copyBytes } from '../../../core/util/bytes.ts'
import type { Field, Long, Root, Type } from 'protobufjs'
import { toNumberIfSafe } from '../longs.ts'
import { getOwnField } from '../validation.ts'
import { getMapEntryType, getEnumType, isLong, isSigned, getMessageType } from './fields.ts'
import { readUnknownFields, UNKNOWN_KEY } from './unknown-fields.ts'

export interface PlainOptions {
  readonly longsAsBigints: boolean
  /** The types of the schema that the record was written with. */
  readonly writerRoot: Root
}

/** Converts a decoded message to plain data. An unset field is omitted if it has explicit presence. */
export function toPlain(type: Type, message: object, options: PlainOptions): Record<string, unknown> {
  const plain: Record<string, unknown> = {}
  for (const field of type.fieldsArray) {
    const value = getOwnField(message as Record<string, unknown>, field.name) ?? undefined
    if (field.repeated) plain[field.name] = repeatedToPlain(field, (value ?? []) as unknown[], options)
    else if (value !== undefined || !(field.hasPresence || getMessageType(field))) {
      plain[field.name] = valueToPlain(field, value, options)
    }
  }
  if (Object.hasOwn(message, '$unknowns')) {
    const unknown = readUnknownFields(type, message, options.writerRoot)
    if (unknown) plain[UNKNOWN_KEY] = unknown
  }
  return plain
}

function repeatedToPlain(field: Field, values: unknown[], options: PlainOptions): unknown {
  const entryType = getMapEntryType(field)
  if (!entryType) return values.map((value) => valueToPlain(field, value, options))
  const convertEntryField = (entry: unknown, name: string): unknown =>
    valueToPlain(entryType.fields[name]!, getOwnField(entry as Record<string, unknown>, name), options)
  return Object.fromEntries(
    values.map((entry) => [String(convertEntryField(entry, 'key')), convertEntryField(entry, 'value')]),
  )
}

function valueToPlain(field: Field, input: unknown, options: PlainOptions): unknown {
  const messageType = getMessageType(field)
  if (messageType) return toPlain(messageType, input ?? {}, options)
  const value: unknown = input ?? field.typeDefault
  if (field.resolvedType) return getEnumType(field)!.valuesById[value as number] ?? value
  if (field.type === 'bytes') return input ? copyBytes(input as Uint8Array) : Buffer.alloc(0)
  if (!isLong(field)) return value
  const { high, low } = value as Long
  const exact = (BigInt(isSigned(field) ? high : high >>> 0) << 32n) | BigInt(low >>> 0)
  return options.longsAsBigints ? exact : toNumberIfSafe(exact)
}
