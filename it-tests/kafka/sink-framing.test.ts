import { expect, test } from '@jest/globals'
import { kafkaSink } from 'millrace/kafka'
import { text } from '../../core/formats/index.ts'
import { createTopic, deleteTopic, getKafkaBrokers, waitFor, waitForCommitted, withAdmin } from '../support/index.ts'
import {
  acquireLog,
  createErrorMatcher,
  openSink,
  range,
  stopConnectorsAfterEach,
  writeAndCommit,
} from './test-support/harness.ts'

stopConnectorsAfterEach()

/** Enough bytes to be framed. Each starts with its key. */
const values = range(500).map((n) => `${n % 50} ${n} `.padEnd(100, String(n ** 3)))
const getKey = (value: string) => value.split(' ')[0] || null

/** Opens a sink, and discards its output until it knows its topic and frames batches. */
async function openFramingSink(topic: string, compression: 'none' | 'lz4' | 'gzip' = 'none') {
  const { send, writer, chunks } = await openSink(kafkaSink({ topic, format: text(), key: getKey, compression }))
  const sendCheckpoint = async (records: string[]) => {
    await send(records)
    await writer.snapshotState!(1)
    return chunks.splice(0)
  }
  await waitFor(async () => (await sendCheckpoint(values)).every(isFramed))
  return { send, sendCheckpoint }
}

function isFramed({ target }): boolean {
  return target.framing !== undefined
}

/** Checks that `topic` has `expected` in the partitions that a producer would choose, in order for each key. */
async function expectAsProduced(topic: string, partitions: number, expected: string[]) {
  const reference = await createTopic({ partitions })
  await writeAndCommit(
    kafkaSink({ topic: reference, format: text(), key: getKey, deliveryGuarantee: 'at-least-once' }),
    expected,
  )
  const readValues = async (name: string) => {
    const records = await waitForCommitted(name, expected.length)
    return Object.groupBy(
      records.map(({ partition, value }) => `${partition}/${value}`),
      (entry) => entry.split(' ')[0]!,
    )
  }
  expect(await readValues(topic)).toEqual(await readValues(reference))
}

test.each(['none', 'lz4'] as const)(
  'held records are framed with %s at the barrier, in order with small writes',
  async (compression) => {
    const topic = await createTopic({ partitions: 3 })
    const { send, sendCheckpoint } = await openFramingSink(topic, compression)
    await send(['1 first'])
    await send(values)
    expect((await send(values)).map(isFramed)).toEqual([false, true])
    const chunks = [...(await sendCheckpoint(values)), ...(await sendCheckpoint(['1 last']))]
    expect(chunks.map(isFramed)).toEqual([false, true, true, false])
    await (await acquireLog()).commit('1', chunks)
    await expectAsProduced(topic, 3, ['1 first', ...values, ...values, ...values, '1 last'])
  },
)

test('batches that were framed for fewer partitions are partitioned again', async () => {
  const topic = await createTopic({ partitions: 2 })
  const { sendCheckpoint } = await openFramingSink(topic, 'gzip')
  await withAdmin(getKafkaBrokers(), async (admin) => {
    await admin.createPartitions({ topicPartitions: [{ topic, count: 5 }] })
    await waitFor(async () => (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]!.partitions.length === 5)
  })
  await (await acquireLog()).commit('1', await sendCheckpoint(values))
  await expectAsProduced(topic, 5, values)
})

test('batches that were framed for a higher limit are split, and a refused record is named', async () => {
  const topic = await createTopic()
  const { sendCheckpoint } = await openFramingSink(topic, 'lz4')
  await deleteTopic(topic)
  await createTopic({ name: topic, config: { 'max.message.bytes': 2000, 'cleanup.policy': 'compact' } })
  const owner = await acquireLog()
  await owner.commit('1', await sendCheckpoint(values))
  await owner.commit('2', await sendCheckpoint(values))
  expect((await waitForCommitted(topic, 1000)).map(({ value }) => value)).toEqual([...values, ...values])
  await expect(owner.commit('3', await sendCheckpoint([...values, '']))).rejects.toMatchObject(
    createErrorMatcher('OUTPUT_REFUSED', /with no key .*[Cc]ompacted/),
  )
})

test('no records are held for a wrapper that forwards only write and flush', async () => {
  const topic = await createTopic()
  const { send } = await openSink(kafkaSink({ topic, format: text(), key: getKey }))
  await send(values)
  await (await acquireLog()).commit('1', await send(values))
  expect((await waitForCommitted(topic, 1000)).map(({ value }) => value)).toEqual([...values, ...values])
})
