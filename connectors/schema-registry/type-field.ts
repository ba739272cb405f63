import { MillraceError } from '../../core/util/errors.ts'
import { SchemaValidationError, isRecord, getOwnField } from './validation.ts'

/** Returns undefined if `typeField` is not configured, or `value` has no string in that field. */
export function readTypeName(value: unknown, typeField: string | undefined): string | undefined {
  const typeName = typeField !== undefined && isRecord(value) ? getOwnField(value, typeField) : undefined
  return typeof typeName === 'string' ? typeName : undefined
}

export function omitTypeField(value: unknown, typeField: string): Record<string, unknown> {
  return { ...(value as object), [typeField]: undefined }
}

export function createUnknownTypeError(typeField: string, typeName: string, knownNames: string[]): unknown {
  return SchemaValidationError.prependPath(
    typeField,
    new SchemaValidationError(`expected ${knownNames.join(' or ') || 'no type'}, not '${typeName}'`),
  )
}

/** Creates the error for a `typeField` that would overwrite a field of the schema. */
export function createCollisionError(typeField: string, typeName: string): MillraceError {
  return new MillraceError('INVALID_JOB', `${typeName} has a field '${typeField}'. Choose another typeField`)
}
