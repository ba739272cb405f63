import { expect, test } from '@jest/globals'
import { getKeyPartition } from '../../state/partition-groups.ts'
import {
  createTopic,
  getKafkaBrokers,
  getRedisUrl,
  produce,
  readCommitted,
  waitForCommitted,
  withAdmin,
} from '../support/index.ts'
import { ClusterFixture, expectExit, stopAll, waitForAssignment } from './test-support/fixture.ts'

test.each([
  ['murmur2', 'murmur2_random'],
  ['crc32', 'consistent_random'],
] as const)("%s finds the partitions of librdkafka's %s", async (partitioner, name) => {
  const topic = await createTopic({ partitions: 7 })
  const keys = Array.from({ length: 60 }, (_, index) => `${['', 'sensor-', 'größe€'][index % 3]}${index}`)
  await produce(
    topic,
    keys.map((key) => ({ key, value: 'v' })),
    { partitioner: name },
  )
  const records = await readCommitted(topic)
  expect(records).toHaveLength(keys.length)
  expect(records.map(({ key }) => getKeyPartition(key!, { partitionCount: 7, partitioner }))).toEqual(
    records.map(({ partition }) => partition),
  )
})

test('partitioned input needs no repartition topic, and each key keeps its event time through rescales', async () => {
  const fixture = await ClusterFixture.create('partitioned')
  // One sensor in each partition. A fourth partition moves a and c to other subtasks.
  const candidates = Array.from({ length: 200 }, (_, index) => `s${index}`)
  const [a, b, c] = [0, 1, 2].map((partition) =>
    candidates.find(
      (id) =>
        getKeyPartition(id, { partitionCount: 3 }) === partition &&
        getKeyPartition(id, { partitionCount: 4 }) === 3 - partition,
    )!,
  ) as [string, string, string]
  const expected: string[] = []
  const send = (...readings: [id: string, seconds: number][]) =>
    produce(
      fixture.topic('in'),
      readings.map(([id, seconds]) => ({ key: id, value: JSON.stringify({ id, time: 1000 * seconds }) })),
    )
  async function expectOutput(...lines: string[]) {
    expected.push(...lines)
    const records = await waitForCommitted(fixture.topic('out'), expected.length)
    expect(records.map(({ value }) => JSON.parse(value!) as string).sort()).toEqual(expected.toSorted())
  }
  const state = getRedisUrl()

  // The three subtasks reach different watermarks.
  await send([a, 1], [a, 101], [b, 1], [b, 21], [c, 1], [c, 2], [c, 21])
  const three = fixture.member({ state, parallelism: 3 })
  await expectOutput(`${a} 0: 1`, `${b} 0: 1`, `${c} 0: 2`)
  const topics = await withAdmin(getKafkaBrokers(), (admin) => admin.listTopics())
  expect(topics.filter((topic) => topic.includes(fixture.name) && topic.includes('repartition'))).toEqual([])
  await send([a, 2])
  await expectOutput(`${a} 2: late`)
  await three.kill()

  // One subtask now has a and b: the same time is late for the first and not for the second.
  await send([a, 22], [b, 22])
  const two = fixture.member({ state, parallelism: 2 }, { IDLE_TIMEOUT_MS: '200' })
  await waitForAssignment([two], 2)
  // The idle partitions of b and c follow that of a, although another subtask reads c.
  await expectOutput(`${a} 22: late`, `${b} 20: 2`, `${c} 20: 1`)
  expect(await fixture.tool('state', 'get', fixture.name, a, '--state', state)).toContain(a)

  const grown = { topic: fixture.topic('in'), count: 4 }
  await withAdmin(getKafkaBrokers(), (admin) => admin.createPartitions({ topicPartitions: [grown] }))
  await expectExit(two, 2, 'has 4 partitions, and a keyBy declares the partitionCount 3')

  await send([a, 102], [b, 103], [c, 104], [a, 200])
  const regrouped = fixture.member({ state, parallelism: 2 }, { PARTITION_COUNT: '4', IDLE_TIMEOUT_MS: '200' })
  await expectOutput(`${a} 100: 2`, `${b} 100: 1`, `${c} 100: 1`)
  await stopAll(regrouped)
})
