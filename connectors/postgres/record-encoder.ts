import { inspect } from 'node:util'
import { isDate, isUint8Array } from 'node:util/types'
import { unwrapRawJson } from '../../core/formats/json/raw-json.ts'
import { createUnwritableError } from '../../core/formats/unwritable.ts'
import type { TableChange } from '../../core/spi/sink.ts'
import type { ByteWriter } from '../../core/util/bytes.ts'
import type { PostgresSinkOptions } from './options.ts'
import type { Row, RowEncoder } from './row-encoder.ts'
import type { Table } from './table.ts'

type Change = TableChange<unknown, unknown>

/** Decides which row a record writes or deletes. */
export class RecordEncoder<T> {
  private readonly key: readonly string[]
  /** Whether `{ key, value }` is a row as it stands. */
  private readonly isKeyValueTable: boolean
  /** The column for a change's value that has no fields, such as a sum. */
  private readonly valueColumn: string | undefined

  constructor(
    private readonly options: PostgresSinkOptions<T>,
    table: Table,
    private readonly rows: RowEncoder,
  ) {
    this.key = options.key ?? []
    this.isKeyValueTable = table.columns.has('value') && this.key.length === 1 && this.key[0] === 'key'
    const others = [...table.columns.values()].filter(({ name }) => !this.key.includes(name))
    const candidates = others.length === 1 ? others : others.filter(({ hasDefault }) => !hasDefault)
    this.valueColumn = table.columns.has('value') ? 'value' : candidates.length === 1 ? candidates[0]!.name : undefined
  }

  /** Returns the row's label. */
  encode(record: T, out: ByteWriter): string {
    const { row, isDeleted } = this.options
    const change = this.key.length > 0 && isChange(record) ? record : undefined
    if (change?.value === null && !isDeleted) return this.rows.encodeDeletion(this.getDeletedKey(record, change), out)
    const mapped = unwrapRawJson(
      row ? row(record) : change && !this.isKeyValueTable ? this.getChangedRow(change) : record,
    )
    return isDeleted?.(record)
      ? this.rows.encodeDeletion(mapped as Row, out)
      : this.rows.encodeWrite(mapped as Row, out)
  }

  private getChangedRow({ key, value: changed }: Change): Row {
    const value = unwrapRawJson(changed)
    const fields = isStruct(value) ? value : this.toValueField(value)
    if (this.key.every((name) => fields[name] !== undefined)) return fields
    return { ...fields, ...this.toKeyFields(key) }
  }

  /** A `row` function may derive the key columns from the key, but need not expect a `null` value. */
  private getDeletedKey(record: T, { key }: Change): Row {
    try {
      const mapped = this.options.row?.(record) as Row | undefined
      if (this.key.every((name) => (mapped?.[name] ?? null) !== null)) return mapped!
    } catch {
      // It has read a field of the value.
    }
    return this.toKeyFields(key)
  }

  private toKeyFields(key: unknown): Row {
    const names = this.key
    if (isStruct(key) && names.every((name) => key[name] !== undefined)) return key
    const values = isStruct(key) ? Object.values(key) : Array.isArray(key) ? key : [key]
    if (values.length === names.length && (names.length === 1 || Array.isArray(key)))
      return Object.fromEntries(names.map((name, index) => [name, values[index]]))
    throw createUnwritableError(
      `The key ${inspect(key)} does not give the columns ${names.join(', ')}. Give postgresSink a row function that ` +
        'returns them, also when the value is null',
    )
  }

  private toValueField(value: unknown): Row {
    if (this.valueColumn !== undefined) return { [this.valueColumn]: value }
    throw createUnwritableError(
      `The value ${inspect(value)} has no fields. Give postgresSink a row function that names its column`,
    )
  }
}

function isChange(record: unknown): record is Change {
  return isStruct(record) && 'key' in record && 'value' in record && Object.keys(record).length === 2
}

function isStruct(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !isDate(value) && !isUint8Array(value)
}
