import { expect, test } from '@jest/globals'
import { getKafkaBrokers, produce, readCommitted, getRedisUrl, waitFor, withAdmin } from '../support/index.ts'
import {
  expectExit,
  SENSORS,
  ClusterFixture,
  listStartedSubtasks,
  stopAll,
  waitForAssignment,
} from './test-support/fixture.ts'

test('members join, are suspended, crash and leave, and every reading is counted once', async () => {
  const fixture = await ClusterFixture.create()
  await produce(fixture.topic('rules'), ['7', '{bad'])
  await fixture.send(5)
  const start = () => fixture.member({ state: getRedisUrl() })
  const getLogStartOffsets = () =>
    withAdmin(getKafkaBrokers(), async (admin) => {
      const topic = (await admin.listTopics()).find((name) => name.startsWith(`millrace-${fixture.name}-count-`))!
      return (await admin.fetchTopicOffsets(topic))
        .toSorted((a, b) => a.partition - b.partition)
        .map(({ low }) => Number(low))
    })
  const first = start()
  await waitForAssignment([first], 4)

  const last = await fixture.whileSending(async () => {
    const second = start()
    await waitForAssignment([first, second], 2)
    expect(listStartedSubtasks(first)).toHaveLength(4)

    first.signal('SIGSTOP')
    await waitForAssignment([second], 4)
    // The suspended member resumes after its offset in the repartition topic has been trimmed.
    const trimmed = await getLogStartOffsets()
    await waitFor(async () => (await getLogStartOffsets()).every((offset, partition) => offset > trimmed[partition]!))
    first.signal('SIGCONT')
    await waitForAssignment([first, second], 2)

    await second.kill()
    await waitForAssignment([first], 4)

    const third = start()
    await waitForAssignment([first, third], 2)
    await stopAll(first)
    await waitForAssignment([third], 4)
    return third
  })
  const output = await fixture.expectEachOnce()
  expect(new Set(output.map(({ rule }) => rule))).toEqual(new Set([7]))
  expect((await readCommitted(fixture.topic('dead'))).map(({ value }) => value)).toEqual(['{bad'])

  await produce(fixture.topic('rules'), ['9'])
  await waitFor(async () => {
    await fixture.send(1)
    return (await fixture.expectEachOnce()).slice(-SENSORS).every(({ rule }) => rule === 9)
  })
  await stopAll(last)
})

test('a process that is incompatible is rejected, and a blocking handler causes no reassignment', async () => {
  const fixture = await ClusterFixture.create()
  const members = [1, 2].map(() => fixture.member({}, { BLOCK_MS: '5000' }))
  await waitForAssignment(members, 2)
  const starts = members.map(listStartedSubtasks)
  await fixture.send(3)

  await expectExit(fixture.member({ parallelism: 3 }), 2, 'it has parallelism 3, and the running members have 4')
  await expectExit(fixture.member({}, { STEP: 'tally' }), 2, "its dataflow has the process 'tally'")
  await expectExit(fixture.member({ checkpoints: fixture.path('other') }), 2, `${fixture.path('other')}, is not shared`)
  await expectExit(fixture.single(), 2, 'is running as a cluster')

  await fixture.expectEachOnce()
  expect(members.map(listStartedSubtasks)).toEqual(starts)
  await stopAll(...members)

  await expectExit(fixture.member({ checkpoints: fixture.path('other') }), 5, 'CHECKPOINT_MISSING')
})
