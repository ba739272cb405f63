import type { StandardSchemaV1 } from '@standard-schema/spec'
import { MAX_DEPTH } from '../shape.ts'
import { getZodStructure, SCALAR_TYPES, type ZodSchema } from '../zod-structure.ts'
import type { RawCheck, RawCheckField } from './plan.ts'

/** Returns undefined if the bytes of a value do not show whether `schema` accepts it and returns it unchanged. */
export function getRawCheck(schema: ZodSchema, depth = 0): RawCheck | undefined {
  const { def } = schema._zod
  if (SCALAR_TYPES.has(def.type)) return getScalarCheck(schema)
  if (depth > 2 * MAX_DEPTH || def.checks?.length) return undefined
  const getChildCheck = (child: ZodSchema): RawCheck | undefined => getRawCheck(child, depth + 1)
  switch (def.type) {
    case 'any':
    case 'unknown':
      return { kind: 'any' }
    case 'optional':
    case 'readonly':
      return getChildCheck(def.innerType)
    case 'nullable': {
      const inner = getChildCheck(def.innerType)
      return inner && { kind: 'union', options: [{ kind: 'null' }, inner] }
    }
    case 'array': {
      const element = getChildCheck(def.element)
      return element && { kind: 'array', element }
    }
    case 'record': {
      const element = getChildCheck(def.keyType)?.kind === 'string' ? getChildCheck(def.valueType) : undefined
      return element && { kind: 'dictionary', element }
    }
    case 'object':
      return getObjectCheck(def.shape, depth + 1)
    case 'union':
      return getUnionCheck(schema, depth + 1)
    default:
      return undefined
  }
}

function getScalarCheck(schema: ZodSchema): RawCheck | undefined {
  const kind = getZodStructure(schema)?.acceptedTypes.concat('scalar')[0]
  if (kind === undefined) return undefined
  if (kind === 'string' || kind === 'number' || kind === 'boolean' || kind === 'null') return { kind }
  const standard = (schema as unknown as StandardSchemaV1)['~standard']
  return { kind: 'scalar', accepts: (value) => !(standard.validate(value) as StandardSchemaV1.Result<unknown>).issues }
}

function getObjectCheck(shape: Record<string, ZodSchema>, depth: number): RawCheck | undefined {
  if (Object.getOwnPropertySymbols(shape).length > 0) return undefined
  const fields: RawCheckField[] = []
  for (const [name, schema] of Object.entries(shape)) {
    const check = name in Object.prototype ? undefined : getRawCheck(schema, depth)
    if (!check) return undefined
    fields.push({ name, check, isOptional: schema._zod.def.type === 'optional' })
  }
  return { kind: 'object', fields }
}

/** Without a discriminator, an earlier option could accept an object and strip fields that a later one keeps. */
function getUnionCheck({ _zod: { def } }: ZodSchema, depth: number): RawCheck | undefined {
  const isScalarUnion = def.inclusive !== false && def.options.every(({ _zod }) => SCALAR_TYPES.has(_zod.def.type))
  if (!isScalarUnion && def.discriminator === undefined) return undefined
  const options: RawCheck[] = []
  for (const option of def.options) {
    const check = getRawCheck(option, depth)
    if (!check) return undefined
    options.push(check)
  }
  return { kind: 'union', options }
}
