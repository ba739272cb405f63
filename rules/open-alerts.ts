import type { Key } from '../core/spi/state.ts'
import type { RuleDefinition } from './definition/definition.ts'
import { FIRING, getAlertValue, type Group } from './groups/group.ts'
import { toKeyState } from './groups/key-state.ts'
import { keyStateSerializer } from './groups/serializer.ts'
import { RuleSet } from './matching/rule-set.ts'
import type { OpenAlert } from './types.ts'

/**
 * Returns a function that lists the open alerts of one key of an `evaluateRules` operator, given the key's states by
 * name as `openState` reads them. `rules` is the content of that operator's broadcast state `rules`. An alert's `time`
 * is when it fired, and its `value` is that of the group's last evaluation, which for a window can be some records old.
 *
 * The alerts of a rule that has been deleted or replaced are omitted, even if the job has yet to emit their resolution.
 */
export function createOpenAlertReader(
  rules: Iterable<readonly [ruleId: string, definition: RuleDefinition]>,
): (key: Key, states: Readonly<Record<string, unknown>>) => OpenAlert[] {
  const { rulesByStateId } = new RuleSet(rules)
  return (key, states) =>
    readGroups(states.groups as Uint8Array | undefined).flatMap((group) => {
      const rule = rulesByStateId.get(group.id)
      if (rule === undefined || group.status !== FIRING) return []
      return {
        ruleId: rule.id,
        ruleVersion: rule.version,
        group: rule.grouping.getGroup(key),
        time: group.since,
        value: getAlertValue(group),
        labels: { ...rule.definition.labels },
      }
    })
}

function readGroups(bytes: Uint8Array | undefined): Group[] {
  return toKeyState(bytes && keyStateSerializer.deserialize(bytes)).groups
}
