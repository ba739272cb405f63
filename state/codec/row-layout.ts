import { evaluateGeneratedCode, toPropertyKey, toStringLiteral } from '../../core/util/generate.ts'
import { generateShapeCheck } from '../../core/util/shape-check.ts'
import { copyDetachedField, copyField } from './copy.ts'
import type { ValueEncoder } from './encode.ts'
import { getEmptyShape, getShape } from './shapes.ts'
import type { Fields } from './storable.ts'
import { detachString, MIN_SLICE_LENGTH } from './strings.ts'

/** An `int` fits in 32 bits. A column of type `any` holds a private copy of any storable value. */
export type ColumnType = 'int' | 'double' | 'string' | 'any'

/** The structure of values that can be stored as rows. */
export interface RowType {
  /** The fields of a plain object, in order. Undefined for a string or a number, which has a single column. */
  readonly names: readonly string[] | undefined
  readonly columnTypes: readonly ColumnType[]
}

/** Consecutive rows. Their numeric columns are unboxed in `numbers`, and the others are in `slots`. `numbers` may be longer than they need. */
export interface Rows {
  slots: unknown[]
  numbers: number[]
}

/** How many rows `StringReuse` may search for each row that it is given. */
const MAX_SEARCH_FACTOR = 4

/**
 * Stores values of one type as rows of two arrays. A row has no heap object of its own, so it costs the garbage collector
 * nothing, and a whole list is copied in or out by one compiled loop.
 */
export class RowLayout {
  /** The elements that a row takes in each array. The last access timestamp, if any, is its first number. */
  readonly slotCount: number
  readonly numberCount: number
  /** Returns copies of the first `count` rows. */
  readonly readAll: (rows: Rows, count: number) => unknown[]
  /** Returns the value of a row. Nested objects are those of `rows`. */
  readonly read: (rows: Rows, index: number) => unknown
  /** Stores a copy of `value` as the row `index`, or returns false if it does not fit. May throw `UNSTORABLE`. */
  readonly write: (rows: Rows, index: number, value: unknown, lastAccessTimestamp: number) => boolean
  /** As `write`, for all rows. `replacedSlots` are those of earlier rows, whose strings need no new copy. */
  readonly writeAll: (
    rows: Rows,
    values: readonly unknown[],
    lastAccessTimestamp: number,
    replacedSlots: readonly unknown[],
  ) => boolean
  /** Encodes the rows from `start` up to `end` as the items of a list: each its last access timestamp, if any, and value. */
  readonly encode: (rows: Rows, start: number, end: number, encoder: ValueEncoder) => void

  constructor(
    readonly type: RowType,
    hasTtl: boolean,
  ) {
    const { names, columnTypes } = type
    const slotCount = columnTypes.filter((columnType) => !isNumeric(columnType)).length
    const numberCount = columnTypes.length - slotCount + Number(hasTtl)
    let [slotOffset, numberOffset] = [0, Number(hasTtl)]
    const columns = columnTypes.map((columnType, index): Column => {
      const position = isNumeric(columnType)
        ? `index * ${numberCount} + ${numberOffset++}`
        : `index * ${slotCount} + ${slotOffset++}`
      return { type: columnType, position, variable: `field${index}`, name: names?.[index] }
    })
    const generateValue = (isCopy: boolean): string =>
      names
        ? `({ ${columns.map((column) => `${toPropertyKey(column.name!)}: ${generateRead(column, isCopy)}`).join()} })`
        : generateRead(columns[0]!, isCopy)
    const generateRowWrite = (detach: string): string => `
      ${names ? generateShapeCheck('value', names, 'return false') : ''}
      ${columns.map(generateFieldCheck).join('\n')}
      ${hasTtl ? `numbers[index * ${numberCount}] = lastAccessTimestamp;` : ''}
      ${columns.map((column) => generateStore(column, slotCount, detach)).join('\n')}`
    const shape = names?.reduce((parent, name) => parent.with(name)!, getEmptyShape())
    const compile = <T>(code: string): T =>
      evaluateGeneratedCode(`return ${code}`, { copyField, copyDetachedField, detachString, StringReuse, shape })

    this.slotCount = slotCount
    this.numberCount = numberCount
    this.read = compile(`function readRow({ slots, numbers }, index) { return ${generateValue(false)} }`)
    this.readAll = compile(`function readRows({ slots, numbers }, count) {
      const values = new Array(count)
      for (let index = 0, field; index < count; index++) values[index] = ${generateValue(true)}
      return values
    }`)
    this.write = compile(`function writeRow({ slots, numbers }, index, value, lastAccessTimestamp) {
      ${generateRowWrite('detachString')}
      return true
    }`)
    this.writeAll = compile(`function writeRows({ slots, numbers }, values, lastAccessTimestamp, replacedSlots) {
      let reuse
      for (let index = 0; index < values.length; index++) {
        const value = values[index]
        ${generateRowWrite(`(reuse ??= new StringReuse(replacedSlots, ${slotCount})).detach`)}
      }
      return true
    }`)
    this.encode =
      names || slotCount > 0
        ? compile(`function encodeRows({ slots, numbers }, start, end, encoder) {
            for (let index = start; index < end; index++) {
              ${hasTtl ? generateNumberEncoding(`index * ${numberCount}`) : ''}
              ${names ? 'encoder.writeShape(shape);' : ''}
              ${columns.map(generateEncoding).join('\n')}
            }
          }`)
        : ({ numbers }, start, end, encoder) => encoder.writeNumbers(numbers, start * numberCount, end * numberCount)
  }
}

