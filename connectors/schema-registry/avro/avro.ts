import type { Format } from '../../../core/spi/format.ts'
import { checkOptionNames } from '../../../core/util/options.ts'
import { createBinaryFormat } from '../binary-format.ts'
import { BINARY_FORMAT_OPTIONS, type BinaryFormatOptions, type SchemaFormatOptions } from '../options.ts'
import { createAvroLanguage } from './language.ts'

/** Options of {@link avro}. `schema` is an Avro schema, as an object or as JSON text. */
export interface AvroOptions extends SchemaFormatOptions<object | string>, BinaryFormatOptions {}

/**
 * A format for Avro records whose schemas are in a schema registry. Records are decoded to plain objects, and `T` is
 * not checked at run time. Requires the package `@confluentinc/schemaregistry`, unless `framing` is `'none'`.
 *
 * @example
 * const format = avro<{ id: string; level: number }>({ registry: 'http://localhost:8081' })
 * kafkaSource({ topic: 'readings', format })
 */
export function avro<T = unknown>(options: AvroOptions = {}): Format<T> {
  checkOptionNames(options, BINARY_FORMAT_OPTIONS, 'avro')
  return createBinaryFormat('avro', [], options, createAvroLanguage)
}
