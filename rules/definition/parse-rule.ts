import { stringifyJson } from '../../core/formats/json/stringify.ts'
import { getErrorMessage } from '../../core/util/errors.ts'
import { compileCondition, compileMeasurement } from '../cel/expression.ts'
import { normalizeValue, readField } from '../fields.ts'
import { MAX_FIELD_COUNT, MAX_LABELS_LENGTH, MAX_RULE_LENGTH, MAX_SLICE_COUNT, MAX_STEP_COUNT } from '../limits.ts'
import type { Labels, MatchValue, Threshold } from '../types.ts'
import {
  checkChoice,
  checkDuration,
  checkEntries,
  checkFieldPath,
  checkList,
  checkName,
  checkNumber,
  checkObject,
  joinPath,
  rejectValue,
  RuleError,
} from './checks.ts'
import { computeVersion, waitsForTime, type FilterDefinition, type RuleDefinition } from './definition.ts'
import { DECODING_ERROR_FIELD } from './rule-format.ts'

/** A valid rule. */
export interface ParsedRule {
  /** The `ruleVersion` of its alerts. Rules that differ only in notation, as `'1s'` and `1000` do, have one version. */
  readonly version: string
  /** The rule in canonical form, with durations in milliseconds. It is itself a valid rule. */
  readonly definition: RuleDefinition
  /** Whether it fires when time passes with no record, which a wholly quiet source needs `advanceWhenIdle` for. */
  readonly waitsForTime: boolean
}

const FIELDS_BY_KIND = {
  threshold: ['threshold', 'value', 'aggregate', 'window', 'resolution', 'for'],
  absentFor: ['absentFor'],
  sequence: ['sequence', 'within'],
} as const
const KIND_FIELDS = Object.values(FIELDS_BY_KIND).flat()
const RULE_FIELDS = ['match', 'where', 'groupBy', ...KIND_FIELDS, 'overrides', 'labels'] as const
const DEFAULT_SLICE_COUNT = 60

type Fields = Partial<Record<(typeof RULE_FIELDS)[number], unknown>>

/**
 * Validates a rule, and throws a `RuleError` with the field and the cause if it is invalid. With `ruleId`, it also
 * checks the id, and that the rule does not override itself.
 *
 * @example
 * ```ts
 * const { version } = parseRule({ groupBy: ['id'], absentFor: '10m' }, 'silent-sensor')
 * ```
 */
export function parseRule(value: unknown, ruleId?: string): ParsedRule {
  if (ruleId !== undefined) checkName(ruleId, 'key', 'a rule id')
  const decodingError = readField(value, DECODING_ERROR_FIELD)
  if (typeof decodingError === 'string') throw new RuleError('rule', decodingError.slice(0, 300))
  const fields = checkObject(value, 'rule', RULE_FIELDS)
  const definition: RuleDefinition = {
    ...parseFilter(fields, 'rule'),
    groupBy: parseGroupBy(fields.groupBy ?? []),
    ...parseKind(fields),
    ...(fields.overrides !== undefined && { overrides: checkName(fields.overrides, 'overrides', 'a rule id') }),
    labels: parseLabels(fields.labels ?? {}),
  }
  if (ruleId !== undefined && definition.overrides === ruleId)
    throw new RuleError('overrides', 'must be the id of another rule')
  checkJsonLength(definition, 'rule', MAX_RULE_LENGTH)
  return { version: computeVersion(definition), definition, waitsForTime: waitsForTime(definition) }
}

function parseKind(fields: Fields): Partial<RuleDefinition> {
  const kind = (['sequence', 'absentFor'] as const).find((name) => fields[name] !== undefined) ?? 'threshold'
  if (fields[kind] === undefined) {
    const field = fields.within === undefined ? 'threshold' : 'sequence'
    throw new RuleError(field, 'is missing; a rule needs one of threshold, absentFor and sequence')
  }
  const allowedFields: readonly string[] = FIELDS_BY_KIND[kind]
  const extraField = KIND_FIELDS.find((name) => fields[name] !== undefined && !allowedFields.includes(name))
  if (extraField !== undefined) throw new RuleError(extraField, `cannot be combined with ${kind}`)
  if (kind === 'absentFor') return { absentFor: checkDuration(fields.absentFor, 'absentFor') }
  if (kind === 'sequence')
    return { sequence: parseSequence(fields.sequence), within: checkDuration(fields.within, 'within') }
  const needsValue = fields.value !== undefined || fields.aggregate !== 'count'
  const window = parseWindow(fields)
  return {
    ...(needsValue && { value: parseExpression(fields.value, 'value', compileMeasurement) }),
    ...window,
    threshold: parseThreshold(fields.threshold),
    for: checkDuration(fields.for ?? 0, 'for', 0),
  }
}

