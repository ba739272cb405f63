import type { Format } from '../../../core/spi/format.ts'
import { checkOptionNames, checkOneOf } from '../../../core/util/options.ts'
import { FORMAT_OPTIONS, type SchemaFormatOptions } from '../options.ts'
import { peers, REGISTRY_CLIENT } from '../peers.ts'
import { RegistryFormat } from '../registry-format.ts'
import { createJsonSchemaLanguage } from './language.ts'

/** Options of {@link jsonSchema}. `schema` is a JSON Schema, as an object or as JSON text. */
export interface JsonSchemaOptions extends SchemaFormatOptions<object | string> {
  /** Whether decoded records are validated. Default true. Encoded records are always validated. */
  validate?: boolean
}

/**
 * A format for JSON records whose schemas are in a schema registry. Records are validated when decoded and when
 * encoded. Requires the packages `@confluentinc/schemaregistry` and `ajv`.
 *
 * @example
 * const format = jsonSchema<{ id: string }>({ registry: 'http://localhost:8081' })
 * kafkaSource({ topic: 'readings', format })
 */
export function jsonSchema<T = unknown>(options: JsonSchemaOptions = {}): Format<T> {
  checkOptionNames(options, [...FORMAT_OPTIONS, 'validate'], 'jsonSchema')
  const validatesReads = checkOneOf(options.validate ?? true, [true, false], "jsonSchema's validate")
  peers.assertInstalled('jsonSchema()', [REGISTRY_CLIENT, 'ajv'])
  return new RegistryFormat(createJsonSchemaLanguage({ validatesReads }), options)
}
