import { MillraceError, getErrorMessage } from '../../core/util/errors.ts'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import { createUnwritableError } from '../../core/formats/unwritable.ts'
import type { SchemaLanguage } from './language.ts'
import { SchemaValidationError } from './validation.ts'

/** How error messages refer to the `schema` option. */
export const CONFIGURED_SCHEMA_TITLE = "the schema in the format's options"

export function getSchemaText(schema: string | object): string {
  return typeof schema === 'string' ? schema.replace(/^\ufeff/, '') : stringifyJson(schema)
}

/**
 * Calls `compile`. An unusable schema fails the job instead of producing bad records, since the records may be valid.
 */
export function compileCodec<Codec>({ owner }: SchemaLanguage, schemaTitle: string, compile: () => Codec): Codec {
  try {
    return compile()
  } catch (error) {
    if (error instanceof SchemaValidationError) throw createOutputError(schemaTitle, error)
    throw new MillraceError('INVALID_JOB', `${owner}() cannot use ${schemaTitle}: ${getErrorMessage(error)}`, {
      cause: error,
    })
  }
}

export function createOutputError(schemaTitle: string, error: unknown): MillraceError {
  const reason = error instanceof SchemaValidationError ? error.describe() : getErrorMessage(error)
  return createUnwritableError(`The record does not match ${schemaTitle}: ${reason}`, error)
}
