import { describe, expect, test } from '@jest/globals'
import { kafkaSink } from 'millrace/kafka'
import type { Format } from '../../core/spi/format.ts'
import { FormatNotReady } from '../../core/util/errors.ts'
import { json, text } from '../../core/formats/index.ts'
import { createTopic, deleteTopic, startJavaClient, waitForCommitted } from '../support/index.ts'
import {
  writeAndCommit,
  createErrorMatcher,
  openSink,
  acquireLog,
  range,
  stopConnectorsAfterEach,
} from './test-support/harness.ts'

stopConnectorsAfterEach()

test('a key is written to the partition that the Java producer chooses', async () => {
  const [millraceTopic, javaTopic] = [await createTopic({ partitions: 7 }), await createTopic({ partitions: 7 })]
  const keys = ['', ...range(200).map((n) => `${'é€k'.repeat(n % 9)}${n}`)]
  await writeAndCommit(kafkaSink({ topic: millraceTopic, format: text(), key: (key) => key }), keys)
  const java = await startJavaClient()
  const positions = await java
    .producer()
    .then((producer) =>
      producer.send(
        javaTopic,
        keys.map((key) => ({ key, value: key })),
      ),
    )
    .finally(() => java.stop())
  const written = await waitForCommitted(millraceTopic, keys.length)
  expect(new Map(written.map(({ value, partition }) => [value, partition]))).toEqual(
    new Map(keys.map((key, index) => [key, positions[index]!.partition])),
  )
})

test('records wait in order for a format that is not ready, as they were when written', async () => {
  const topic = await createTopic()
  let isReady = false
  const format: Format<{ n: number }> = {
    ...json(),
    encode(value, context) {
      if (value.n === 1 && !isReady) throw new FormatNotReady(Promise.resolve().then(() => void (isReady = true)))
      context.headers().schema = Buffer.from('7')
      return JSON.stringify(value)
    },
  }
  const { writer, send } = await openSink(kafkaSink({ topic, format }))
  for (const record = { n: 0 }; record.n < 3; record.n++) writer.write(record, undefined)
  await (await acquireLog()).commit('1', await send([]))
  expect(await waitForCommitted(topic, 3)).toMatchObject(
    range(3).map((n) => ({ value: `{"n":${n}}`, headers: { schema: '7' } })),
  )
})

test('a topic that is recreated with fewer partitions gets its records after a recovery', async () => {
  const topic = await createTopic({ partitions: 4 })
  const { send } = await openSink(kafkaSink({ topic, format: text(), key: (value) => value }))
  const owner = await acquireLog()
  await owner.commit('one', await send(['old']))
  await deleteTopic(topic)
  await createTopic({ name: topic })
  const values = range(20).map(String)
  await expect(owner.commit('two', await send(values))).rejects.toMatchObject(
    createErrorMatcher('TRANSACTION_ABORTED', 'deleted and created again'),
  )
  expect(await owner.log.recover()).toBe('one')
  await owner.commit('two', await send(values))
  expect((await waitForCommitted(topic, 20)).map(({ value }) => value)).toEqual(values)
})

describe.each(['exactly-once', 'at-least-once'] as const)('%s', (deliveryGuarantee) => {
  test('topic, key, headers, timestamp, partition and tombstone are chosen for each record', async () => {
    const topics = [await createTopic({ partitions: 3 }), await createTopic({ partitions: 3 })]
    const now = Date.now()
    const sink = kafkaSink({
      deliveryGuarantee,
      topic: (n: number) => topics[n % 2]!,
      format: json<{ n: number }>(),
      value: (n) => (n === 2 ? null : { n }),
      key: (n) => (n === 1 ? undefined : n),
      headers: (n) => ({ größe: `é${n}`, none: null, skipped: undefined }),
      timestamp: (n) => new Date(now - n * 1e9),
      partition: (n) => n,
    })
    await writeAndCommit(sink, [0, 1, 2])
    const record = (n: number) => ({
      partition: n,
      offset: 0,
      timestamp: now - n * 1e9,
      headers: { größe: `é${n}`, none: null },
    })
    expect(await waitForCommitted(topics[0]!, 2)).toEqual([
      { ...record(0), key: '0', value: '{"n":0}' },
      { ...record(2), key: '2', value: null },
    ])
    expect(await waitForCommitted(topics[1]!, 1)).toEqual([{ ...record(1), key: null, value: '{"n":1}' }])
    await expect(writeAndCommit(sink, [3])).rejects.toMatchObject(
      createErrorMatcher('OUTPUT_REFUSED', 'partition 3, which does not exist'),
    )
  })

  test("batches shrink to the topic's limit, and one record over it is named", async () => {
    const topic = await createTopic({ config: { 'max.message.bytes': 5000 } })
    const sink = kafkaSink({ topic, format: text(), key: (value) => value.slice(0, 4), deliveryGuarantee })
    const values = range(300).map((n) => `${n}`.padEnd(100 + n * 10, '.'))
    await writeAndCommit(sink, values)
    expect((await waitForCommitted(topic, 300)).map(({ value }) => value)).toEqual(values)
    await expect(writeAndCommit(sink, ['fine', 'huge'.repeat(2000)])).rejects.toMatchObject(
      createErrorMatcher(
        'OUTPUT_REFUSED',
        new RegExp(`80\\d\\d bytes with key "huge" for topic '${topic}'.*max.message.bytes`),
      ),
    )
  })

  test('a record that the topic rejects is named', async () => {
    const topic = await createTopic({ config: { 'cleanup.policy': 'compact' } })
    const sink = kafkaSink({ topic, format: text(), key: (value) => value || null, deliveryGuarantee })
    await expect(writeAndCommit(sink, ['a', ''])).rejects.toMatchObject(
      createErrorMatcher('OUTPUT_REFUSED', /with no key .*[Cc]ompacted/),
    )
  })
})
