import type { Key } from '../../core/spi/state.ts'
import { allocateObjectArray } from '../../core/util/arrays.ts'
import { evaluateGeneratedCode, toPropertyKey, toStringLiteral } from '../../core/util/generate.ts'
import { generateShapeCheck } from '../../core/util/shape-check.ts'
import { getObjectKind, type Fields } from '../../state/codec/storable.ts'
import { localBuffers } from './buffer-pool.ts'

/** A smaller batch would not repay the lookup of its codec. */
const MIN_RECORD_COUNT = 32
const MAX_FIELD_COUNT = 64
const MAX_NESTING_DEPTH = 3
/** Bounds the code that is generated for records with dynamic field names. */
const MAX_CODEC_COUNT = 256

type ColumnType = 'number' | 'string' | 'other'
/** The type of a nested plain object is its fields. */
type FieldLayout = readonly [name: string, type: ColumnType | readonly FieldLayout[]]

interface RecordLayout {
  readonly fields: readonly FieldLayout[]
  /** The field that equals the record's key, or -1. */
  readonly keyFieldIndex: number
}

/** Records that have the same fields in the same order. Each array is in record order, then field order. */
export interface Columns {
  /** A `RecordLayout`, as JSON. */
  readonly layout: string
  readonly recordCount: number
  /** The value of each number field, and the length of each string field, or -1 if it equals that of the previous record. */
  readonly numbers: Float64Array<ArrayBuffer>
  /** The strings that have a length, concatenated. */
  readonly text: string
  /** The values of the remaining fields, then the keys unless they equal a field. */
  readonly others: unknown[]
}

interface ColumnCodec {
  encode(values: readonly unknown[], keys: readonly Key[]): Columns | undefined
  decode(columns: Columns): { values: unknown[]; keys: Key[] }
}

const codecs = new Map<string, ColumnCodec>()

/** Returns undefined unless all `values` are plain objects with the field names and types of the first. */
export function toColumns(values: readonly unknown[], keys: readonly Key[]): Columns | undefined {
  const [first] = values
  if (values.length < MIN_RECORD_COUNT || !isPlainObject(first)) return undefined
  const last = values.at(-1) as Fields | undefined
  const keyFieldIndex = Object.entries(first).findIndex(
    ([name, value]) => keys.length > 0 && value === keys[0] && last?.[name] === keys.at(-1),
  )
  const describe = (record: Fields, depth: number): string | undefined => {
    const fields = describeFields(record, depth, { remainingCount: MAX_FIELD_COUNT })
    return fields && JSON.stringify({ fields, keyFieldIndex } satisfies RecordLayout)
  }
  const encode = (layout: string | undefined): Columns | undefined =>
    layout !== undefined && (codecs.has(layout) || codecs.size < MAX_CODEC_COUNT)
      ? getCodec(layout).encode(values, keys)
      : undefined
  // If nested objects differ among the records, as dictionaries do, the other fields can still be columns.
  const nested = Object.values(first).some(isPlainObject) ? describe(first, MAX_NESTING_DEPTH) : undefined
  const mayBeUniform = nested !== undefined && isPlainObject(last) && describe(last, MAX_NESTING_DEPTH) === nested
  return (mayBeUniform ? encode(nested) : undefined) ?? encode(describe(first, 0))
}

export function fromColumns(columns: Columns): { values: unknown[]; keys: Key[] } {
  return getCodec(columns.layout).decode(columns)
}

function isPlainObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && getObjectKind(value) === 'plain'
}

/** Describes the objects up to `depth` levels below `object` too. Returns undefined if the fields exceed `budget`. */
function describeFields(object: Fields, depth: number, budget: { remainingCount: number }): FieldLayout[] | undefined {
  const fields: FieldLayout[] = []
  for (const [name, value] of Object.entries(object)) {
    const type = depth > 0 && isPlainObject(value) ? describeFields(value, depth - 1, budget) : getColumnType(value)
    if (type === undefined || --budget.remainingCount < 0) return undefined
    fields.push([name, type])
  }
  return fields
}

