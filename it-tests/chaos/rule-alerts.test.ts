import { expect, test } from '@jest/globals'
import { checkRuleAlerts, type RuleAlert } from './rule-alerts.ts'

const events = [800, 900, 500, 300, 701].map((amount, id) => ({ id, key: 'a', bucket: 0, amount }))
const createAlert = (status: RuleAlert['status'], value: number, ruleId = 'events-fixed') => ({
  ruleId,
  status,
  value,
  group: { key: 'a' },
})
const faultless = [createAlert('firing', 800), createAlert('resolved', 300), createAlert('firing', 701)]
const otherRuleAlert = createAlert('firing', 1, 'events-changing')

test.each<[string, RuleAlert[], string[]]>([
  ['a faultless run', [...faultless, otherRuleAlert], []],
  ['a lost alert', faultless.slice(0, 2), ['loss']],
  ['a lost pair of alerts', faultless.slice(2), ['loss']],
  ['a repeated alert', [...faultless, faultless[2]], ['wrong state', 'duplicate']],
  ['a repeated pair of alerts', [...faultless.slice(0, 2), ...faultless], ['duplicate']],
  ['an alert at another event', faultless.with(0, createAlert('firing', 900)), ['wrong state']],
  ['a changing rule that fires twice', [...faultless, otherRuleAlert, otherRuleAlert], ['wrong state']],
])('the check of rule alerts judges %s', (_, alerts, kinds) => {
  expect(Array.from(checkRuleAlerts(events, alerts), ({ kind }) => kind)).toEqual(kinds)
})
