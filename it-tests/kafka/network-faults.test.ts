import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { Fetch, Produce } from '../../connectors/kafka/client/apis/records.ts'
import { EndTxn, InitProducerId } from '../../connectors/kafka/client/apis/transactions.ts'
import { Cluster } from '../../connectors/kafka/client/cluster.ts'
import { Coordinator } from '../../connectors/kafka/client/coordinator.ts'
import { fetchGroupOffsets } from '../../connectors/kafka/client/group-offsets.ts'
import { getEncoding, RequestWriter } from '../../connectors/kafka/client/wire.ts'
import { ByteReader } from '../../core/util/bytes.ts'
import { text } from '../../core/formats/index.ts'
import { findFreePort, startKafka, type KafkaCluster } from '../services/index.ts'
import { createTopic, produce, createUniqueName, waitFor, waitForCommitted, type FaultProxy } from '../support/index.ts'
import {
  createContext,
  createErrorMatcher,
  openSink,
  openSource,
  acquireLog,
  range,
  stopConnectorsAfterEach,
} from './test-support/harness.ts'
import { describeProducers, describeTransaction, isApiRequest, readWithTool } from './test-support/protocol.ts'

stopConnectorsAfterEach()

let kafka: KafkaCluster
let proxy: FaultProxy
/** Millrace connects through the proxy, and the verifying clients connect directly. */
const proxied = { brokers: '' }
const direct = { brokers: '' }

beforeAll(async () => {
  const config = {
    'auto.create.topics.enable': true,
    'offsets.topic.replication.factor': 3,
    'producer.id.expiration.ms': 3000,
    'producer.id.expiration.check.interval.ms': 200,
    'transactional.id.expiration.ms': 3000,
    'transaction.remove.expired.transaction.cleanup.interval.ms': 200,
  }
  kafka = await startKafka({ proxied: true, config })
  proxy = kafka.proxies[0]!
  proxied.brokers = kafka.brokers
  direct.brokers = kafka.directBrokers
})
afterAll(() => kafka.stop())
afterEach(() => proxy.heal())

const waitForValues = async (topic: string, count: number) =>
  (await waitForCommitted(topic, count, direct)).map(({ value }) => value)

/** The broker handles the next such request, but its reply never arrives. */
function dropNextResponse(api: { key: number }, action: 'cut' | 'drop' = 'cut') {
  const fault = { wasInjected: false }
  let targetConnection: number | undefined
  proxy.intercept((chunk, direction, connection) => {
    if (direction === 'request' && isApiRequest(api, chunk)) targetConnection ??= connection
    if (direction === 'request' || connection !== targetConnection) return 'pass'
    fault.wasInjected = true
    return action
  })
  return fault
}

const getStatus = (jobName: string) => describeTransaction(jobName, direct)
const listProducers = (topic: string) => describeProducers({ topic, partition: 0 }, direct)

test.each([
  ['a produce', Produce, 'cut'],
  ['a produce, silently,', Produce, 'drop'],
  ['a commit', EndTxn, 'cut'],
] as const)('losing the reply to %s leaves no duplicate and no gap', async (_, api, action) => {
  const topic = await createTopic(direct)
  const { send } = await openSink(kafkaSink({ topic, format: text() }), proxied)
  const owner = await acquireLog({ ...proxied, kafka: { requestTimeout: action === 'drop' ? '1s' : '30s' } })
  await owner.commit('one', await send(['a']))
  const { epoch } = await getStatus(owner.jobName)
  const fault = dropNextResponse(api, action)
  await owner.commit('two', await send(['b', 'c']))
  await owner.commit('three', await send(['d']))

  expect(fault.wasInjected).toBe(true)
  expect(await waitForValues(topic, 4)).toEqual(['a', 'b', 'c', 'd'])
  // So that a late copy of the commit cannot end the next transaction.
  if (api === EndTxn) expect((await getStatus(owner.jobName)).epoch).toBeGreaterThan(epoch)
})

