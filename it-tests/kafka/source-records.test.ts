import { afterAll, beforeAll, describe, expect, test } from '@jest/globals'
import { kafkaRecordSource, kafkaSink, kafkaSource } from 'millrace/kafka'
import type { Format } from '../../core/spi/format.ts'
import { FormatNotReady } from '../../core/util/errors.ts'
import { bytes, json, text } from '../../core/formats/index.ts'
import {
  createTopic,
  produce,
  readCommitted,
  startJavaClient,
  createUniqueName,
  waitFor,
  type JavaClient,
} from '../support/index.ts'
import {
  writeAndCommit,
  createErrorMatcher,
  openSource,
  acquireLog,
  range,
  stopConnectorsAfterEach,
} from './test-support/harness.ts'

stopConnectorsAfterEach()

let java: JavaClient
beforeAll(async () => void (java = await startJavaClient()))
afterAll(() => java.stop())

const createTransactionalProducer = () => java.producer({ 'transactional.id': createUniqueName('writer') })
const createTextSource = (topic: string, options = {}) => kafkaSource({ topic, format: text(), ...options })

describe('transactions', () => {
  test('emits only committed records, from any start offset among interleaved transactions', async () => {
    const topic = await createTopic()
    const [a, b] = [await createTransactionalProducer(), await createTransactionalProducer()]
    const send = (producer: typeof a, value: string) => producer.send(topic, [{ key: Buffer.alloc(4), value }])
    await a.begin()
    await b.begin()
    for (const producer of [a, b, a, b]) await send(producer, 'aborted')
    await a.abort()
    await a.begin()
    await send(a, 'one')
    await send(b, 'aborted')
    await b.abort()
    await send(a, 'two')
    await a.commit()
    await b.begin()
    const [last] = await send(b, 'aborted')
    await b.abort()

    const expected = await waitFor(async () => {
      const records = await readCommitted(topic)
      return records.length === 2 && records
    })
    for (const offset of range(last!.offset + 2)) {
      const opened = await openSource(createTextSource(topic, { startingOffsets: [{ topic, partition: 0, offset }] }))
      const values = expected.filter((record) => record.offset >= offset).map(({ value }) => value)
      expect(await opened.readBacklog()).toEqual(values)
      opened.crash()
    }
  })

  test('the backlog reaches past a transaction that is open, and is empty for an empty topic', async () => {
    const topic = await createTopic()
    expect(await (await openSource(createTextSource(topic))).readBacklog()).toEqual([])
    const open = await createTransactionalProducer()
    await open.begin()
    await open.send(topic, [{ value: 'never' }])
    await produce(topic, ['rule'])
    const opened = await openSource(createTextSource(topic))
    await opened.readUntil(() => opened.partitions.get(`${topic}-0`)!.caughtUp)
    expect(opened.reader.hasReadBacklog!()).toBe(false)
    await opened.readUntil(() => opened.warnings.length > 0)
    expect(opened.warnings).toEqual([
      expect.stringContaining(`open transaction at topic '${topic}', partition 0, offset 0`),
    ])
    await open.abort()
    expect(await opened.readBacklog()).toEqual(['rule'])
  })
})

