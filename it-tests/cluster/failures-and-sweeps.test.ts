import { expect, test } from '@jest/globals'
import { getRedisUrl, produce, readCommitted, waitForCommitted } from '../support/index.ts'
import type { Report } from './jobs/failures.ts'
import { ClusterFixture, SENSORS, stopAll, waitForAssignment } from './test-support/fixture.ts'

test('dead letters and sweeps happen once on two threads, in a cluster, and across a kill and a rescale', async () => {
  const fixture = await ClusterFixture.create('failures')
  const state = getRedisUrl()
  const rules: number[] = []
  const sendRule = (rule: number) =>
    produce(fixture.topic('rules'), [String(rule)], { partition: rules.push(rule) % 2 })
  const waitForOutput = () =>
    waitForCommitted(fixture.topic('out'), SENSORS * (0.9 * fixture.sent + rules.filter((rule) => rule > 0).length))

  const single = fixture.single({ state, parallelism: 2, threads: 2 })
  await fixture.send(10)
  await waitForOutput()
  for (const rule of [-1, 1]) await sendRule(rule)
  await waitForOutput()
  await stopAll(single)

  const two = fixture.member({ state, parallelism: 2 })
  await waitForAssignment([two], 2)
  await fixture.send(10)
  for (const rule of [-2, 2, 3]) await sendRule(rule)
  await two.kill()
  const three = fixture.member({ state, parallelism: 3 })
  // The tasks are drained one after the other, so they stop at different rules.
  const assignment = waitForAssignment([three], 3).then(() => true)
  while (!(await Promise.race([assignment, sendRule(rules.length)])));
  await fixture.send(10)
  await waitForOutput()
  const letters = await waitForCommitted(fixture.topic('dead'), 3 * SENSORS + 2)
  await stopAll(three)

  const reports = (await readCommitted(fixture.topic('out'))).map(({ value }) => JSON.parse(value!) as Report)
  for (const own of Map.groupBy(reports, ({ id }) => id).values()) {
    const counts = own.flatMap(({ seq, count }) => (seq ? [[seq, count]] : []))
    expect(counts).toEqual(Array.from({ length: 27 }, (_, index) => [index + 1 + Math.floor(index / 9), index + 1]))
    expect(own.flatMap(({ rule }) => rule ?? []).toSorted((a, b) => a - b)).toEqual(rules.filter((rule) => rule > 0))
  }
  const inputs = [...(await readCommitted(fixture.topic('in'))), ...(await readCommitted(fixture.topic('rules')))]
  const describeLetter = ({ key, value, headers }) =>
    [key, value, ...['partition', 'offset', 'operator'].map((name) => headers[`millrace-${name}`])].join()
  expect(letters.map(describeLetter).toSorted()).toEqual(
    inputs
      .filter(({ value }) => /"seq":\d0|^-/.test(value!))
      .map(({ key, value, partition, offset }) => [key, value, partition, offset, 'count'].join())
      .toSorted(),
  )
})

test('a record whose copies fail on several tasks is one dead letter, also across a kill', async () => {
  const fixture = await ClusterFixture.create('fan-out-failures')
  const first = fixture.member({ parallelism: 3 })
  await waitForAssignment([first], 3)
  await fixture.send(10)
  await waitForCommitted(fixture.topic('dead'), 1)
  await fixture.send(10)
  await first.kill()
  const second = fixture.member({ parallelism: 3 })
  await waitForCommitted(fixture.topic('out'), 16 * SENSORS)
  await waitForCommitted(fixture.topic('dead'), 4 * SENSORS)
  await stopAll(second)
  // Its start drains the repartition topics, which may still hold failures.
  const single = fixture.single()
  await fixture.send(1)
  await waitForCommitted(fixture.topic('out'), 17 * SENSORS)
  await stopAll(single)

  const letters = (await readCommitted(fixture.topic('dead'))).map(({ value }) => value)
  expect([letters.length, new Set(letters).size]).toEqual([4 * SENSORS, 4 * SENSORS])
})
