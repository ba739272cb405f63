import { isDate, isUint8Array } from 'node:util/types'
import { isRecord } from '../validation.ts'
import { readTypeName } from '../type-field.ts'
import { DECIMAL_TEXT } from './decimal.ts'
import { encodeDefault } from './defaults.ts'
import { getDecimalScale, findByName, hasField, listRecords, type AvroKind, type AvroType } from './types.ts'

/** Holds the full name of a record that is one of several record branches. */
export const TYPE_KEY = '$type'

/** A value whose branch is given, because the value alone would be written as another branch. */
export class BranchValue {
  /** Makes `isRecord` false, so that record and map writers reject it. */
  readonly [Symbol.toStringTag] = 'BranchValue'

  constructor(
    readonly branchName: string,
    readonly value: unknown,
  ) {}
}

/** Unique within a union. */
export function getBranchName(type: AvroType): string {
  return 'name' in type ? type.name : type.kind
}

/** Decides which branches of a union a value may be written as. Readers use it to predict the writer's choice. */
export class BranchSelector {
  /** Whether a value that was read from one branch, with its `$type`, may fit another. */
  readonly isAmbiguous: boolean
  private readonly taggedRecords: AvroKind<'record'>[]
  private readonly tests: { type: AvroType; accepts: (value: unknown) => boolean }[]

  constructor(union: AvroKind<'union'>) {
    const { branches } = union
    const records = listRecords(union)
    this.taggedRecords = records.length > 1 ? records.filter((record) => !hasField(record, TYPE_KEY)) : []
    const categories = branches.filter((branch) => !this.isTagged(branch)).map(getValueCategory)
    if (this.taggedRecords.length > 0) categories.push('record')
    this.isAmbiguous = new Set(categories).size < categories.length
    // A float loses precision, so it is tried last.
    this.tests = branches
      .toSorted((a, b) => Number(a.kind === 'float') - Number(b.kind === 'float'))
      .map((type) => ({ type, accepts: compileShallowTest(type) }))
  }

  /** Whether values of `branch` carry `$type`. */
  isTagged(branch: AvroType): boolean {
    return branch.kind === 'record' && this.taggedRecords.includes(branch)
  }

  /** In order of preference. The contents of records, arrays and maps are not checked. */
  findCandidates(value: unknown): AvroType[] {
    const typeName = this.taggedRecords.length > 0 ? readTypeName(value, TYPE_KEY) : undefined
    const tagged = typeName === undefined ? undefined : findByName(this.taggedRecords, typeName)
    if (tagged) return [tagged]
    const candidates = this.tests.filter(({ accepts }) => accepts(value)).map(({ type }) => type)
    // A `$type` that names no branch excludes all tagged records.
    return typeName === undefined ? candidates : candidates.filter((type) => !this.isTagged(type))
  }

  /** Whether `value` is certain to be written as `branch`. */
  selects(branch: AvroType, value: unknown): boolean {
    const [first, ...others] = this.findCandidates(value)
    return first === branch && !(branch.kind === 'record' && others.some(({ kind }) => kind === 'record'))
  }
}

const selectors = new WeakMap<AvroType, BranchSelector>()

export function getBranchSelector(union: AvroKind<'union'>): BranchSelector {
  return selectors.getOrInsertComputed(union, () => new BranchSelector(union))
}

/** Branches of one category are read as the same JavaScript type. */
function getValueCategory(type: AvroType): string {
  if (type.kind === 'enum' || getDecimalScale(type) !== undefined) return 'string'
  if (type.kind === 'long' || type.kind === 'float' || type.kind === 'double') return 'int'
  if (type.kind === 'fixed') return 'bytes'
  return type.kind === 'map' ? 'record' : type.kind
}

function compileShallowTest(type: AvroType): (value: unknown) => boolean {
  if (getDecimalScale(type) !== undefined) return (value) => typeof value === 'string' && DECIMAL_TEXT.test(value)
  switch (type.kind) {
    case 'null':
      return (value) => value === null || value === undefined
    case 'int':
      return (value) => isInteger(value) && value >= -(2 ** 31) && value < 2 ** 31
    case 'long':
      return (value) => isInteger(value) || isDate(value)
    case 'float':
    case 'double':
      return (value) => typeof value === 'number'
    case 'enum':
      return (value) => type.symbols.includes(value as string)
    case 'bytes':
      return isUint8Array
    case 'fixed':
      return (value) => isUint8Array(value) && value.length === type.size
    case 'array':
      return Array.isArray
    case 'map':
      return isRecord
    case 'record':
      return compileRecordTest(type)
    default:
      return (value) => typeof value === type.kind
  }
}

function compileRecordTest({ fields }: AvroKind<'record'>): (value: unknown) => boolean {
  const names = new Set(fields.map(({ name }) => name))
  const required = fields.filter((field) => !encodeDefault(field) && !isNullable(field.type))
  return (value) =>
    isRecord(value) &&
    required.every(({ name }) => Object.hasOwn(value, name)) &&
    Object.keys(value).every((name) => names.has(name) || name.startsWith('$') || value[name] === undefined)
}

function isNullable(type: AvroType): boolean {
  return type.kind === 'union' && type.branches.some(({ kind }) => kind === 'null')
}

/** An integer branch would lose the sign of -0. */
function isInteger(value: unknown): value is number | bigint {
  return typeof value === 'bigint' || (Number.isSafeInteger(value) && !Object.is(value, -0))
}