test('a recovery that overtakes a commit finds its outcome, and later output is not disturbed', async () => {
  const topic = await createTopic(direct)
  const { send } = await openSink(kafkaSink({ topic, format: text() }), proxied)
  const owner = await acquireLog(proxied)
  const fault = dropNextResponse(EndTxn, 'drop')
  const overtaken = owner.commit('one', await send(['a'])).catch((error) => error)
  await waitFor(() => fault.wasInjected)
  const recovering = owner.log.recover()
  proxy.cut()
  expect(await recovering).toBe('one')
  await owner.write(await send(['b']))
  expect(await overtaken).toMatchObject({ code: 'TRANSACTION_ABORTED' })
  await owner.commit('two')
  expect(await waitForValues(topic, 2)).toEqual(['a', 'b'])
})

test('losing the reply to a change of epoch is not mistaken for fencing', async () => {
  const owner = await acquireLog(proxied)
  await owner.commit('one')
  const fault = dropNextResponse(InitProducerId)
  expect(await owner.log.recover()).toBe('one')
  expect(fault.wasInjected).toBe(true)
})

test('an at-least-once sink does not repeat a batch whose reply was lost', async () => {
  const topic = await createTopic(direct)
  const { send, writer } = await openSink(
    kafkaSink({ topic, format: text(), deliveryGuarantee: 'at-least-once' }),
    proxied,
  )
  const fault = dropNextResponse(Produce)
  for (const value of ['a', 'b']) {
    await send([value])
    await writer.snapshotState!(1)
  }
  expect(fault.wasInjected).toBe(true)
  expect(await waitForValues(topic, 2)).toEqual(['a', 'b'])
})

test('requests are retried during an outage, with a warning', async () => {
  const [input, output] = [await createTopic(direct), await createTopic(direct)]
  const source = await openSource(kafkaSource({ topic: input, format: text() }), proxied)
  const { send } = await openSink(kafkaSink({ topic: output, format: text() }), proxied)
  const owner = await acquireLog(proxied)
  proxy.refuse()
  await produce(input, ['in'], direct)
  const committing = owner.commit('one', await send(['out']))
  await waitFor(() => [source, owner].every(({ warnings }) => warnings.join().includes('Waiting for Kafka')))
  proxy.heal()
  await committing
  expect(await source.read(1)).toEqual(['in'])
  expect(await waitForValues(output, 1)).toEqual(['out'])
})

test('an expired transactional id is reacquired with no loss, unless a successor has committed meanwhile', async () => {
  const topic = await createTopic(direct)
  const { send } = await openSink(kafkaSink({ topic, format: text() }), direct)
  const owners = await Promise.all(range(5).map(() => acquireLog(direct)))
  const [writing, recovering, overtaken, ...replaced] = owners
  await writing.commit('one', await send(['a']))
  await recovering.commit('one')
  for (const { jobName } of replaced) await (await acquireLog({ ...direct, jobName })).commit('successor')
  for (const { jobName } of owners) await waitFor(async () => (await getStatus(jobName)).error !== 0)

  const successor = await acquireLog({ ...direct, jobName: overtaken.jobName })
  await successor.write(await send(['b']))
  for (const zombie of [overtaken, replaced[0]]) {
    await expect(zombie.commit('zombie', await send(['zombie']))).rejects.toMatchObject({ code: 'FENCED' })
  }
  await expect(replaced[1].log.recover()).rejects.toMatchObject({ code: 'FENCED' })
  await successor.commit('one')
  await writing.commit('two', await send(['c']))
  expect([await writing.log.peek(), await recovering.log.recover()]).toEqual(['two', 'one'])
  expect(await waitForValues(topic, 3)).toEqual(['a', 'b', 'c'])
})

test('both guarantees keep writing to an idle partition on which their producer ids have expired', async () => {
  const topic = await createTopic(direct)
  const exactlyOnce = await openSink(kafkaSink({ topic, format: text() }), direct)
  const atLeastOnce = await openSink(kafkaSink({ topic, format: text(), deliveryGuarantee: 'at-least-once' }), direct)
  const owner = await acquireLog(direct)
  async function writeBoth(value: string): Promise<void> {
    await owner.commit(value, await exactlyOnce.send([value]))
    await atLeastOnce.send([value.toUpperCase()])
    await atLeastOnce.writer.snapshotState!(1)
  }
  await writeBoth('a')
  expect(await listProducers(topic)).not.toEqual([])
  await waitFor(async () => (await owner.commit('idle'), (await listProducers(topic)).length === 0))
  await writeBoth('b')
  await writeBoth('c')
  expect(await waitForValues(topic, 6)).toEqual(['a', 'A', 'b', 'B', 'c', 'C'])
})

