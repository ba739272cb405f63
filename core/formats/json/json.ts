import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Format } from '../../spi/format.ts'
import { checkOptionNames, checkOneOf } from '../../util/options.ts'
import { declareCapabilities } from '../../util/capabilities.ts'
import type { LargeIntegers } from './large-integers.ts'
import { AdaptiveJsonReader } from './adaptive-reader.ts'
import { createRawFieldDecoder } from './raw-fields/decoder.ts'
import { JsonWriter } from './writer.ts'
import { createValidator } from './validate.ts'

/** Options of {@link json}. */
export interface JsonOptions {
  /**
   * How an integer beyond ±(2^53 − 1) is decoded: as a `'bigint'` (default), or with `'round'` as the nearest number.
   */
  largeIntegers?: LargeIntegers
}

/**
 * A JSON format without validation. `T` is not checked at run time; pass a schema to validate records.
 *
 * @example
 * kafkaSource({ topic: 'readings', format: json<{ id: string; level: number }>() })
 */
export function json<T = unknown>(...noSchema: [] | [schema: undefined, options: JsonOptions]): Format<T>
/**
 * A JSON format that validates each decoded record against a Standard Schema (zod, valibot, arktype and others) and
 * returns the schema's output. A record that fails validation is a bad record. Encoded records are not validated.
 *
 * @example
 * const Reading = z.object({ id: z.string(), level: z.number() })
 * kafkaSource({ topic: 'readings', format: json(Reading), deadLetterTopic: 'readings-dead' })
 */
export function json<Schema extends StandardSchemaV1>(
  schema: Schema,
  options?: JsonOptions,
): Format<StandardSchemaV1.InferOutput<Schema>>
export function json(...parameters: [schema?: StandardSchemaV1, options?: JsonOptions]): Format<unknown> {
  const [schema, options = {}] = parameters
  checkOptionNames(options, ['largeIntegers'], 'json')
  const largeIntegers = checkOneOf(options.largeIntegers ?? 'bigint', ['bigint', 'round'], "json's largeIntegers")
  const reader = new AdaptiveJsonReader(largeIntegers)
  const [writer, sharedBufferWriter] = [new JsonWriter(), new JsonWriter()]
  const validated = { isOwned: false }
  // json(undefined) is rejected, because it usually comes from a schema that failed to import.
  const validate = schema === undefined && parameters.length !== 1 ? undefined : createValidator(schema!, validated)
  const format: Format<unknown> = {
    decode: validate
      ? (createRawFieldDecoder(schema!, largeIntegers, validate, validated) ??
        ((bytes, start, end) => validate(reader.read(bytes, start, end), reader.compiledReader)))
      : (bytes, start, end) => reader.read(bytes, start, end),
    encode: (value) => writer.write(value),
  }
  return declareCapabilities(format, {
    ownership: validate ? validated : reader,
    validation: validate && {
      format: { ...format, decode: (bytes, start, end) => reader.read(bytes, start, end) },
      validate: (value) => validate(value),
    },
    contentType: 'application/json',
    encodesNull: true,
    encodeToSharedBuffer: (value) => sharedBufferWriter.writeToSharedBuffer(value),
  })
}