function getColumnType(value: unknown): ColumnType {
  return typeof value === 'number' ? 'number' : typeof value === 'string' ? 'string' : 'other'
}

function getCodec(layout: string): ColumnCodec {
  return codecs.getOrInsertComputed(layout, compileCodec)
}

function compileCodec(layout: string): ColumnCodec {
  const { fields, keyFieldIndex } = JSON.parse(layout) as RecordLayout
  const generator = new CodecGenerator()
  const { write, read } = generator.generateObject(fields, 'record', keyFieldIndex)
  const declarations = generator.stringVariables.map((name) => `let ${name} = '';`).join(' ')
  return evaluateGeneratedCode(
    `return {
      encode(values, keys) {
        const numbers = localBuffers.allocate(values.length * ${generator.numberCount})
        const others = []
        let numberIndex = 0, text = ''
        ${declarations}
        for (let index = 0; index < values.length; index++) {
          const record = values[index]
          ${write}
        }
        return { layout, recordCount: values.length, numbers, text, others: ${keyFieldIndex < 0 ? 'others.concat(keys)' : 'others'} }
      },
      decode({ recordCount, numbers, text, others }) {
        const values = allocateObjectArray(recordCount)
        const keys = allocateObjectArray(${keyFieldIndex < 0 ? 0 : 'recordCount'})
        let numberIndex = 0, textIndex = 0, otherIndex = 0, length = 0
        ${declarations}
        for (let index = 0; index < recordCount; index++) values[index] = ${read}
        return { values, keys: ${keyFieldIndex < 0 ? 'others.slice(otherIndex)' : 'keys'} }
      },
    }`,
    { layout, allocateObjectArray, localBuffers },
  )
}

/** The statements that append a value to the columns, and the expression that reads it back. */
interface GeneratedCode {
  readonly write: string
  readonly read: string
}

class CodecGenerator {
  /** The elements of `Columns.numbers` for each record. */
  numberCount = 0
  /** Each holds the string of one field in the previous record. */
  readonly stringVariables: string[] = []

  generateObject(fields: readonly FieldLayout[], variable: string, keyFieldIndex = -1): GeneratedCode {
    const names = fields.map(([name]) => name)
    const parts = fields.map(([name, type], index): GeneratedCode => {
      const field = `${variable}_${index}`
      const isKey = index === keyFieldIndex
      const { write, read } = this.generateField(type, field, isKey)
      const checkKey = isKey ? `if (!Object.is(${field}, keys[index])) return;` : ''
      return {
        write: `const ${field} = ${variable}[${toStringLiteral(name)}]; ${checkKey} ${write}`,
        read: `${toPropertyKey(name)}: ${isKey ? 'keys[index] = ' : ''}${read}`,
      }
    })
    return {
      write: [generateShapeCheck(variable, names, 'return'), ...parts.map(({ write }) => write)].join('\n'),
      read: `{ ${parts.map(({ read }) => read).join()} }`,
    }
  }

  private generateField(type: FieldLayout[1], variable: string, isKey: boolean): GeneratedCode {
    if (typeof type !== 'string') return this.generateObject(type, variable)
    if (type === 'other') return { write: `others.push(${variable});`, read: 'others[otherIndex++]' }
    this.numberCount++
    const check = `if (typeof ${variable} !== '${type}') return;`
    if (type === 'number')
      return { write: `${check} numbers[numberIndex++] = ${variable};`, read: 'numbers[numberIndex++]' }
    const write = `numbers[numberIndex++] = ${variable}.length; text += ${variable};`
    // Keys seldom repeat, so their comparison would be wasted.
    if (isKey)
      return {
        write: `${check} ${write}`,
        read: 'text.substring(textIndex, (textIndex += numbers[numberIndex++] | 0))',
      }
    const previous = `previous_${variable}`
    this.stringVariables.push(previous)
    return {
      write: `${check} if (${variable} === ${previous}) numbers[numberIndex++] = -1; else { ${write} ${previous} = ${variable} }`,
      read: `(length = numbers[numberIndex++] | 0) < 0 ? ${previous} : (${previous} = text.substring(textIndex, (textIndex += length)))`,
    }
  }
}
