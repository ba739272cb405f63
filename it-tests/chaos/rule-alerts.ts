// The alert rules of a run, and the check of their alerts. Like the checker, it imports no product code.
import type { Event, Violation } from './checker.ts'

export interface RuleAlert {
  ruleId: string
  status: 'firing' | 'resolved'
  group: Record<string, unknown>
  value: number | null
}

const FIRING_AMOUNT = 700
const RESOLVING_AMOUNT = 300
const FIXED_RULE_ID = 'events-fixed'

/** job.mjs applies a rule to the topic that its id starts with. These two are never changed. */
export const INITIAL_ALERT_RULES = {
  [FIXED_RULE_ID]: {
    groupBy: ['key'],
    value: 'amount',
    threshold: { operator: '>', value: FIRING_AMOUNT, resolveValue: RESOLVING_AMOUNT },
  },
  'orders-windowed': {
    groupBy: ['customer'],
    value: 'amount',
    aggregate: 'max',
    window: '2s',
    threshold: { operator: '>', value: 500 },
    for: '500ms',
  },
}

export const CHANGING_RULE_ID = 'events-changing'

/** Returns the changing rule for a `choice` from 1 to 10: a deletion, an invalid rule, another value or threshold. */
export function createRuleChange(choice: number): object | null {
  if (choice === 1) return null
  const threshold = { operator: choice === 2 ? '!' : '>', value: choice * 90 }
  return { groupBy: ['key'], value: choice === 3 ? '1000 - amount' : 'amount', threshold }
}

/**
 * Each group's alerts must alternate, starting with `firing`. Those of the fixed rule must also be exactly the
 * transitions of its events. Which version of the changing rule an event meets is a matter of timing.
 */
export function* checkRuleAlerts(events: Event[], alerts: RuleAlert[]): Iterable<Violation> {
  const alertsByGroup = Map.groupBy(alerts, ({ ruleId, group }) => `${ruleId} ${Object.values(group).join()}`)
  for (const [group, groupAlerts] of alertsByGroup) {
    const index = groupAlerts.findIndex(({ status }, at) => status !== (at % 2 === 0 ? 'firing' : 'resolved'))
    if (index >= 0) yield { kind: 'wrong state', detail: `alerts: alert ${index} of ${group} does not alternate` }
  }
  for (const [key, keyEvents] of Map.groupBy(events, (event) => event.key)) {
    const expected = listTransitionAmounts(keyEvents)
    const found = (alertsByGroup.get(`${FIXED_RULE_ID} ${key}`) ?? []).map(({ value }) => value)
    if (found.join() === expected.join()) continue
    const kind = found.length < expected.length ? 'loss' : found.length > expected.length ? 'duplicate' : 'wrong state'
    yield { kind, detail: `alerts: ${key} changed status at the amounts ${found.join()}, not ${expected.join()}` }
  }
}

function listTransitionAmounts(events: Event[]): number[] {
  const amounts: number[] = []
  for (const { amount } of events) {
    const isFiring = amounts.length % 2 === 1
    if (isFiring ? amount <= RESOLVING_AMOUNT : amount > FIRING_AMOUNT) amounts.push(amount)
  }
  return amounts
}