interface Column {
  readonly type: ColumnType
  /** The source of its index in `slots` or `numbers`, for the row `index`. */
  readonly position: string
  readonly variable: string
  readonly name: string | undefined
}

function generateRead({ type, position }: Column, isCopy: boolean): string {
  // Without the `| 0`, V8 would box the field in every object of this shape.
  if (isNumeric(type)) return type === 'int' ? `numbers[${position}] | 0` : `numbers[${position}]`
  if (type === 'string' || !isCopy) return `slots[${position}]`
  return `typeof (field = slots[${position}]) === 'object' ? copyField(field) : field`
}

function generateEncoding({ type, position }: Column): string {
  return isNumeric(type) ? generateNumberEncoding(position) : `encoder.writeNested(slots[${position}], 1);`
}

/** An array and an index, unlike a double, can be passed to a function without an allocation. */
function generateNumberEncoding(position: string): string {
  return `encoder.writeNumbers(numbers, ${position}, ${position} + 1);`
}

/** Everything that can fail precedes the first store, so that no partial row is written. */
function generateFieldCheck({ type, variable, name }: Column): string {
  const source = name === undefined ? 'value' : `value[${toStringLiteral(name)}]`
  const declaration = `const ${variable} = ${type === 'any' ? `copyDetachedField(${source})` : source};`
  if (type === 'any') return declaration
  const isNoInteger = ` || (${variable} | 0) !== ${variable} || Object.is(${variable}, -0)`
  const isOtherType = `typeof ${variable} !== '${type === 'string' ? type : 'number'}'`
  return `${declaration} if (${isOtherType}${type === 'int' ? isNoInteger : ''}) return false;`
}

/** A string that equals the one in the row before is stored once, which saves memory and cache misses. */
function generateStore({ type, position, variable }: Column, slotCount: number, detach: string): string {
  if (type !== 'string') return `${type === 'any' ? 'slots' : 'numbers'}[${position}] = ${variable};`
  return `{
    const previous = index > 0 ? slots[${position} - ${slotCount}] : ''
    slots[${position}] = previous === ${variable} ? previous
      : ${variable}.length < ${MIN_SLICE_LENGTH} ? ${variable} : ${detach}(${variable}, ${position})
  }`
}

/** Finds the strings of a new list in the one that it replaces, where they mostly are, shifted by some rows. */
class StringReuse {
  private shift = 0
  private remainingComparisons: number

  constructor(
    private readonly replacedSlots: readonly unknown[],
    private readonly slotCount: number,
  ) {
    this.remainingComparisons = (MAX_SEARCH_FACTOR * replacedSlots.length) / slotCount
  }

  /** As `detachString`. `slotIndex` is the index of `text` in the new list. */
  detach(text: string, slotIndex: number): string {
    const { replacedSlots, slotCount } = this
    const { length } = replacedSlots
    for (let distance = 0; distance < length; distance += slotCount) {
      const candidateIndex = (slotIndex + this.shift + distance) % length
      if (replacedSlots[candidateIndex] === text) {
        this.shift = (this.shift + distance) % length
        return replacedSlots[candidateIndex] as string
      }
      if (--this.remainingComparisons < 0) break
    }
    return detachString(text)
  }
}

/** Returns the narrowest type that `values` fit, and `base` too if it has the same fields. Undefined if there is none. */
export function inferRowType(values: readonly unknown[], base: RowType | undefined): RowType | undefined {
  let common: RowType | undefined
  for (const value of values) {
    const type = getRowType(value)
    common = type && mergeRowTypes(common ?? type, type)
    if (common === undefined) return undefined
  }
  return (common && base && mergeRowTypes(common, base)) ?? common
}

function getRowType(value: unknown): RowType | undefined {
  if (typeof value === 'number' || typeof value === 'string')
    return { names: undefined, columnTypes: [getColumnType(value)] }
  const fields = value as Fields | null | undefined
  const names = fields?.constructor === Object ? getShape(fields)?.names : undefined
  return names && { names, columnTypes: names.map((name) => getColumnType(fields![name])) }
}

function getColumnType(field: unknown): ColumnType {
  if (typeof field === 'number') return Object.is(field | 0, field) ? 'int' : 'double'
  return typeof field === 'string' ? 'string' : 'any'
}

function mergeRowTypes(first: RowType, second: RowType): RowType | undefined {
  const { names } = first
  if (names?.length !== second.names?.length || names?.some((name, index) => name !== second.names![index]))
    return undefined
  const columnTypes = first.columnTypes.map((type, index) => {
    const other = second.columnTypes[index]!
    return type === other ? type : isNumeric(type) && isNumeric(other) ? 'double' : 'any'
  })
  return names === undefined && columnTypes[0] === 'any' ? undefined : { names, columnTypes }
}

function isNumeric(type: ColumnType): boolean {
  return type === 'int' || type === 'double'
}
