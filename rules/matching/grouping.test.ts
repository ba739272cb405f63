import { expect, test } from '@jest/globals'
import { createTestDriver } from '../../runtime/test-support/drive.ts'
import { MAX_GROUP_LENGTH } from '../limits.ts'
import { defineRulesJob } from '../test-support/job.ts'
import { parseRule } from '../definition/parse-rule.ts'
import { CompiledRule } from './compiled-rule.ts'

const ABOVE_30 = { value: 'vc', threshold: { operator: '>', value: 30 } }

test.each([[['id']], [['site', 'id']], [['site']], [[]]])(
  'the edit of a per-device rule with groupBy %j selects the keys of that device only',
  async (groupBy) => {
    const ids = ['a', 7, null, true]
    const defineRule = (id, value) => ({ ...ABOVE_30, match: { id }, groupBy, threshold: { operator: '>', value } })
    const records = ids.map((id) => ({ id, site: 'north', ts: 1, vc: 40 }))
    const rules = ids.map((id) => new CompiledRule(String(id), parseRule(defineRule(id, 30)).definition))
    const storedKeys = rules.map(({ grouping }, index) => grouping.getKey(records[index]) as string)
    for (const [index, { grouping, definition }] of rules.entries()) {
      const { keys, keyPrefix } = grouping.getKeySelection(definition.match)
      expect(keys ?? storedKeys.filter((key) => key.startsWith(keyPrefix!))).toEqual([storedKeys[index]])
    }

    const driver = await createTestDriver(defineRulesJob())
    await driver.send('rules', ...ids.map((id) => ({ key: String(id), value: defineRule(id, 30) })))
    await driver.send('records', ...records)
    await driver.send('rules', ...ids.map((id) => ({ key: String(id), value: defineRule(id, 50) })))
    expect(driver.output<any>('alerts').filter(({ status }) => status === 'resolved')).toHaveLength(ids.length)
  },
)

test.each([[['id']], [['id', 'vc']]])('a group of %j that is too long for an alert does not match', async (groupBy) => {
  const driver = await createTestDriver(defineRulesJob())
  await driver.send('rules', { key: 'high', value: { ...ABOVE_30, groupBy } })
  const lengths = [MAX_GROUP_LENGTH + 1, MAX_GROUP_LENGTH - 10]
  await driver.send('records', ...lengths.map((length) => ({ id: 'x'.repeat(length), ts: 1, vc: 40 })))
  expect(driver.output<any>('alerts').map(({ group }) => group.id.length)).toEqual([MAX_GROUP_LENGTH - 10])
})
