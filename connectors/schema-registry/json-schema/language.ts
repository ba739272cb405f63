import { AdaptiveJsonReader } from '../../../core/formats/json/adaptive-reader.ts'
import { stringifyJson } from '../../../core/formats/json/stringify.ts'
import type { CodecListener, Schema, SchemaLanguage } from '../language.ts'
import { compileValidator, type Validate } from './validator.ts'

export function createJsonSchemaLanguage({ validatesReads = true } = {}): SchemaLanguage {
  return {
    type: 'JSON',
    owner: 'jsonSchema',
    isSelfDescribing: true,
    createDecoder(writerSchema, readerSchema, listener) {
      const validate = validatesReads ? compileIfUsable(readerSchema ?? writerSchema, listener) : undefined
      const reader = new AdaptiveJsonReader()
      return (bytes, start, end) => {
        const value = reader.read(bytes, start, end)
        const validationError = validate?.(value, bytes, start, end)
        if (validationError) throw new Error(validationError.describe())
        return value
      }
    },
    createEncoder(schema, _, listener) {
      const validate = compileIfUsable(schema, listener)
      const reader = new AdaptiveJsonReader()
      return {
        recordName: JSON.parse(schema.text).title,
        encode(value) {
          // Validates the serialized form, which consumers will see: for example, a Date has become a string.
          const bytes = Buffer.from(stringifyJson(value))
          const validationError = validate?.(reader.read(bytes, 0, bytes.length), bytes, 0, bytes.length)
          if (validationError) throw validationError
          return bytes
        },
      }
    },
  }
}

/**
 * Skips validation for an uncompilable registry schema: the job cannot fix it, and Confluent's serdes do not validate
 * by default.
 */
function compileIfUsable(schema: Schema, listener: CodecListener | undefined): Validate | undefined {
  try {
    return compileValidator(schema)
  } catch (error) {
    if (!schema.isFromRegistry) throw error
    listener?.onUnusableSchema(error)
    return undefined
  }
}
