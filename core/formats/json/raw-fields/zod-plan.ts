// Like zod-structure.ts, this module reads zod's definitions, and any unknown definition disables the optimization.

import { isDeepStrictEqual } from 'node:util'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { loadZodOf, type ZodCore } from '../compile-schema.ts'
import { RawJson } from '../raw-json.ts'
import { toRawJson } from '../to-raw-json.ts'
import { keepsUnknownFields, rawFieldSchemas, type ZodSchema } from '../zod-structure.ts'
import type { RawFieldPlan } from './plan.ts'
import { getRawCheck } from './zod-checks.ts'

/** Bounds the search in schemas that refer to each other, whose number of paths grows exponentially. */
const MAX_VISITED_PATHS = 10_000
const WRAPPER_TYPES = new Set(['optional', 'nullable', 'default', 'readonly'])

export interface RawFields {
  readonly plan: RawFieldPlan
  /** A copy of the schema that also accepts a `RawJson` at each raw path of `plan`, and returns it. */
  readonly schema: StandardSchemaV1
}

/** Returns undefined unless `schema` is from the installed zod and has a raw field that can be checked as bytes. */
export function findRawFields(schema: StandardSchemaV1): RawFields | undefined {
  if (!('_zod' in schema)) return undefined
  const root = schema as unknown as ZodSchema
  try {
    const plan = new Planner().planPath([root], [])
    const zod = plan && loadZodOf(schema)
    return zod && { plan, schema: acceptRawFields(root, plan, zod) as unknown as StandardSchemaV1 }
  } catch {
    // A getter in a shape may refer to a schema that is not initialized yet.
    return undefined
  }
}

class Planner {
  private visitedCount = 0

  /** `schemas` apply to the same path, in the options of discriminated unions. The plan must suit all of them. */
  planPath(schemas: ZodSchema[], ancestors: ZodSchema[]): RawFieldPlan | undefined {
    if (++this.visitedCount > MAX_VISITED_PATHS) return undefined
    const expanded = schemas.flatMap(expandSchema)
    const leaves = expanded.filter((schema) => listDelegates(schema).length === 0)
    if (leaves.length === 0 || leaves.some((leaf) => ancestors.includes(leaf))) return undefined
    const definitions = leaves.map(({ _zod }) => _zod.def)
    if (leaves.every(isRawField)) {
      const [check, ...others] = definitions.map((def) => getRawCheck(def.in))
      if (!check || !others.every((other) => isDeepStrictEqual(other, check))) return undefined
      return { check, isNullable: expanded.some(({ _zod }) => _zod.def.type === 'nullable') }
    }
    if (definitions.every(({ type }) => type === 'object')) return this.planFields(leaves, ancestors)
    if (!definitions.every(({ type }) => type === 'array')) return undefined
    const elements = definitions.map((def) => def.element)
    const element = this.planPath(elements, [...ancestors, ...leaves])
    return element && { element }
  }

  private planFields(objects: ZodSchema[], ancestors: ZodSchema[]): RawFieldPlan | undefined {
    const definitions = objects.map(({ _zod }) => _zod.def)
    const fields = new Map<string, RawFieldPlan>()
    for (const name of new Set(definitions.flatMap(({ shape }) => Object.keys(shape)))) {
      const declaring = definitions.filter(({ shape }) => Object.hasOwn(shape, name))
      if (definitions.some((def) => keepsUnknownFields(def) && !declaring.includes(def))) continue
      const schemas = declaring.map(({ shape }) => shape[name]!)
      const plan = this.planPath(schemas, [...ancestors, ...objects])
      if (plan) fields.set(name, plan)
    }
    return fields.size > 0 ? { fields } : undefined
  }
}

function isRawField({ _zod: { def } }: ZodSchema): boolean {
  return def.type === 'pipe' && !def.transform && !def.checks?.length && def.out._zod.def.transform === toRawJson
}

/** Lists the schemas to which `schema` passes its input, if it uses that input in no other way. */
function listDelegates(schema: ZodSchema): readonly ZodSchema[] {
  const { def } = schema._zod
  if (WRAPPER_TYPES.has(def.type)) return [def.innerType]
  if (def.type === 'pipe') return isRawField(schema) ? [] : [def.in]
  return def.type === 'union' && def.discriminator !== undefined ? def.options : []
}

function expandSchema(schema: ZodSchema): ZodSchema[] {
  return [schema, ...listDelegates(schema).flatMap(expandSchema)]
}

function acceptRawFields(schema: ZodSchema, plan: RawFieldPlan | undefined, zod: ZodCore): ZodSchema {
  if (!plan) return schema
  if (isRawField(schema)) {
    const checked = new zod.$ZodCustom({ type: 'custom', check: 'custom', fn: (value) => value instanceof RawJson })
    const union = new zod.$ZodUnion({ type: 'union', options: [checked, schema] })
    rawFieldSchemas.add(union)
    return union
  }
  // Copying descriptors calls no getter, such as that of `defaultValue`.
  const descriptors = Object.getOwnPropertyDescriptors(schema._zod.def)
  const replaced = Object.getOwnPropertyDescriptors(replaceChildren(schema, plan, zod))
  return zod.clone(schema, Object.defineProperties({}, { ...descriptors, ...replaced }))
}

function replaceChildren({ _zod: { def } }: ZodSchema, plan: RawFieldPlan, zod: ZodCore): object {
  switch (def.type) {
    case 'object': {
      const shape = { ...def.shape }
      for (const [name, field] of plan.fields!)
        if (Object.hasOwn(shape, name)) shape[name] = acceptRawFields(shape[name]!, field, zod)
      return { shape }
    }
    case 'array':
      return { element: acceptRawFields(def.element, plan.element, zod) }
    case 'union':
      return { options: def.options.map((option) => acceptRawFields(option, plan, zod)) }
    case 'pipe':
      return { in: acceptRawFields(def.in, plan, zod) }
    default:
      return { innerType: acceptRawFields(def.innerType, plan, zod) }
  }
}
