import { createReadStream, existsSync } from 'node:fs'
import { parse } from 'node:path'
import { wrapFileError } from '../../connectors/io/file-errors.ts'
import { describeUnsupportedContent } from '../../connectors/io/lines/file-signature.ts'
import { parseJson } from '../../core/formats/json/parse.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { isStruct } from '../../rules/fields.ts'
import { parseRule, RuleError, type ParsedRule } from '../../rules/index.ts'
import { isFilePath } from './input.ts'

const MAX_FILE_BYTES = 64 * 2 ** 20
const STANDARD_INPUT = '-'

export interface RuleEntry {
  readonly key: string
  readonly value: unknown
}

/** Whether a flag's value names a file of rules, and not a topic or a rule. */
export function isRuleFilePath(text: string): boolean {
  return /\.json$/i.test(text) || (isFilePath(text) && existsSync(text))
}

/** Reads one JSON document. The path `-` is standard input. */
export async function readJsonFile(path: string): Promise<unknown> {
  const name = path === STANDARD_INPUT ? 'Standard input' : path
  const chunks: Buffer[] = []
  let byteCount = 0
  try {
    for await (const chunk of path === STANDARD_INPUT ? process.stdin : createReadStream(path)) {
      chunks.push(chunk as Buffer)
      if ((byteCount += (chunk as Buffer).length) > MAX_FILE_BYTES)
        throw new MillraceError('LIMIT_EXCEEDED', `${name} is larger than ${MAX_FILE_BYTES} bytes, the limit for rules`)
    }
  } catch (error) {
    throw wrapFileError('read', path, error)
  }
  const bytes = Buffer.concat(chunks)
  const unsupported = describeUnsupportedContent(bytes)
  if (unsupported) throw new MillraceError('INVALID_OPTION', `${name} is ${unsupported}`)
  return parseJsonDocument(bytes, name)
}

/** `name` identifies the document in the error. */
export function parseJsonDocument(bytes: Buffer, name: string): unknown {
  try {
    return parseJson(bytes, 0, bytes.length)
  } catch (error) {
    throw new MillraceError('INVALID_OPTION', `${name} is ${getErrorMessage(error).replaceAll(/\s+/g, ' ')}`)
  }
}

export async function readRuleFile(path: string): Promise<RuleEntry[]> {
  return listValidRules(await readJsonFile(path), path)
}

/**
 * Validates and lists an object of rules by id, or one rule. The id of that one is the name of the file at `path`
 * without its extension, or else `rule`.
 */
export function listValidRules(document: unknown, path?: string): RuleEntry[] {
  const defaultId = path === undefined || path === STANDARD_INPUT ? 'rule' : parse(path).name
  const isEmpty = isStruct(document) && Object.keys(document).length === 0
  const entries =
    isEmpty || isAlertRuleSet(document) ? Object.entries(document as object) : [[defaultId, document] as const]
  for (const [key, value] of entries) validateRule(key, value, path)
  return entries.map(([key, value]) => ({ key, value }))
}

/** As `parseRule`, with the rule's id and file in the error. */
export function validateRule(id: string, value: unknown, path?: string): ParsedRule {
  try {
    return parseRule(value, id)
  } catch (error) {
    if (!(error instanceof RuleError)) throw error
    const location = path === undefined || path === STANDARD_INPUT ? '' : ` in ${path}`
    throw new MillraceError('INVALID_OPTION', `The rule '${id}'${location} is invalid: ${error.field} ${error.reason}`)
  }
}

/** Whether `document` is an object of alert rules by id, valid or not. */
export function isAlertRuleSet(document: unknown): boolean {
  return isStruct(document) && !resemblesAlertRule(document) && Object.values(document).some(resemblesAlertRule)
}

/** Whether `value` has a field that only an alert rule, valid or not, is likely to have. */
export function resemblesAlertRule(value: unknown): boolean {
  if (!isStruct(value)) return false
  const { threshold, absentFor, sequence, groupBy, aggregate } = value
  const hasOperator = (field: unknown): boolean => isStruct(field) && 'operator' in field
  // Beside an expression in `value`, the threshold may be incomplete, or its name misspelled.
  const hasThreshold =
    hasOperator(threshold) ||
    (typeof value.value === 'string' && (threshold !== undefined || Object.values(value).some(hasOperator)))
  return (
    hasThreshold ||
    Array.isArray(sequence) ||
    [absentFor, groupBy].some((field) => field !== undefined && !isStruct(field)) ||
    (typeof aggregate === 'string' && 'window' in value)
  )
}