/** Removes the records from every other fetch response that has `text`, as a slow read from tiered storage does. */
function emptyMatchingFetches(text: string) {
  const fault = { count: 0 }
  const HEADER_BYTES = 9
  let isNextEmptied = true
  proxy.rewriteReplies((chunk) => {
    if (!chunk.includes(text) || (isNextEmptied = !isNextEmptied)) return chunk
    const encoding = getEncoding(Fetch, Fetch.version)
    const response = Fetch.response.read(new ByteReader(chunk.subarray(HEADER_BYTES)), encoding)
    for (const partition of response.topics.flatMap(({ partitions }) => partitions)) partition.records = Buffer.alloc(0)
    const writer = new RequestWriter()
    writer.raw(chunk.subarray(0, HEADER_BYTES))
    Fetch.response.write(writer, response, encoding)
    const frame = Buffer.concat(writer.toBuffers())
    frame.writeInt32BE(frame.length - 4)
    fault.count++
    return frame
  })
  return fault
}

test('an empty fetch before the end of a range is retried by tools, sources and recovery', async () => {
  const topic = await createTopic(direct)
  await produce(topic, ['payload'], direct)
  const owner = await acquireLog(direct)
  await owner.commit('payload')
  const fault = emptyMatchingFetches('payload')
  expect(await readWithTool(topic, proxied)).toEqual(['payload'])
  const source = await openSource(kafkaSource({ topic, format: text(), stoppingOffsets: 'latest' }), proxied)
  expect(await source.readToEnd()).toEqual(['payload'])
  expect((await acquireLog({ ...proxied, jobName: owner.jobName })).marker).toBe('payload')
  expect(fault.count).toBeGreaterThanOrEqual(3)
})

test('a batch that was corrupted in transit is rejected', async () => {
  const topic = await createTopic(direct)
  await produce(topic, ['genuine'], direct)
  proxy.intercept((chunk) => {
    if (chunk.includes('genuine')) chunk.write('G', chunk.indexOf('genuine'))
    return 'pass'
  })
  const source = await openSource(kafkaSource({ topic, format: text() }), proxied)
  await expect(source.read(1)).rejects.toMatchObject(createErrorMatcher('CORRUPT_INPUT', /partition 0, offset 0 .*CRC/))
})

test('a missing topic is created for a sink where the broker allows it, but never for a source', async () => {
  const topic = createUniqueName('new')
  await expect(openSource(kafkaSource({ topic, format: text() }), direct)).rejects.toMatchObject({ code: 'NOT_FOUND' })
  const { send } = await openSink(kafkaSink({ topic, format: text() }), direct)
  await (await acquireLog(direct)).commit('one', await send(['a']))
  expect(await waitForValues(topic, 1)).toEqual(['a'])
})

test('the marker topic is created though the cluster refuses the settings that only tune it', async () => {
  let wasInjected = false
  proxy.intercept((chunk, direction) => {
    if (direction !== 'request' || !chunk.includes('4194304')) return 'pass'
    chunk.write('0000001', chunk.indexOf('4194304'))
    wasInjected = true
    return 'pass'
  })
  const owner = await acquireLog(proxied)
  await owner.commit('one')
  expect([wasInjected, await owner.log.peek()]).toEqual([true, 'one'])
})

test('the error for a single broker with the default coordinator replication factor names the setting', async () => {
  const partition = { topic: await createTopic(direct), partition: 0 }
  const request = Cluster.connect(createContext(direct).context, (cluster) =>
    fetchGroupOffsets(new Coordinator(cluster, 'group', 'group'), [partition]),
  )
  await expect(request).rejects.toMatchObject(
    createErrorMatcher('UNREACHABLE', 'offsets.topic.replication.factor to 1'),
  )
})

test('at start-up one live broker is enough, and none is one clear error', async () => {
  const closed = `127.0.0.1:${await findFreePort()}`
  const source = kafkaSource({ topic: await createTopic(direct), format: text() })
  await openSource(source, { brokers: `${closed},${direct.brokers}` })
  await expect(openSource(source, { brokers: closed })).rejects.toMatchObject(
    createErrorMatcher('UNREACHABLE', new RegExp(`Cannot reach Kafka at ${closed} .*ECONNREFUSED.*--brokers`)),
  )
})