describe('records', () => {
  test('are emitted with their metadata, as plain data', async () => {
    const topic = await createTopic()
    const timestamp = Date.now() - 5000
    const headers = Object.fromEntries([
      ['__proto__', 'é'],
      ['none', null],
    ])
    await (
      await java.producer()
    ).send(topic, [
      { key: 'k', value: '1', timestamp, headers },
      { key: 'gone', value: null, timestamp: timestamp - 70_000 },
      { value: '2', timestamp },
    ])
    const records = await (await openSource(kafkaRecordSource({ topic, format: json() }))).readBacklog()
    const createMetadata = (offset: number) => ({ topic, partition: 0, offset, timestamp, headers: {} })
    expect(Object.entries(records[0]!.headers)).toEqual([
      ['__proto__', Buffer.from('é')],
      ['none', null],
    ])
    expect(records).toEqual([
      { ...createMetadata(0), key: 'k', value: 1, headers: expect.anything() },
      { ...createMetadata(1), key: 'gone', value: null, timestamp: timestamp - 70_000 },
      { ...createMetadata(2), key: null, value: 2 },
    ])
    const values = await openSource(kafkaSource({ topic, format: json() }))
    expect(await values.readBacklog()).toEqual([1, 2])
    expect(values.counts).toEqual({ kafka_tombstones: 1 })
  })

  test("carry the broker's time where the topic says so", async () => {
    const topic = await createTopic({ config: { 'message.timestamp.type': 'LogAppendTime' } })
    await (
      await java.producer()
    ).send(
      topic,
      [1, 2].map((timestamp) => ({ key: Buffer.of(0xff), value: 'v', timestamp })),
    )
    const source = kafkaRecordSource({ topic, format: text(), keyFormat: bytes() })
    const expected = (await readCommitted(topic)).map(({ timestamp }) => ({ timestamp, key: Buffer.of(0xff) }))
    expect(await (await openSource(source)).readBacklog()).toMatchObject(expected)
  })

  test('a compacted topic is read across its gaps, to a lag of 0', async () => {
    const config = { 'cleanup.policy': 'compact', 'segment.ms': 100, 'min.cleanable.dirty.ratio': 0.01 }
    const topic = await createTopic({ config })
    const producer = await createTransactionalProducer()
    const write = async (...keys: string[]) => {
      await producer.begin()
      await producer.send(
        topic,
        keys.map((key) => ({ key, value: key })),
      )
      await producer.commit()
    }
    await write('a', 'b', 'b', 'b')
    await write('c', 'c')
    await write('b', 'c', 'c')
    await waitFor(async () => {
      await produce(topic, [{ key: 'roll', value: 'roll' }])
      return (await readCommitted(topic)).filter(({ key }) => key !== 'roll').length === 3
    })
    const opened = await openSource(createTextSource(topic))
    expect((await opened.readBacklog()).filter((value) => value !== 'roll')).toEqual(['a', 'b', 'c'])
    expect(opened.partitions.get(`${topic}-0`)).toMatchObject({ lag: 0, caughtUp: true })
  })

  test('batches that are larger than a fetch, or truncated by it, are read whole and in order', async () => {
    const topic = await createTopic({ partitions: 2, config: { 'max.message.bytes': 20 << 20 } })
    const sizes = [900_000, 900_001, 900_002, 6 << 20, 10]
    const values = sizes.map((size) => 'x'.repeat(size))
    for (const partition of [0, 1]) await produce(topic, values, { partition })
    const records = await (await openSource(kafkaRecordSource({ topic, format: text() }))).readBacklog()
    for (const partition of [0, 1]) {
      expect(records.filter((each) => each.partition === partition).map(({ value }) => value!.length)).toEqual(sizes)
    }
  })

  test('a paused partition is left out, and its backlog does not starve the others', async () => {
    const topic = await createTopic({ partitions: 40 })
    const [padding, perPartition] = ['x'.repeat(200_000), 8]
    const written = range(40 * perPartition).map((n) => ({ n, padding }))
    await writeAndCommit(kafkaSink({ topic, format: json(), partition: ({ n }: { n: number }) => n % 40 }), written)
    const opened = await openSource(kafkaSource({ topic, format: json<{ n: number }>() }))
    for (const [name, partition] of opened.partitions) partition.paused = name !== `${topic}-39`
    expect((await opened.read(perPartition)).map(({ n }) => n % 40)).toEqual(Array(perPartition).fill(39))
    for (const partition of opened.partitions.values()) partition.paused = false
    opened.context.wake()
    expect((await opened.readBacklog()).map(({ n }) => n).sort((a, b) => a - b)).toEqual(range(written.length))
  })

  test('the partition that is furthest behind in event time is read first', async () => {
    const topic = await createTopic({ partitions: 3 })
    for (const partition of range(3)) await produce(topic, [String(partition)], { partition })
    const opened = await openSource(createTextSource(topic))
    const partitions = range(3).map((partition) => opened.partitions.get(`${topic}-${partition}`)!)
    for (const partition of partitions) partition.paused = true
    await opened.readUntil(() => partitions.every(({ lag }) => lag === 1))
    partitions.forEach((partition, index) => Object.assign(partition, { paused: false, lead: [20, 30, 10][index] }))
    opened.context.wake()
    expect(await opened.read(3)).toEqual(['2', '0', '1'])
  })

  test('a record waits for its format, and is then read once', async () => {
    const topic = await createTopic()
    await produce(topic, ['a', 'b', 'c'])
    let finishLookup: (() => void) | undefined
    const format: Format<string> = {
      ...text(),
      decode(...args) {
        const value = text().decode(...args)
        if (value === 'b' && !finishLookup) throw new FormatNotReady(new Promise((resolve) => (finishLookup = resolve)))
        return value
      },
    }
    const opened = await openSource(kafkaSource({ topic, format }))
    await opened.readUntil(() => finishLookup)
    expect((await opened.checkpoint()).offsets).toMatchObject([{ topic, partition: 0, offset: 1 }])
    finishLookup!()
    expect(await opened.readBacklog()).toEqual(['a', 'b', 'c'])
  })
})

