import type { SchemaObject } from 'ajv'
import { isRecord } from '../validation.ts'

/** The keywords whose value is a schema or an array of schemas. */
const SUBSCHEMA_KEYWORDS = new Set(
  `additionalItems additionalProperties allOf anyOf contains else if items not oneOf prefixItems propertyNames then
  unevaluatedItems unevaluatedProperties`.split(/\s+/),
)
/** The keywords whose value maps names to schemas. */
const SCHEMA_MAP_KEYWORDS = new Set(
  '$defs definitions dependencies dependentSchemas patternProperties properties'.split(' '),
)
/** The Kafka Connect types that are declared as numbers and may be written as strings: base64 decimals, and NaN. */
const CONNECT_STRING_NUMBERS = new Set<unknown>(['bytes', 'float32', 'float64'])

/** Returns 4, 6, 7, 2019 or 2020. The default is draft 7, as in Confluent's registry. */
export function getDraft(schema: unknown): number {
  const uri = isRecord(schema) ? String(schema.$schema) : ''
  return Number(/draft[-/](0[46]|2019|2020)/.exec(uri)?.[1] ?? 7)
}

/** Rewrites a schema of any draft into one that Ajv validates with the same meaning. */
export function normalizeSchema(schema: unknown): SchemaObject {
  return normalize(schema, getDraft(schema), true) as SchemaObject
}

function normalize(node: unknown, draft: number, isRoot = false): unknown {
  if (Array.isArray(node)) return node.map((each) => normalize(each, draft))
  if (!isRecord(node)) return node
  const schema = mapValues(node, (value, keyword) => {
    if (SUBSCHEMA_KEYWORDS.has(keyword)) return normalize(value, draft)
    return SCHEMA_MAP_KEYWORDS.has(keyword) && isRecord(value)
      ? mapValues(value, (each) => normalize(each, draft))
      : value
  })
  // The draft has selected the validator already, and `$async` would make it return a promise.
  delete schema.$schema
  delete schema.$async
  if (draft <= 7 && typeof schema.$ref === 'string') {
    // These drafts ignore the keywords beside `$ref`. Ajv's ignoreKeywordsWithRef still applies the following.
    delete schema.type
    if (!isRoot) delete schema.$id
    if (!isRoot) delete schema.id
  }
  if (schema.type === undefined) delete schema.nullable
  upgradeLegacyKeywords(schema, draft)
  relaxConnectTypes(schema)
  return schema
}

function upgradeLegacyKeywords(schema: Record<string, unknown>, draft: number): void {
  if (draft === 4 && typeof schema.id === 'string') schema.$id ??= schema.id
  delete schema.id
  if (typeof schema.required === 'boolean') delete schema.required
  // Draft 4 makes a bound exclusive with a flag beside it.
  if (typeof schema.exclusiveMinimum === 'boolean') {
    schema.exclusiveMinimum = schema.exclusiveMinimum ? schema.minimum : undefined
  }
  if (typeof schema.exclusiveMaximum === 'boolean') {
    schema.exclusiveMaximum = schema.exclusiveMaximum ? schema.maximum : undefined
  }
}

/** Kafka Connect's converter writes records that violate the schemas that it registers. */
function relaxConnectTypes(schema: Record<string, unknown>): void {
  const types: unknown[] = [schema.type].flat()
  if (types.includes('number') && CONNECT_STRING_NUMBERS.has(schema['connect.type'])) schema.type = [...types, 'string']
  // Several branches of a Connect union may have one JSON type, as int32 and int64 do.
  const { oneOf } = schema
  if (Array.isArray(oneOf) && !schema.anyOf && oneOf.some((branch) => isRecord(branch) && 'connect.type' in branch)) {
    schema.anyOf = oneOf
    delete schema.oneOf
  }
}

function mapValues(
  object: Record<string, unknown>,
  transform: (value: unknown, key: string) => unknown,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value, key)]))
}
