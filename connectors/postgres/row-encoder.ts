import { inspect } from 'node:util'
import { unwrapRawJson } from '../../core/formats/json/raw-json.ts'
import { createUnwritableError, describeType } from '../../core/formats/unwritable.ts'
import type { ByteWriter } from '../../core/util/bytes.ts'
import { hasCode } from '../../core/util/errors.ts'
import { evaluateGeneratedCode, toStringLiteral } from '../../core/util/generate.ts'
import { endRow, writeField, writeIntegerField } from './copy-text.ts'
import { describeMissingColumn, type Column, type Table } from './table.ts'
import { createValueFormatter, type ValueFormatter } from './values.ts'

const MAX_CACHED_LAYOUTS = 1000
const NUMERIC_TYPES = ['int2', 'int4', 'int8', 'numeric', 'float4', 'float8']

export type Row = Readonly<Record<string, unknown>>

/** What a staged row does, and the columns of its fields. Its JSON is the row's label. */
export interface RowShape {
  readonly operation: 'write' | 'delete'
  readonly columns: readonly string[]
}

interface FieldWriter {
  readonly column: Column
  readonly format: ValueFormatter
  /** False for a column that the row lacks, and that is written as `NULL`. */
  readonly isPresent: boolean
  readonly isKey: boolean
  readonly isNumeric: boolean
}

/** How to write the rows that have a given list of defined fields. */
interface Layout {
  readonly fieldNames: readonly string[]
  readonly writeFields: (row: Row, out: ByteWriter) => void
  readonly label: string
}

/** Encodes rows as lines of COPY text. */
export class RowEncoder {
  private readonly layouts = new Map<string, Layout>()
  private lastLayout: Layout | undefined
  private readonly deletionLayout: Layout

  constructor(
    private readonly table: Table,
    private readonly key: readonly string[],
    /** The columns that the sink has ever written, to which this adds. */
    private readonly writtenColumns: Set<string>,
  ) {
    this.deletionLayout = this.createLayout('delete', key, key)
  }

  /** Returns the row's label. */
  encodeWrite(row: Row, out: ByteWriter): string {
    if (typeof row !== 'object' || row === null || Symbol.iterator in row) {
      const type = describeType(row)
      throw createUnwritableError(
        `A row must be an object of column values, not ${type}. Give postgresSink a row function`,
      )
    }
    return writeRow(this.getLayout(row), row, out)
  }

  /** Reads only the key columns of `row`. Returns the deletion's label. */
  encodeDeletion(row: Row, out: ByteWriter): string {
    return writeRow(this.deletionLayout, row, out)
  }

  private getLayout(row: Row): Layout {
    if (this.lastLayout && hasFields(row, this.lastLayout.fieldNames)) return this.lastLayout
    const fieldNames = Object.keys(row).filter((name) => row[name] !== undefined)
    return (this.lastLayout = this.layouts.get(JSON.stringify(fieldNames)) ?? this.addLayout(fieldNames))
  }

  private addLayout(fieldNames: string[]): Layout {
    const { table, writtenColumns, layouts } = this
    for (const name of fieldNames) {
      const column = table.columns.get(name)
      if (column && !column.isGenerated) continue
      const problem = column ? `The column ${inspect(name)} is generated` : describeMissingColumn(table, name)
      throw createUnwritableError(`${problem}. Give postgresSink a row function that selects the columns`)
    }
    if (fieldNames.length === 0) throw createUnwritableError('The row has no field')
    if (layouts.size === MAX_CACHED_LAYOUTS || fieldNames.some((name) => !writtenColumns.has(name))) layouts.clear()
    for (const name of fieldNames) writtenColumns.add(name)
    // Writing NULL for an optional field gives rows the same shape, so that one statement takes them all.
    const columnNames = [...table.columns.values()]
      .filter(
        ({ name, hasDefault }) =>
          fieldNames.includes(name) || this.key.includes(name) || (writtenColumns.has(name) && !hasDefault),
      )
      .map(({ name }) => name)
    const layout = this.createLayout('write', fieldNames, columnNames)
    layouts.set(JSON.stringify(fieldNames), layout)
    return layout
  }

  private createLayout(
    operation: RowShape['operation'],
    fieldNames: readonly string[],
    columns: readonly string[],
  ): Layout {
    const fields = columns.map((name) => {
      const column = this.table.columns.get(name)!
      const format = createValueFormatter(column)
      return {
        column,
        format,
        isPresent: fieldNames.includes(name),
        isKey: this.key.includes(name),
        isNumeric: NUMERIC_TYPES.includes(column.scalarType),
      }
    })
    const label = JSON.stringify({ operation, columns } satisfies RowShape)
    return { fieldNames, writeFields: compileFieldWrites(fields), label }
  }
}

/** Whether the defined fields of `row` are `names`, in that order. */
function hasFields(row: Row, names: readonly string[]): boolean {
  let count = 0
  for (const name in row) if (row[name] !== undefined && name !== names[count++]) return false
  return count === names.length
}

function writeRow({ writeFields, label }: Layout, row: Row, out: ByteWriter): string {
  writeFields(row, out)
  endRow(out)
  return label
}

/** Generated, since static property access is several times faster than access by a variable name. */
function compileFieldWrites(fields: readonly FieldWriter[]): Layout['writeFields'] {
  const calls = fields.map(({ column, isPresent }, index) => {
    const value = isPresent ? `row[${toStringLiteral(column.name)}] ?? null` : 'null'
    return `writeValue(fields[${index}], ${value}, out)`
  })
  return evaluateGeneratedCode(`return (row, out) => { ${calls.join(';')} }`, { fields, writeValue })
}

function writeValue({ column, format, isKey, isNumeric }: FieldWriter, field: unknown, out: ByteWriter): void {
  const value = unwrapRawJson(field)
  if (isNumeric && Number.isSafeInteger(value)) return writeIntegerField(out, value as number)
  try {
    if (value === null && isKey) throw createUnwritableError('it is part of the key, and the row has no value for it')
    writeField(out, value === null ? null : format(value))
  } catch (error) {
    if (!hasCode(error, 'OUTPUT_REFUSED')) throw error
    throw createUnwritableError(`Cannot write the column ${inspect(column.name)} (${column.sqlType}): ${error.message}`)
  }
}
