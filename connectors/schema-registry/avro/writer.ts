import { isDate } from 'node:util/types'
import {
  checkArray,
  checkBytes,
  checkRecord,
  forEachEntry,
  checkEntries,
  isRecord,
  SchemaValidationError,
  getOwnField,
} from '../validation.ts'
import { applyBranches, BRANCHES_KEY, findAmbiguousDepth, listAmbiguousFields, VALUE_KEY } from './branch-hints.ts'
import { decimalToBytes } from './decimal.ts'
import { encodeDefault } from './defaults.ts'
import { SCALAR_WRITERS, writeLong, writeString, writeSymbol, type Write } from './scalars.ts'
import { getDecimalScale, type AvroKind, type AvroType } from './types.ts'
import { compileUnionWriter } from './union-writer.ts'
import { TYPE_KEY } from './unions.ts'

/** The logical types that also accept a Date, with their resolution. */
const UNITS_PER_MILLISECOND = new Map([
  ['timestamp-millis', 1n],
  ['timestamp-micros', 1000n],
  ['timestamp-nanos', 1_000_000n],
])

/** Compiles a function that encodes a value of an Avro type, or throws `SchemaValidationError`. */
export class WriterCompiler {
  private readonly records = new Map<AvroType, Write>()

  compileRoot(type: AvroType): Write {
    const write = this.compile(type)
    const depth = findAmbiguousDepth(type)
    if (depth < 0) return write
    const fields = [{ name: VALUE_KEY, depth }]
    return (out, value) => {
      const isWrapped = isRecord(value) && Object.hasOwn(value, VALUE_KEY) && Object.hasOwn(value, BRANCHES_KEY)
      write(out, isWrapped ? applyBranches(value, fields)[VALUE_KEY] : value)
    }
  }

  private compile(type: AvroType): Write {
    switch (type.kind) {
      case 'record':
        return this.records.get(type) ?? this.compileRecord(type)
      case 'union':
        return compileUnionWriter(type, (branch) => this.compile(branch))
      case 'array':
        return createArrayWriter(this.compile(type.element))
      case 'map':
        return createMapWriter(this.compile(type.element))
      case 'enum':
        return createEnumWriter(type.symbols)
      case 'bytes':
      case 'fixed':
        return createBytesWriter(type as AvroKind<'bytes' | 'fixed'>)
      case 'long':
        return createLongWriter(UNITS_PER_MILLISECOND.get(type.logicalType ?? ''))
      default:
        return SCALAR_WRITERS[type.kind]
    }
  }

  private compileRecord(type: AvroKind<'record'>): Write {
    const names = new Set([TYPE_KEY, BRANCHES_KEY, ...type.fields.map(({ name }) => name)])
    const ambiguousFields = listAmbiguousFields(type)
    const write: Write = (out, value) => {
      let record = checkRecord(value, names)
      if (ambiguousFields.length > 0) record = applyBranches(record, ambiguousFields)
      for (const { name, encodedDefault, writeField } of fields) {
        const field = getOwnField(record, name)
        try {
          if (field === undefined && encodedDefault) out.raw(encodedDefault)
          else writeField(out, field)
        } catch (error) {
          throw SchemaValidationError.prependPath(name, error)
        }
      }
    }
    // Registered before its fields are compiled, since the record type may be recursive.
    this.records.set(type, write)
    const fields = type.fields.map((field) => ({
      name: field.name,
      encodedDefault: encodeDefault(field),
      writeField: this.compile(field.type),
    }))
    return write
  }
}

function createLongWriter(unitsPerMillisecond: bigint | undefined): Write {
  return (out, value) => {
    if (unitsPerMillisecond && isDate(value) && !Number.isNaN(value.getTime())) {
      value = BigInt(value.getTime()) * unitsPerMillisecond
    }
    SCALAR_WRITERS.long(out, value)
  }
}

function createBytesWriter(type: AvroKind<'bytes' | 'fixed'>): Write {
  const scale = getDecimalScale(type)
  const size = type.kind === 'fixed' ? type.size : undefined
  return (out, value) => {
    const bytes = scale === undefined ? checkBytes(value) : decimalToBytes(value, scale, type.precision, size)
    if (size === undefined) writeLong(out, bytes.length)
    else if (bytes.length !== size) throw new SchemaValidationError(`expected ${size} bytes, not ${bytes.length}`)
    out.raw(bytes)
  }
}

function createEnumWriter(symbols: string[]): Write {
  const indexes = new Map<unknown, number>(symbols.map((symbol, index) => [symbol, index]))
  return (out, value) => writeSymbol(out, symbols, indexes.get(value) ?? -1)
}

function createArrayWriter(writeItem: Write): Write {
  return (out, value) => {
    const items = checkArray(value)
    if (items.length > 0) writeLong(out, items.length)
    forEachEntry(items.entries(), (item) => writeItem(out, item))
    out.byte(0)
  }
}

function createMapWriter(writeValue: Write): Write {
  return (out, value) => {
    const entries = checkEntries(value)
    if (entries.length > 0) writeLong(out, entries.length)
    forEachEntry(entries, (entry, key) => {
      writeString(out, key)
      writeValue(out, entry)
    })
    out.byte(0)
  }
}
