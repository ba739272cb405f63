import { inspect } from 'node:util'
import { MillraceError } from '../../core/util/errors.ts'
import type { Format } from '../../core/spi/format.ts'
import { checkOneOf } from '../../core/util/options.ts'
import type { CodecOptions, SchemaLanguage } from './language.ts'
import type { BinaryFormatOptions, SchemaFormatOptions } from './options.ts'
import { peers, REGISTRY_CLIENT } from './peers.ts'
import { RegistryFormat } from './registry-format.ts'
import { createUnframedFormat } from './unframed-format.ts'

/** Validates the options that Avro and Protobuf share, and creates the format for their `framing`. */
export function createBinaryFormat<T>(
  owner: string,
  codecPackages: string[],
  options: SchemaFormatOptions<string | object> & BinaryFormatOptions,
  createLanguage: (options: CodecOptions) => SchemaLanguage,
): Format<T> {
  const { longs = 'auto', framing = 'confluent', typeField, schema, references = [] } = options
  const longsAsBigints = checkOneOf(longs, ['auto', 'bigint'], `${owner}'s longs`) === 'bigint'
  const isUnframed = checkOneOf(framing, ['confluent', 'none'], `${owner}'s framing`) === 'none'
  if (typeField !== undefined && (typeof typeField !== 'string' || typeField === '' || typeField === '__proto__')) {
    throw new MillraceError('INVALID_OPTION', `${owner}'s typeField must be a field name, not ${inspect(typeField)}`)
  }
  peers.assertInstalled(`${owner}()`, isUnframed ? codecPackages : [REGISTRY_CLIENT, ...codecPackages])
  const language = createLanguage({ longsAsBigints, typeField, isUnframed })
  if (!isUnframed) return new RegistryFormat(language, options)
  if (schema !== undefined && references.length === 0) return createUnframedFormat(language, schema)
  const message = `With framing: 'none', ${owner}() uses no registry, so it needs a schema that has no references`
  throw new MillraceError('INVALID_OPTION', message)
}
