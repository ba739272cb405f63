// This module reads zod's private definitions (`_zod.def`), because no public API tells whether a schema changes
// values. With that knowledge a decoded record skips zod's copy, often its checks, and the copy at `keyBy`.
// Measured in an in-process loop, this saves about 60 ns per record: 8% of the CPU time of the `alerts-json` benchmark.
// `compileSchema` calls it only for the installed zod version, and any unknown definition disables the optimization.

import { MAX_DEPTH, hasSameFieldOrder, type Shape } from './shape.ts'

/** The structure of a zod schema that only validates values and strips unknown fields. */
export interface ZodStructure {
  /** The types among `string`, `number`, `boolean`, `null`, `array` and `object` that are accepted unconditionally. */
  readonly acceptedTypes: readonly string[]
  readonly fields?: ReadonlyMap<string, ZodStructure>
  readonly element?: ZodStructure
  /** Whether this is a raw field, which the reader checks. */
  readonly isRaw?: boolean
}

interface Check {
  readonly check?: string
  readonly format?: string
}

interface Definition extends Check {
  readonly type: string
  readonly coerce?: boolean
  readonly checks?: readonly { _zod: { def: Check } }[]
  readonly shape: Record<string, ZodSchema>
  readonly catchall?: ZodSchema
  readonly element: ZodSchema
  readonly innerType: ZodSchema
  readonly options: readonly ZodSchema[]
  readonly discriminator?: string
  readonly inclusive?: boolean
  readonly keyType: ZodSchema
  readonly valueType: ZodSchema
  readonly in: ZodSchema
  readonly out: ZodSchema
  readonly transform?: unknown
}

export interface ZodSchema {
  readonly _zod: { readonly def: Definition }
}

/** The schemas that return a `RawJson` unchanged, and transform any other input to one. */
export const rawFieldSchemas = new WeakSet<ZodSchema>()

export const SCALAR_TYPES = new Set(['string', 'number', 'boolean', 'null', 'literal', 'enum'])
const BOUND_CHECKS = new Set(['greater_than', 'less_than', 'multiple_of', 'min_length', 'max_length', 'length_equals'])
/** Formats that do not modify the value. For example, `url` is excluded because it trims. */
const READ_ONLY_FORMATS = new Set(
  'safeint int32 uint32 regex email uuid guid datetime date time ipv4 ipv6 starts_with ends_with includes'.split(' '),
)

/** Returns undefined unless every part of the schema is known to leave values unmodified and to call no user code. */
export function getZodStructure(schema: ZodSchema, depth = 0): ZodStructure | undefined {
  if (rawFieldSchemas.has(schema)) return { acceptedTypes: [], isRaw: true }
  const { def } = schema._zod
  const checks = [def, ...(def.checks ?? []).map((check) => check._zod.def)].filter(({ check }) => check !== undefined)
  if (depth > MAX_DEPTH || def.coerce || !checks.every(isReadOnlyCheck)) return undefined
  const structure = getTypeStructure(def, depth)
  return structure && checks.length > 0 ? { ...structure, acceptedTypes: [], isRaw: false } : structure
}

/** Whether the schema returns an equal value, including field order, for every value of `shape` that it accepts. */
export function preservesValues(structure: ZodStructure, shape: Shape): boolean {
  return matchesRecursively(structure, shape, () => true)
}

/** Like `preservesValues`, and the schema also accepts every value of `shape` whose numbers are finite. */
export function acceptsAllValues(structure: ZodStructure, shape: Shape): boolean {
  return matchesRecursively(structure, shape, ({ acceptedTypes }, { scalars, fields, element }) =>
    [...scalars, fields && 'object', element && 'array'].every(
      (type) => type === undefined || acceptedTypes.includes(type),
    ),
  )
}

function matchesRecursively(
  structure: ZodStructure,
  shape: Shape,
  predicate: (structure: ZodStructure, shape: Shape) => boolean,
): boolean {
  const { isOpaque, isRegular, fields, element } = shape
  if (structure.isRaw) return shape.rawFields?.check !== undefined
  if (isOpaque || !predicate(structure, shape)) return false
  if (element && !(structure.element && matchesRecursively(structure.element, element, predicate))) return false
  if (!fields) return true
  if (!structure.fields || !isRegular || !hasSameFieldOrder([...structure.fields.keys()], fields)) return false
  return [...structure.fields].every(([name, field]) => matchesRecursively(field, fields.get(name)!, predicate))
}

function getTypeStructure(def: Definition, depth: number): ZodStructure | undefined {
  switch (def.type) {
    case 'optional':
      return getZodStructure(def.innerType, depth)
    case 'nullable': {
      const inner = getZodStructure(def.innerType, depth)
      return inner && { ...inner, acceptedTypes: [...inner.acceptedTypes, 'null'] }
    }
    case 'array': {
      const element = getZodStructure(def.element, depth + 1)
      return element && { acceptedTypes: ['array'], element }
    }
    case 'object':
      return getObjectStructure(def, depth + 1)
    case 'union':
      return def.options.every((option) => getZodStructure(option, depth + 1)) ? { acceptedTypes: [] } : undefined
    default:
      return SCALAR_TYPES.has(def.type) ? { acceptedTypes: [def.type] } : undefined
  }
}

export function keepsUnknownFields({ catchall }: Definition): boolean {
  return catchall !== undefined && catchall._zod.def.type !== 'never'
}

function getObjectStructure(def: Definition, depth: number): ZodStructure | undefined {
  const { shape } = def
  if (keepsUnknownFields(def)) return undefined
  if (Object.getOwnPropertySymbols(shape).length > 0) return undefined
  const fields = new Map<string, ZodStructure>()
  for (const [name, schema] of Object.entries(shape)) {
    const field = getZodStructure(schema, depth)
    if (!field) return undefined
    fields.set(name, field)
  }
  return { acceptedTypes: ['object'], fields }
}

function isReadOnlyCheck({ check, format }: Check): boolean {
  return BOUND_CHECKS.has(check!) || READ_ONLY_FORMATS.has(format!)
}
