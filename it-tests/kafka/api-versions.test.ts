import { connect } from 'node:net'
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals'
import { text } from 'millrace'
import { kafkaSink, kafkaSource, kafkaStorage } from 'millrace/kafka'
import { ApiVersions, Metadata } from '../../connectors/kafka/client/apis/cluster.ts'
import { Fetch, ListOffsets, Produce } from '../../connectors/kafka/client/apis/records.ts'
import { InitProducerId } from '../../connectors/kafka/client/apis/transactions.ts'
import { getEncoding, RequestWriter } from '../../connectors/kafka/client/wire.ts'
import { ByteReader } from '../../core/util/bytes.ts'
import { openStorage } from '../../state/storage/open.ts'
import {
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  produce,
  readCommitted,
  startFaultProxy,
} from '../support/index.ts'
import {
  acquireLog,
  createErrorMatcher,
  openSink,
  openSource,
  stopConnectorsAfterEach,
} from './test-support/harness.ts'

// The broker is Apache Kafka. A proxy lowers the versions that it advertises to those of another server.

const APIS = { Produce, Fetch, ListOffsets, Metadata, InitProducerId }
/** From the request handlers in Redpanda's source. It has the highest version that Millrace sends of every other API. */
const MAX_VERSIONS = {
  'Redpanda 26.2': { Produce: 7, Fetch: 13, ListOffsets: 6, Metadata: 12, InitProducerId: 3 },
  'Redpanda 25.3': { Produce: 7, Fetch: 13, ListOffsets: 5, Metadata: 12, InitProducerId: 3 },
  'Redpanda 25.2': { Produce: 7, Fetch: 11, ListOffsets: 4, Metadata: 8, InitProducerId: 3 },
  'Redpanda 24.1': { Produce: 7, Fetch: 11, ListOffsets: 4, Metadata: 7, InitProducerId: 3 },
  'the versions in between': { Produce: 8, Fetch: 12, ListOffsets: 5, Metadata: 10, InitProducerId: 4 },
}
/** The size and the correlation id. */
const HEADER_BYTES = 8

stopConnectorsAfterEach()
let proxy
beforeAll(async () => void (proxy = await startFaultProxy(Number(getKafkaBrokers().split(':')[1]))))
afterAll(() => proxy.stop())

/** Returns the setup of a client that sees `maxVersions`, and the versions that it then sends, by API name. */
function limitVersions(maxVersions) {
  const sentVersions = {}
  const findApiName = (key) => Object.keys(APIS).find((name) => APIS[name].key === key)
  proxy.intercept((chunk, direction) => {
    const name = direction === 'request' && chunk.includes('millrace', 14) && findApiName(chunk.readInt16BE(4))
    if (name) sentVersions[name] = Math.max(sentVersions[name] ?? 0, chunk.readInt16BE(6))
    return 'pass'
  })
  proxy.rewriteReplies((frame) => {
    // ApiVersions is the first request of each connection.
    if (frame.readInt32BE(4) !== 0) return frame
    const encoding = getEncoding(ApiVersions, ApiVersions.version)
    const response = ApiVersions.response.read(new ByteReader(frame.subarray(HEADER_BYTES)), encoding)
    for (const api of response.apis) api.maxVersion = maxVersions[findApiName(api.key)] ?? api.maxVersion
    const writer = new RequestWriter()
    writer.raw(frame.subarray(0, HEADER_BYTES))
    ApiVersions.response.write(writer, response, encoding)
    writer.buffer.writeInt32BE(writer.length - 4)
    return writer.view()
  })
  const socketFactory = ({ onConnect }) => connect({ host: '127.0.0.1', port: proxy.port, noDelay: true }, onConnect)
  return { setup: { kafka: { socketFactory } }, sentVersions }
}

describe.each(Object.entries(MAX_VERSIONS))('with the API versions of %s', (_, maxVersions) => {
  test('transactions, sources and checkpoint storage work', async () => {
    const { setup, sentVersions } = limitVersions(maxVersions)
    const [topic, jobName] = [await createTopic({ partitions: 2 }), createUniqueName('job')]
    const sink = await openSink(kafkaSink({ topic, format: text(), key: (value) => value, compression: 'zstd' }), setup)
    const first = await acquireLog({ ...setup, jobName })
    await first.commit('first', await sink.send(['a', 'b', 'c']))
    await first.write(await sink.send(['aborted']))
    const second = await acquireLog({ ...setup, jobName })
    expect(second.marker).toBe('first')
    await expect(first.commit('fenced')).rejects.toMatchObject({ code: 'FENCED' })
    await second.commit('second', await sink.send(['d']))
    expect((await readCommitted(topic)).map(({ value }) => String(value)).sort()).toEqual(['a', 'b', 'c', 'd'])

    const source = await openSource(kafkaSource({ topic, format: text(), stoppingOffsets: 'latest' }), setup)
    expect((await source.readToEnd()).map(String).sort()).toEqual(['a', 'b', 'c', 'd'])

    const storage = await openStorage(kafkaStorage(), source.context)
    await storage.create(`${jobName}/file`, Buffer.alloc(20_000, 1))
    expect((await storage.read(`${jobName}/file`)).equals(Buffer.alloc(20_000, 1))).toBe(true)
    expect(sentVersions).toEqual(maxVersions)
  })
})

test('a source resumes when its server gains topic ids, and when it loses them', async () => {
  const topic = await createTopic()
  let restored
  for (const server of ['Redpanda 25.2', 'Redpanda 25.3', 'Redpanda 25.2']) {
    await produce(topic, [server])
    const { setup } = limitVersions(MAX_VERSIONS[server])
    const source = await openSource(kafkaSource({ topic, format: text() }), { ...setup, restored })
    expect(await source.readBacklog()).toEqual([server])
    restored = await source.checkpoint()
    expect(restored.offsets).toHaveLength(1)
    source.crash()
  }
})

test('a server below the lowest version is refused with both ranges', async () => {
  const { setup } = limitVersions({ Metadata: 5 })
  await expect(openSource(kafkaSource({ topic: 'any', format: text() }), setup)).rejects.toMatchObject(
    createErrorMatcher(
      'REQUEST_REFUSED',
      'versions 0 to 5 of Metadata, and Millrace needs one of the versions 7 to 12',
    ),
  )
})
