import type { Format } from '../../core/spi/format.ts'
import { declareCapabilities } from '../../core/util/capabilities.ts'
import { compileCodec, createOutputError, getSchemaText, CONFIGURED_SCHEMA_TITLE } from './codecs.ts'
import type { Encoder, Schema, SchemaLanguage } from './language.ts'
import { omitTypeField, readTypeName } from './type-field.ts'
import { ID_HEADERS } from './wire-format.ts'

/** Creates a format for records that all have one schema and carry no schema id. */
export function createUnframedFormat<T>(language: SchemaLanguage, source: string | object): Format<T> {
  const { typeField } = language
  const schema: Schema = { text: getSchemaText(source), imports: new Map() }
  const decode = compileCodec(language, CONFIGURED_SCHEMA_TITLE, () => language.createDecoder(schema, undefined))
  const encoders = new Map<string | undefined, Encoder>()
  const compileEncoder = (typeName: string | undefined): Encoder =>
    compileCodec(language, CONFIGURED_SCHEMA_TITLE, () => language.createEncoder(schema, typeName))
  const format: Format<T> = {
    decode: (bytes, start, end) => decode(bytes, start, end) as T,
    encode(value, context) {
      const typeName = readTypeName(value, typeField)
      const encoder = encoders.getOrInsertComputed(typeName, compileEncoder)
      // A header copied from an input record could identify the wrong schema.
      delete context?.headers?.()[ID_HEADERS[context.part]]
      try {
        return Buffer.from(encoder.encode(typeName === undefined ? value : omitTypeField(value, typeField!)))
      } catch (error) {
        throw createOutputError(CONFIGURED_SCHEMA_TITLE, error)
      }
    },
  }
  return declareCapabilities(format, { ownership: { isOwned: decode.isOwned === true } })
}
