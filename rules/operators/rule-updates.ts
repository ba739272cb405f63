import { broadcastState } from '../../core/api/state-descriptors.ts'
import type { MapState, StateDescriptor } from '../../core/spi/state.ts'
import { RuleError } from '../definition/checks.ts'
import type { RuleDefinition } from '../definition/definition.ts'
import { parseRule } from '../definition/parse-rule.ts'
import type { CompiledRule } from '../matching/compiled-rule.ts'
import type { RuleSet } from '../matching/rule-set.ts'
import type { InvalidRule, RuleRecord } from '../types.ts'

/** The broadcast state of the evaluator: the valid rules by id. */
export type RuleStates = { readonly rules: StateDescriptor<MapState<string, RuleDefinition>, 'broadcast'> }

export const ruleStates: RuleStates = { rules: broadcastState() }

/** The effect of a record of the rules stream. `previous` and `current` are the same if the rule is unchanged. */
export interface RuleUpdate {
  readonly ruleId: string
  readonly previous: CompiledRule | undefined
  readonly current: CompiledRule | undefined
}

/** Applies a record of the rules stream to both `ruleSet` and `state`, unless it is invalid. */
export function applyRuleRecord(
  record: RuleRecord,
  ruleSet: RuleSet,
  state: MapState<string, RuleDefinition>,
): RuleUpdate | InvalidRule {
  const key: unknown = record?.key
  if (typeof key !== 'string' && typeof key !== 'number')
    return { ruleId: null, field: 'key', reason: "is missing; it must be the rule's id, as a string" }
  const ruleId = String(key)
  const previous = ruleSet.rules.get(ruleId)
  if (record.value === null) {
    ruleSet.delete(ruleId)
    state.remove(ruleId)
    return { ruleId, previous, current: undefined }
  }
  try {
    const { version, definition } = parseRule(record.value, ruleId)
    if (version === previous?.version) return { ruleId, previous, current: previous }
    state.put(ruleId, definition)
    return { ruleId, previous, current: ruleSet.set(ruleId, definition) }
  } catch (error) {
    if (!(error instanceof RuleError)) throw error
    return { ruleId, field: error.field, reason: error.reason }
  }
}
