import type { Format } from '../../../core/spi/format.ts'
import { checkOptionNames } from '../../../core/util/options.ts'
import { createBinaryFormat } from '../binary-format.ts'
import { BINARY_FORMAT_OPTIONS, type BinaryFormatOptions, type SchemaFormatOptions } from '../options.ts'
import { createProtobufLanguage } from './language.ts'

/** Options of {@link protobuf}. `schema` is the text of a `.proto` file. */
export interface ProtobufOptions extends SchemaFormatOptions<string>, BinaryFormatOptions {
  /**
   * The full name of the only message type to decode or encode. By default any is decoded, and the first is encoded.
   */
  message?: string
}

/**
 * A format for Protobuf messages whose schemas are in a schema registry. Messages are decoded to plain objects with the
 * field names of the `.proto` file, so no code generation is needed. Requires the package `protobufjs`, and
 * `@confluentinc/schemaregistry` unless `framing` is `'none'`.
 *
 * @example
 * const schema = 'syntax = "proto3"; message Alert { string id = 1; double level = 2; }'
 * kafkaSink({ topic: 'alerts', format: protobuf({ registry: 'http://localhost:8081', schema }) })
 */
export function protobuf<T = unknown>(options: ProtobufOptions = {}): Format<T> {
  checkOptionNames(options, [...BINARY_FORMAT_OPTIONS, 'message'], 'protobuf')
  return createBinaryFormat('protobuf', ['protobufjs'], options, (codecOptions) =>
    createProtobufLanguage({ ...codecOptions, messageName: options.message }),
  )
}
