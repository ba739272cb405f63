import type { StandardSchemaV1 } from '@standard-schema/spec'
import { getErrorMessage, MillraceError } from '../../util/errors.ts'
import { formatFieldPath } from '../field-path.ts'
import { describeType } from '../unwritable.ts'
import { compileSchema, type CompiledSchema } from './compile-schema.ts'
import type { CompiledReader } from './adaptive-reader.ts'

/** Loading zod's compiler takes about as long as validating this many records. */
export const RECORDS_BEFORE_COMPILING = 50_000
const MAX_REPORTED_ISSUES = 3
const MAX_ISSUE_LENGTH = 200
const ZOD_ASYNC_ERROR_PATTERN = /during synchronous parse/

interface ZodLike extends StandardSchemaV1 {
  safeParse?(value: unknown, context: { jitless: boolean }): { data?: unknown; error?: StandardSchemaV1.FailureResult }
}

/**
 * Creates a function that returns the output of `schema` for a value, or throws an error that lists the issues. The
 * function updates `ownership` when it compiles the schema.
 */
export function createValidator(
  schema: StandardSchemaV1,
  ownership = { isOwned: false },
): (value: unknown, compiledReader?: CompiledReader) => unknown {
  const standard = (schema as Partial<StandardSchemaV1> | undefined)?.['~standard']
  if (typeof standard?.validate !== 'function') {
    const expected = 'json() takes a Standard Schema (zod, valibot, arktype) or nothing'
    throw new MillraceError('INVALID_OPTION', `${expected}, not ${describeType(schema)}`)
  }
  let compiled: CompiledSchema | undefined
  let uncompiledCallCount = 0
  const validateUncompiled = (value: unknown): unknown => {
    if (++uncompiledCallCount === RECORDS_BEFORE_COMPILING) {
      compiled = compileSchema(schema)
      ownership.isOwned = compiled?.isOwned ?? false
    }
    const resultOrPromise = standard.validate(value)
    const result = 'then' in resultOrPromise ? validateSynchronously(schema, value, resultOrPromise) : resultOrPromise
    if (result.issues) throw new Error(describeIssues(result.issues) + suggestIntegerSchema(result.issues))
    return result.value
  }
  return (value, compiledReader) => {
    try {
      if (compiled) return compiled.parse(value, compiledReader)
    } catch {
      // The uncompiled schema below produces the error message.
    }
    return validateUncompiled(value)
  }
}

/**
 * zod returns a promise both when a check throws and when it is async. Its synchronous parser distinguishes the two.
 */
function validateSynchronously(
  schema: ZodLike,
  value: unknown,
  resultOrPromise: Promise<unknown>,
): StandardSchemaV1.Result<unknown> {
  resultOrPromise.catch(() => {})
  try {
    // On a promise, zod's generated code for objects throws a TypeError, whereas its interpreter reports the cause.
    const parsed = schema.safeParse?.(value, { jitless: true })
    if (parsed) return parsed.error ?? { value: parsed.data }
  } catch (error) {
    const message = getErrorMessage(error)
    if (!ZOD_ASYNC_ERROR_PATTERN.test(message))
      return { issues: [{ message: `a check of the schema threw: ${message}` }] }
  }
  throw new MillraceError(
    'INVALID_JOB',
    'The schema given to json() has an async check. Records are decoded synchronously, so move that check to mapAsync',
  )
}

function describeIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  const reported = issues.slice(0, MAX_REPORTED_ISSUES).map(describeIssue).join('; ')
  return issues.length > MAX_REPORTED_ISSUES ? `${reported}; and ${issues.length - MAX_REPORTED_ISSUES} more` : reported
}

/**
 * Returns a hint for a schema that accepts only numbers or only bigints, since the decoded type depends on magnitude.
 */
function suggestIntegerSchema(issues: readonly StandardSchemaV1.Issue[]): string {
  if (!issues.some(({ message }) => /bigint/i.test(message) && /number/i.test(message))) return ''
  return (
    '. An integer is read as a bigint only beyond 2^53 - 1: accept both types, as z.coerce.bigint() does, or pass ' +
    "{ largeIntegers: 'round' } to json()"
  )
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  const field = formatFieldPath(Array.from(path, (segment) => (typeof segment === 'object' ? segment.key : segment)))
  return (field === '' ? message : `field ${field}: ${message}`).slice(0, MAX_ISSUE_LENGTH)
}
