import type { Ajv, ErrorObject } from 'ajv'
import { mayContainLargeInteger } from '../../../core/formats/json/large-integers.ts'
import { parseJson } from '../../../core/formats/json/parse.ts'
import type { Schema } from '../language.ts'
import { SchemaValidationError } from '../validation.ts'
import { peers } from '../peers.ts'
import { EXACT_KEYWORDS, parseJsonPointer, type ValidationContext } from './keywords.ts'
import { getDraft, normalizeSchema } from './normalize.ts'

/** `record` is the value of the JSON in `bytes[start, end)`. */
export type Validate = (record: unknown, bytes: Buffer, start: number, end: number) => SchemaValidationError | undefined

const NOTHING_ROUNDED: ValidationContext = { exactRecord: undefined }
/** Java regex escapes that JavaScript, outside Unicode mode, would match as literal letters. */
const JAVA_ESCAPE = /(?<!\\)(?:\\\\)*\\[AGHPQRXZhpz]/

/**
 * Configures Ajv to accept what the validators of other languages accept, so that their records are not bad records.
 */
export function compileValidator({ text, imports }: Schema): Validate {
  const schema: unknown = JSON.parse(text)
  const draft = getDraft(schema)
  const Validator = peers.require<typeof Ajv>(`ajv/dist/${draft > 7 ? draft : 'ajv'}.js`)
  const ajv = new Validator({
    // Other producers' schemas carry keywords and formats of their own.
    strict: false,
    validateFormats: false,
    validateSchema: false,
    ignoreKeywordsWithRef: draft <= 7,
    ownProperties: true,
    passContext: true,
    logger: false,
    code: { regExp: Object.assign(toRegExp, { code: 'toRegExp' }) },
  })
  for (const definition of EXACT_KEYWORDS) ajv.removeKeyword(definition.keyword).addKeyword(definition)
  const root = normalizeSchema(schema)
  // A reference's name is the text of a `$ref`, which Ajv resolves against the schema's `$id`.
  for (const [name, imported] of imports) {
    ajv.addSchema(normalizeSchema(JSON.parse(imported)), ajv.opts.uriResolver.resolve(root.$id ?? '', name))
  }
  const validate = ajv.compile(root)
  return (record, bytes, start, end) => {
    const isValid = mayContainLargeInteger(bytes, start, end)
      ? validate.call({ exactRecord: record }, parseJson(bytes, start, end, 'round'))
      : validate.call(NOTHING_ROUNDED, record)
    return isValid ? undefined : toValidationError(validate.errors![0]!)
  }
}

function toValidationError({ instancePath, message, params }: ErrorObject): SchemaValidationError {
  const validationError = new SchemaValidationError('additionalProperty' in params ? 'not in the schema' : message)
  validationError.path.push(...parseJsonPointer(instancePath).map((key) => (/^\d+$/.test(key) ? Number(key) : key)))
  if ('additionalProperty' in params) validationError.path.push(params.additionalProperty)
  return validationError
}

/** JavaScript's Unicode mode rejects unnecessary escapes, which Java and Python allow. */
function toRegExp(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags)
  } catch (error) {
    if (JAVA_ESCAPE.test(pattern)) throw error
    return new RegExp(pattern)
  }
}
