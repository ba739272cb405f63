import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from '@jest/globals'
import {
  createTopic,
  getKafkaBrokers,
  produce,
  readCommitted,
  getRedisUrl,
  waitFor,
  waitForCommitted,
  withAdmin,
} from '../support/index.ts'
import { expectExit, SENSORS, ClusterFixture, stopAll, waitForAssignment } from './test-support/fixture.ts'

test('a job goes from one process to a cluster, is rescaled after a crash, and goes back, with its state', async () => {
  const fixture = await ClusterFixture.create()
  const state = getRedisUrl()
  for (const partition of [0, 1]) await produce(fixture.topic('rules'), ['1'], { partition })
  await fixture.send(5)
  const before = fixture.single({ state })
  await fixture.expectEachOnce()
  await stopAll(before)

  await fixture.whileSending(async () => {
    const two = fixture.member({ state, parallelism: 2 })
    await waitForAssignment([two], 2)
    await two.kill()
    const three = fixture.member({ state, parallelism: 3 })
    await waitForAssignment([three], 3)
    await stopAll(three)
  })
  await produce(fixture.topic('rules'), ['2'], { partition: 1 })
  await fixture.send(5)
  const after = fixture.single({ state, parallelism: 2 })
  expect((await fixture.expectEachOnce()).at(-1)!.rule).toBe(2)
  await stopAll(after)

  await withAdmin(getKafkaBrokers(), (admin) =>
    waitFor(
      async () => !(await admin.listTopics()).some((topic) => topic.startsWith(`millrace-${fixture.name}-count`)),
    ),
  )
})

test('a partition that was found while running is still read once after the list of topics changes', async () => {
  const fixture = await ClusterFixture.create()
  const before = fixture.member({ parallelism: 2 })
  await waitForAssignment([before], 2)
  const grown = { topic: fixture.topic('in'), count: 4 }
  await withAdmin(getKafkaBrokers(), (admin) => admin.createPartitions({ topicPartitions: [grown] }))
  await waitFor(() => before.stderr.includes('Reading new Kafka partitions'))
  await fixture.send(1)
  await fixture.expectEachOnce()
  await stopAll(before)

  await createTopic({ name: fixture.topic('more') })
  await fixture.send(1, 'more')
  const after = fixture.member({ parallelism: 2 }, { INPUTS: 'more,in' })
  await waitForAssignment([after], 2)
  await fixture.expectEachOnce()
  await fixture.send(1)
  await fixture.expectEachOnce()
  await stopAll(after)
})

test('a savepoint of a running cluster holds the in-flight records', async () => {
  const fixture = await ClusterFixture.create()
  const member = fixture.member({ parallelism: 2 })
  await waitForAssignment([member], 2)
  const savepoint = fixture.path('savepoint')
  await fixture.whileSending(() => fixture.tool('savepoint', fixture.name, savepoint))
  await fixture.send(1)
  const { length } = await fixture.expectEachOnce()
  expect(await fixture.tool('state', 'get', fixture.name, 'count', 's1')).toContain(String(fixture.sent))
  await stopAll(member)

  // It goes back to the savepoint, and from there arrives at the same counts again.
  await fixture.send(1)
  const restored = fixture.member({ parallelism: 3, 'from-savepoint': savepoint })
  const repeated = await waitFor(async () => {
    const output = (await readCommitted(fixture.topic('out'))).slice(length).map(({ value }) => JSON.parse(value!))
    return output.filter(({ seq }) => seq === fixture.sent).length === SENSORS && output
  })
  expect(repeated.length).toBeGreaterThan(SENSORS)
  expect(repeated.filter(({ seq, count }) => seq !== count)).toEqual([])
  await stopAll(restored)
})

test('watermarks and the end of the input cross the topics, and all members exit', async () => {
  const fixture = await ClusterFixture.create('windows')
  await fixture.send(99)
  const members = [fixture.member(), fixture.member()]
  for (const member of members) await expectExit(member, 0)
  const totals = (await readCommitted(fixture.topic('out'))).map(({ value }) => JSON.parse(value!) as [number, number])
  expect(totals.toSorted(([a], [b]) => a - b)).toEqual(
    Array.from({ length: 10 }, (_, window) => [window * 10_000, (window === 0 ? 9 : 10) * SENSORS]),
  )
})

test('joins, timers, operator lists and files go through a crash and a rescale', async () => {
  const fixture = await ClusterFixture.create('joins')
  const env = { DIRECTORY: fixture.path('files') }
  const readLines = () =>
    readdirSync(env.DIRECTORY)
      .filter((name) => !name.startsWith('.'))
      .toSorted()
      .flatMap((name) => readFileSync(join(env.DIRECTORY, name), 'utf8').trim().split('\n'))
  await fixture.send(3)
  const two = fixture.member({ parallelism: 2 }, env)
  await waitForAssignment([two], 2)
  await waitForCommitted(fixture.topic('out'), 1)
  await fixture.send(3)
  await two.kill()
  const three = fixture.member({ parallelism: 3 }, env)
  await waitForAssignment([three], 3)
  await fixture.send(3)
  // The last reading of each sensor has no partner.
  fixture.sent--
  await fixture.expectEachOnce()
  await stopAll(three)

  const lastLengths = new Map(readLines().map((line) => JSON.parse(line) as [subtask: number, held: number]))
  expect(readLines()).toHaveLength(fixture.sent * SENSORS)
  expect([...lastLengths.values()].reduce((a, b) => a + b)).toBe(fixture.sent * SENSORS)
})