function parseFilter({ match = {}, where }: Pick<Fields, 'match' | 'where'>, parent: string): FilterDefinition {
  const field = joinPath(parent, 'match')
  const entries = checkEntries(match, field)
  if (entries.length > MAX_FIELD_COUNT) throw new RuleError(field, `has more than ${MAX_FIELD_COUNT} fields`)
  const conditions = entries.map(([path, values]) => [
    checkFieldPath(path, field),
    parseMatchValues(values, joinPath(field, path)),
  ])
  return {
    ...(conditions.length > 0 && { match: Object.fromEntries(conditions) }),
    ...(where !== undefined && { where: parseExpression(where, joinPath(parent, 'where'), compileCondition) }),
  }
}

function parseMatchValues(value: unknown, field: string): MatchValue[] {
  const values = Array.isArray(value) ? checkList(value, field, 1, MAX_RULE_LENGTH / 2) : [value]
  const invalidIndex = values.findIndex((element) => element !== null && !isScalar(element))
  if (invalidIndex >= 0)
    rejectValue(field, 'a string, a number, a boolean, null or a list of these', values[invalidIndex])
  const getSortKey = (element: MatchValue): string => `${typeof element} ${element}`
  const distinctValues = new Set(values.map(normalizeValue) as MatchValue[])
  return [...distinctValues].sort((a, b) => (getSortKey(a) < getSortKey(b) ? -1 : 1))
}

function isScalar(value: unknown): boolean {
  return typeof value === 'string' || typeof value === 'boolean' || typeof value === 'bigint' || Number.isFinite(value)
}

function parseExpression(source: unknown, field: string, compile: (source: string) => unknown): string {
  if (typeof source !== 'string') rejectValue(field, 'a CEL expression in a string', source)
  try {
    compile(source)
  } catch (error) {
    throw new RuleError(field, `is not a valid expression: ${getErrorMessage(error).slice(0, 300)}`)
  }
  return source
}

function parseGroupBy(value: unknown): string[] {
  const paths = checkList(value, 'groupBy', 0, MAX_FIELD_COUNT)
  return [...new Set(paths.map((path, index) => checkFieldPath(path, `groupBy[${index}]`)))]
}

function parseWindow(fields: Fields): Partial<RuleDefinition> {
  if ((fields.aggregate ?? fields.window ?? fields.resolution) === undefined) return {}
  const window = checkDuration(fields.window, 'window')
  const aggregate = checkChoice(fields.aggregate, 'aggregate', ['count', 'sum', 'avg', 'min', 'max'])
  const resolution = checkDuration(fields.resolution ?? Math.ceil(window / DEFAULT_SLICE_COUNT), 'resolution')
  if (resolution > window) rejectValue('resolution', `at most the window, ${window} ms`, fields.resolution)
  const minResolution = Math.ceil(window / MAX_SLICE_COUNT)
  if (resolution < minResolution) {
    const expected = `at least ${minResolution} ms, since a window has at most ${MAX_SLICE_COUNT} slices`
    rejectValue('resolution', expected, fields.resolution)
  }
  return { aggregate, window, resolution }
}

function parseThreshold(threshold: unknown): Required<Threshold> {
  const fields = checkObject(threshold, 'threshold', ['operator', 'value', 'resolveValue'])
  const operator = checkChoice(fields.operator, 'threshold.operator', ['>', '>=', '<', '<='])
  const value = checkNumber(fields.value, 'threshold.value')
  const resolveValue = checkNumber(fields.resolveValue ?? value, 'threshold.resolveValue')
  const isUpperLimit = operator.startsWith('>')
  if (isUpperLimit ? resolveValue > value : resolveValue < value) {
    const expected = `at ${isUpperLimit ? 'most' : 'least'} threshold.value, ${value}, with the operator ${operator}`
    rejectValue('threshold.resolveValue', expected, resolveValue)
  }
  return { operator, value, resolveValue }
}

function parseSequence(value: unknown): RuleDefinition['sequence'] {
  return checkList(value, 'sequence', 1, MAX_STEP_COUNT).map((step, index, steps) => {
    const field = `sequence[${index}]`
    const { absent = false, ...filter } = checkObject(step, field, ['match', 'where', 'absent'])
    if (typeof absent !== 'boolean') rejectValue(`${field}.absent`, 'true or false', absent)
    if (absent && (index === 0 || index < steps.length - 1))
      throw new RuleError(`${field}.absent`, 'is allowed only on the last step, after at least one other')
    return { ...parseFilter(filter, field), ...(absent && { absent }) }
  })
}

function parseLabels(value: unknown): Labels {
  const entries = checkEntries(value, 'labels')
  for (const [name, label] of entries) {
    checkName(name, 'labels', 'an object with names')
    if (!isScalar(label) || typeof label === 'bigint')
      rejectValue(joinPath('labels', name), 'a string, a number or a boolean', label)
  }
  const labels = Object.fromEntries(entries) as Labels
  checkJsonLength(labels, 'labels', MAX_LABELS_LENGTH)
  return labels
}

function checkJsonLength(value: unknown, field: string, maxLength: number): void {
  const { length } = stringifyJson(value)
  if (length > maxLength) throw new RuleError(field, `has ${length} characters as JSON; the limit is ${maxLength}`)
}
