import { expect, test } from '@jest/globals'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { Fetch, READ_COMMITTED } from '../../connectors/kafka/client/apis/records.ts'
import type { Topics } from '../../connectors/kafka/client/topics.ts'
import { createFetchRequest } from '../../connectors/kafka/fetch/session.ts'
import { text } from '../../core/formats/index.ts'
import { createTopic, produce, setClientQuota, createUniqueName, waitFor, waitForCommitted } from '../support/index.ts'
import { writeAndCommit, openSource, acquireLog, range, stopConnectorsAfterEach } from './test-support/harness.ts'
import { readWithTool, withTopics } from './test-support/protocol.ts'

stopConnectorsAfterEach()

const BYTE_RATE = 100_000
const values = range(3).map((index) => String(index).repeat(40_000))

async function isFetchThrottled(topics: Topics, topic: string): Promise<boolean> {
  const [info] = await topics.refresh([topic])
  const origin = { topic, topicId: info!.id, partition: 0 }
  const { leader, leaderEpoch } = topics.getLeader(origin)
  const request = createFetchRequest([[origin, { offset: 0, maxBytes: BYTE_RATE, leaderEpoch }]], READ_COMMITTED)
  return (await topics.cluster.sendTo(leader, Fetch, request)).throttleTime > 0
}

test('recovery, tools and sources retry under a consumer quota', async () => {
  const setup = { kafka: { clientId: createUniqueName('client') } }
  await setClientQuota(setup.kafka.clientId, { consumer_byte_rate: BYTE_RATE })
  const topic = await createTopic()
  for (const value of values) await produce(topic, [value])
  const owner = await acquireLog()
  await owner.commit(values[0]!.repeat(3))
  // Uses up the quota, so that any larger fetch is throttled next.
  await withTopics(setup, async (topics) => {
    await waitFor(async () => {
      for (let count = 0; count < 20; count++) if (await isFetchThrottled(topics, topic)) return true
      return false
    })
  })

  const source = kafkaSource({ topic, format: text(), stoppingOffsets: 'latest' })
  const results = await Promise.all([
    acquireLog({ ...setup, jobName: owner.jobName }).then(({ marker }) => marker),
    readWithTool(topic, setup),
    openSource(source, setup).then((opened) => opened.readToEnd()),
  ])
  expect(results).toEqual([values[0]!.repeat(3), values, values])
})

test('a producer quota that throttles for longer than requestTimeout delays output, and repeats none', async () => {
  const setup = { kafka: { clientId: createUniqueName('client'), requestTimeout: '1s' } } as const
  const topic = await createTopic()
  await setClientQuota(setup.kafka.clientId, { producer_byte_rate: BYTE_RATE })
  const output = range(30).map((index) => String(index % 10).repeat(40_000))
  await writeAndCommit(kafkaSink({ topic, format: text() }), output, setup)
  expect((await waitForCommitted(topic, output.length)).map(({ value }) => value)).toEqual(output)
})
