import { ByteWriter, copyBytes } from '../../../core/util/bytes.ts'
import { checkArray, checkString, checkEntries, SchemaValidationError } from '../validation.ts'
import { SCALAR_WRITERS, tryWrite, writeLong, writeString, writeSymbol } from './scalars.ts'
import type { AvroField, AvroType } from './types.ts'

const NON_FINITE_NUMBERS = new Set<unknown>(['NaN', 'Infinity', '-Infinity'])

const encodedDefaults = new WeakMap<AvroField, Buffer | undefined>()

/** Returns the default of `field` in Avro's binary encoding, or undefined if it is missing or invalid for the type. */
export function encodeDefault(field: AvroField): Buffer | undefined {
  if (field.defaultJson !== undefined && !encodedDefaults.has(field)) {
    // Set first, so that a self-referential default is invalid instead of recursing forever.
    encodedDefaults.set(field, undefined)
    const out = new ByteWriter()
    const error = tryWrite(out, () => writeJson(out, field.type, field.defaultJson))
    if (!error) encodedDefaults.set(field, copyBytes(out.view()))
  }
  return encodedDefaults.get(field)
}

function writeJson(out: ByteWriter, type: AvroType, json: unknown): void {
  switch (type.kind) {
    case 'union':
      return writeFirstMatch(out, type.branches, json)
    case 'record':
      return writeFields(out, type.fields, new Map(checkEntries(json)))
    case 'array':
    case 'map': {
      const entries = type.kind === 'map' ? checkEntries(json) : [...checkArray(json).entries()]
      if (entries.length > 0) writeLong(out, entries.length)
      for (const [key, element] of entries) {
        if (type.kind === 'map') writeString(out, key)
        writeJson(out, type.element, element)
      }
      return out.byte(0)
    }
    case 'enum':
      return writeSymbol(out, type.symbols, type.symbols.indexOf(json as string))
    case 'bytes':
    case 'fixed': {
      const bytes = Buffer.from(checkString(json), 'latin1')
      if (type.kind === 'bytes') writeLong(out, bytes.length)
      // Java pads or truncates a default to the size of its fixed type.
      return out.raw(type.kind === 'fixed' ? Buffer.concat([bytes], type.size) : bytes)
    }
    case 'float':
    case 'double':
      return SCALAR_WRITERS[type.kind](
        out,
        typeof json === 'bigint' || NON_FINITE_NUMBERS.has(json) ? Number(json) : json,
      )
    default:
      return SCALAR_WRITERS[type.kind](out, json)
  }
}

/** Since Avro 1.12, a union's default belongs to the first branch that it matches. */
function writeFirstMatch(out: ByteWriter, branches: AvroType[], json: unknown): void {
  for (const [index, branch] of branches.entries()) {
    const error = tryWrite(out, () => {
      writeLong(out, index)
      writeJson(out, branch, json)
    })
    if (!error) return
  }
  throw new SchemaValidationError('the default matches no branch')
}

function writeFields(out: ByteWriter, fields: AvroField[], values: Map<string, unknown>): void {
  for (const field of fields) {
    const ownDefault = values.has(field.name) ? undefined : encodeDefault(field)
    if (ownDefault) out.raw(ownDefault)
    else writeJson(out, field.type, values.get(field.name))
  }
}
