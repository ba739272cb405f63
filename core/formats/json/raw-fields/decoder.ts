import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Format } from '../../../spi/format.ts'
import { AdaptiveJsonReader } from '../adaptive-reader.ts'
import type { LargeIntegers } from '../large-integers.ts'
import { parseJson } from '../parse.ts'
import { createValidator } from '../validate.ts'
import { findRawFields } from './zod-plan.ts'

/**
 * Creates a decoder that returns what `validate`, the validator of `schema`, returns for the parsed record, but checks
 * and keeps raw fields as bytes. It updates `ownership`. Returns undefined if `schema` has no such fields.
 */
export function createRawFieldDecoder(
  schema: StandardSchemaV1,
  largeIntegers: LargeIntegers,
  validate: (value: unknown) => unknown,
  ownership: { isOwned: boolean },
): Format<unknown>['decode'] | undefined {
  const rawFields = findRawFields(schema)
  if (!rawFields) return undefined
  const reader = new AdaptiveJsonReader(largeIntegers, rawFields.plan)
  const validateOtherFields = createValidator(rawFields.schema, ownership)
  return (bytes, start, end) => {
    const value = reader.read(bytes, start, end)
    try {
      return validateOtherFields(value, reader.compiledReader)
    } catch {
      // The user's schema produces the error message.
      return validate(parseJson(bytes, start, end, largeIntegers))
    }
  }
}
