import type { Root, Type } from 'protobufjs'
import { ByteReader, copyBytes } from '../../../core/util/bytes.ts'
import { checkBytes, isRecord, SchemaValidationError, getOwnField } from '../validation.ts'

/** Holds `{ type, bytes }`: a message's full name, and its encoded fields that the schema does not declare. */
export const UNKNOWN_KEY = '$unknown'

/** Where protobufjs keeps unknown fields, each encoded with its tag. */
interface Message {
  $unknowns?: Uint8Array[]
}

/** Omits the fields that only the writer schema declares, since the reader schema selects the fields to decode. */
export function readUnknownFields(type: Type, message: Message, writerRoot: Root): object | undefined {
  const writerType = writerRoot.lookup(type.fullName) as Partial<Type> | null
  const fields = message.$unknowns?.filter((field) => {
    const fieldNumber = readFieldNumber(field)
    return type.fieldsById[fieldNumber] || !writerType?.fieldsById?.[fieldNumber]
  })
  return fields?.length ? { type: type.fullName.slice(1), bytes: copyBytes(Buffer.concat(fields)) } : undefined
}

/** Unknown fields are written only to the same message type, since field numbers are specific to a type. */
export function restoreUnknownFields(type: Type, record: Record<string, unknown>, message: Message): void {
  const unknown = getOwnField(record, UNKNOWN_KEY)
  if (!isRecord(unknown) || unknown.type !== type.fullName.slice(1)) return
  try {
    message.$unknowns = [checkBytes(unknown.bytes)]
  } catch (error) {
    throw SchemaValidationError.prependPath(UNKNOWN_KEY, error)
  }
}

function readFieldNumber(field: Uint8Array): number {
  return new ByteReader(field as Buffer).varint() >>> 3
}
