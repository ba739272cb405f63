import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from '@jest/globals'
import { ClusterFixture, SENSORS, stopAll } from '../cluster/test-support/fixture.ts'
import { produce, waitFor } from '../support/index.ts'

const RULE_COUNT = 20_000

test('rule changes in a cluster are stored as deltas, which a restart, a savepoint and the tools read', async () => {
  const fixture = await ClusterFixture.create('../../state/jobs/many-rules')
  const sendChange = (count, value) =>
    produce(fixture.topic('rules'), [JSON.stringify({ count, value })], { partition: 0 })
  async function hasRuleSum(expected) {
    await fixture.send(1)
    return (await fixture.expectEachOnce()).slice(-SENSORS).every(({ rule }) => rule === expected)
  }
  const listBaseFiles = () =>
    readdirSync(fixture.checkpoints, { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.part'))
      .filter((name) => (statSync(join(fixture.checkpoints, name), { throwIfNoEntry: false })?.size ?? 0) > RULE_COUNT)

  await sendChange(RULE_COUNT, 1)
  const first = fixture.member({ parallelism: 2 })
  await waitFor(() => hasRuleSum(3))
  const baseFiles = listBaseFiles()
  await sendChange(1000, 10)
  await waitFor(() => hasRuleSum(21))
  await sendChange(1, 100)
  await waitFor(() => hasRuleSum(111))
  expect(baseFiles).toEqual(expect.arrayContaining(listBaseFiles()))

  await first.kill()
  const second = fixture.member({ parallelism: 2 })
  expect(await hasRuleSum(111)).toBe(true)
  await sendChange(1, 200)
  await waitFor(() => hasRuleSum(211))
  await stopAll(second)
  expect(await fixture.tool('inspect', fixture.name)).toMatch(/0 => \{ value: 200 \}, 1 => \{ value: 10 \}/)

  const savepoint = fixture.path('savepoint')
  await fixture.tool('savepoint', fixture.name, savepoint)
  const restored = fixture.single({ 'from-savepoint': savepoint })
  expect(await hasRuleSum(211)).toBe(true)
  await stopAll(restored)
})
