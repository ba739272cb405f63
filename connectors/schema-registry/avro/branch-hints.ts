import { formatFieldPath } from '../../../core/formats/field-path.ts'
import { isRecord, getOwnField } from '../validation.ts'
import { type AvroKind, type AvroType } from './types.ts'
import { BranchValue, getBranchSelector } from './unions.ts'

// A union is decoded to a plain value, from which the encoder selects the branch. Where it would select a different
// branch, as for a small long in ["int", "long"], the enclosing record gets `$branches`, which maps field paths to
// branch names. That property is plain data, so it is preserved by keyBy and in state.

export const BRANCHES_KEY = '$branches'
/** Holds a top-level value that needs `$branches` and is not a record. */
export const VALUE_KEY = '$value'

type Fields = Record<string, unknown>
type Transform = (value: unknown, path: PropertyKey[]) => unknown

export interface AmbiguousField {
  name: string
  /** The maximum number of arrays and maps that enclose an ambiguous union in this field. */
  depth: number
}

/** The fields whose values may need an entry in the record's `$branches`. */
export function listAmbiguousFields(record: AvroKind<'record'>): AmbiguousField[] {
  return record.fields
    .map(({ name, type }) => ({ name, depth: findAmbiguousDepth(type) }))
    .filter(({ depth }) => depth >= 0)
}

/** Negative if `type` has no ambiguous union. Records are not searched, since each has its own `$branches`. */
export function findAmbiguousDepth(type: AvroType): number {
  if (type.kind !== 'union') return 'element' in type ? findAmbiguousDepth(type.element) + 1 : -Infinity
  return Math.max(getBranchSelector(type).isAmbiguous ? 0 : -Infinity, ...type.branches.map(findAmbiguousDepth))
}

/** Replaces each `BranchValue` in the fields of a record that was just read, and lists them in its `$branches`. */
export function extractBranches(record: Fields, fields: AmbiguousField[]): Fields {
  const branches: [path: string, branchName: string][] = []
  for (const { name, depth } of fields) {
    const unwrap: Transform = (value, path) => {
      if (!(value instanceof BranchValue)) return mapChildren(value, path, depth, unwrap)
      branches.push([formatFieldPath(path), value.branchName])
      return mapChildren(value.value, path, depth, unwrap)
    }
    record[name] = unwrap(record[name], [name])
  }
  if (branches.length > 0 && !(BRANCHES_KEY in record)) record[BRANCHES_KEY] = Object.fromEntries(branches)
  return record
}

/** The inverse of `extractBranches`. It does not modify `record`. */
export function applyBranches(record: Fields, fields: AmbiguousField[]): Fields {
  const branches = getOwnField(record, BRANCHES_KEY)
  if (!isRecord(branches)) return record
  const wrappedFields = fields.map(({ name, depth }) => {
    const wrap: Transform = (value, path) => {
      const branchName = getOwnField(branches, formatFieldPath(path))
      const wrapped = mapChildren(value, path, depth, wrap)
      return typeof branchName === 'string' && value !== undefined ? new BranchValue(branchName, wrapped) : wrapped
    }
    return [name, wrap(getOwnField(record, name), [name])]
  })
  return { ...record, ...Object.fromEntries(wrappedFields) }
}

function mapChildren(value: unknown, path: PropertyKey[], maxDepth: number, transform: Transform): unknown {
  if (path.length > maxDepth) return value
  if (Array.isArray(value)) return value.map((child, index) => transform(child, [...path, index]))
  if (!isRecord(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, transform(child, [...path, key])]))
}
