import { hash } from 'node:crypto'
import { stringifyJson } from '../../core/formats/json/stringify.ts'
import type { Labels, MatchValue, Rule, Threshold } from '../types.ts'

/** A validated `RecordFilter`. The fields of `match` and their values are sorted and distinct. */
export interface FilterDefinition {
  readonly match?: Readonly<Record<string, readonly MatchValue[]>>
  readonly where?: string
}

/**
 * A valid rule in canonical form: durations are milliseconds, defaults are filled in, and properties are in a fixed
 * order. It is stored in broadcast state and hashed, so the form is part of the stored format.
 */
export interface RuleDefinition extends FilterDefinition, Pick<Rule, 'value' | 'aggregate' | 'overrides'> {
  readonly groupBy: readonly string[]
  readonly window?: number
  readonly resolution?: number
  readonly threshold?: Readonly<Required<Threshold>>
  readonly for?: number
  readonly absentFor?: number
  readonly sequence?: readonly (FilterDefinition & { readonly absent?: true })[]
  readonly within?: number
  readonly labels: Labels
}

/** Returns the `ruleVersion` of a rule's alerts. The prefix tells a consumer that the alert will never be resolved. */
export function computeVersion(definition: RuleDefinition): string {
  return (definition.sequence ? 'seq-' : '') + hash('sha256', stringifyJson(definition), 'hex').slice(0, 16)
}

/** Identifies a rule's state within a key. It changes with every field except `threshold`, `for` and `labels`. */
export function computeStateId(ruleId: string, definition: RuleDefinition): number {
  const structure = { ...definition, threshold: undefined, for: undefined, labels: undefined }
  // 13 hexadecimal digits are 52 bits, which a number holds exactly.
  return Number.parseInt(hash('sha256', stringifyJson([ruleId, structure]), 'hex').slice(0, 13), 16)
}

/** Identifies a route: the rules with one `match` and `groupBy`, which get a record in one message. */
export function computeRouteId({ match, groupBy }: RuleDefinition): string {
  const routeId = hash('sha256', stringifyJson([match ?? {}, groupBy]), 'base64url').slice(0, 10)
  // V8 internalizes a property name, so the ids of a thread's subtasks are one string, which it compares by address.
  return Object.keys({ [routeId]: 0 })[0]!
}

/** Whether a rule is evaluated in timestamp order as the watermark passes, and not as each record arrives. */
export function isOrdered(definition: RuleDefinition): boolean {
  return definition.threshold === undefined || definition.window !== undefined || definition.for !== 0
}

/** Whether a rule fires when event time passes with no record. */
export function waitsForTime(definition: RuleDefinition): boolean {
  const { absentFor, for: forMs, sequence, aggregate, threshold } = definition
  const firesAsWindowEmpties = (aggregate === 'count' || aggregate === 'sum') && threshold!.operator.startsWith('<')
  return firesAsWindowEmpties || Boolean(absentFor ?? forMs ?? sequence?.at(-1)?.absent)
}