describe('bad records', () => {
  test('stop the job with their position and the remedy', async () => {
    const topic = await createTopic()
    await produce(topic, ['1', '{bad', '2'])
    await expect((await openSource(kafkaSource({ topic, format: json() }))).readBacklog()).rejects.toMatchObject(
      createErrorMatcher('BAD_RECORD', new RegExp(`'${topic}', partition 0, offset 1: .*deadLetterTopic`)),
    )
  })

  test('say so when it is the key that does not decode', async () => {
    const topic = await createTopic()
    await produce(topic, [{ key: Buffer.of(0xff), value: '1' }])
    await expect((await openSource(kafkaRecordSource({ topic, format: json() }))).readBacklog()).rejects.toMatchObject(
      createErrorMatcher('BAD_RECORD', 'offset 0: keyFormat refused its key: not valid UTF-8'),
    )
  })

  test('go to the dead-letter topic as they were, with their position and the reason', async () => {
    const [topic, deadLetterTopic] = [await createTopic(), await createTopic()]
    const raw = Buffer.from('{bad\xff', 'latin1')
    await produce(topic, ['1', { key: 'k', value: raw }, '2', '3'], { headers: { trace: 't' } })
    const opened = await openSource(kafkaSource({ topic, format: json(), deadLetterTopic }))
    opened.hooks.onEmit = (value) => value === 3 && opened.reader.reject!('why '.repeat(1e6))
    expect(await opened.readBacklog()).toEqual([1, 2, 3])
    await (await acquireLog()).commit('1', opened.chunks)

    expect((await readCommitted(deadLetterTopic, { encoding: 'hex' }))[0]!.value).toBe(raw.toString('hex'))
    const origin = { trace: 't', 'millrace-topic': topic, 'millrace-partition': '0', 'millrace-operator': 'operator' }
    expect(await readCommitted(deadLetterTopic)).toMatchObject([
      { key: 'k', headers: { ...origin, 'millrace-offset': '1', 'millrace-reason': expect.stringContaining('UTF-8') } },
      { key: null, value: '3', headers: { 'millrace-offset': '3', 'millrace-reason': `${'why '.repeat(250)}…` } },
    ])
  })

  test('do not include those whose handler throws', async () => {
    const topic = await createTopic()
    await produce(topic, ['1'])
    const opened = await openSource(createTextSource(topic, { deadLetterTopic: await createTopic() }))
    opened.hooks.onEmit = () => {
      throw new Error('handler')
    }
    await expect(opened.readBacklog()).rejects.toThrow('handler')
    expect(opened.chunks).toEqual([])
  })
})

describe.each(['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const)('compression %s', (compression) => {
  const values = range(3000).map((n) => `wasserstand ${n} ≥ ${'é'.repeat(n % 97)}`)

  test('reads what the Java client and kcat wrote', async () => {
    const topic = await createTopic()
    const producer = await java.producer({ 'compression.type': compression, 'batch.size': 500_000 })
    await producer.send(
      topic,
      values.map((value) => ({ value })),
    )
    await produce(topic, values, { compression })
    expect(await (await openSource(createTextSource(topic))).readBacklog()).toEqual([...values, ...values])
    if (compression === 'none') return
    await expect(
      (await openSource(createTextSource(topic, { maxBatchBytes: 10_000 }))).readBacklog(),
    ).rejects.toMatchObject(createErrorMatcher('LIMIT_EXCEEDED', 'maxBatchBytes'))
  })

  test('writes what they read', async () => {
    const topic = await createTopic()
    await writeAndCommit(kafkaSink({ topic, format: text(), compression }), values)
    await waitFor(async () => (await readCommitted(topic)).length > 0)
    for (const records of [await readCommitted(topic), await java.readCommitted(topic)]) {
      expect(records.map(({ value }) => value)).toEqual(values)
    }
  })
})
