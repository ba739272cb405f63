import { randomBytes } from 'node:crypto'
import { connect } from 'node:net'
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals'
import pLimit from 'p-limit'
import { storageConformance } from '../../state/conformance/index.ts'
import {
  createTopic,
  createUniqueName,
  deleteTopic,
  getKafkaBrokers,
  produce,
  readCommitted,
  waitFor,
  withAdmin,
} from '../support/index.ts'
import { jobStorage, openStorage } from './test-support/job-storage.ts'

const INDEX_CONFIG = { 'cleanup.policy': 'delete', 'retention.ms': -1, 'retention.bytes': -1 }
/** The cleaner compacts such a topic as soon as it can, and removes tombstones at its next pass. */
const EAGER_COMPACTION = {
  'cleanup.policy': 'compact',
  'segment.ms': 200,
  'min.cleanable.dirty.ratio': 0.01,
  'delete.retention.ms': 0,
}

const getTopic = (jobName, role) => `millrace-${jobName}-checkpoint-${role}`
const openHandles = []
afterEach(() => Promise.all(openHandles.splice(0).map((storage) => storage.close())))

async function openHandle(jobName, socketFactory?) {
  const storage = await openStorage({ jobName, socketFactory })
  openHandles.push(storage)
  return storage
}

/** The keys of the chunks in a job's data topic, including those with a tombstone that compaction has yet to apply. */
async function listChunkKeys(jobName) {
  const records = await readCommitted(getTopic(jobName, 'data'))
  return records.filter(({ value }) => value !== null).map(({ key }) => key)
}

describe('with compaction running, and a max.message.bytes of 200 kB', () => {
  const jobName = createUniqueName('storage')
  let isChurning = true
  let churning

  beforeAll(async () => {
    await createTopic({
      name: getTopic(jobName, 'data'),
      config: { ...EAGER_COMPACTION, 'max.message.bytes': 200_000 },
    })
    const storage = await openStorage({ jobName })
    churning = (async () => {
      while (isChurning) {
        await storage.create('churn/file', Buffer.alloc(10_000))
        await storage.delete('churn/file')
        await new Promise((resolve) => setTimeout(resolve, 50))
      }
    })().finally(() => storage.close())
  })
  afterAll(() => {
    isChurning = false
    return churning
  })

  for (const { name, run } of storageConformance(jobStorage(jobName))) test(name, run)

  test('one of the clients that race to create a large file wins, and only its chunks remain', async () => {
    const handles = await Promise.all([0, 1, 2, 3].map(() => openHandle(jobName)))
    const contents = handles.map(() => randomBytes(300_000))
    const wins = await Promise.all(handles.map((handle, index) => handle.create('race/file', contents[index])))
    expect(wins.filter(Boolean)).toHaveLength(1)
    const expected = contents[wins.indexOf(true)]
    // The winner has three chunks. Those of the earlier cases and of the losers are 14 MB.
    await waitFor(async () => {
      const records = await readCommitted(getTopic(jobName, 'data'))
      return records.filter(({ value }) => value?.length > 20_000).length === 3
    })
    const reader = await openHandle(jobName)
    expect((await reader.read('race/file')).equals(expected)).toBe(true)
    const range = await reader.read('race/file', { offset: 131_000, length: 140_000 })
    expect(range.equals(expected.subarray(131_000, 271_000))).toBe(true)
  })
})

test('after 10,000 files, the index follows the live ones, and a client that fell behind catches up', async () => {
  const jobName = createUniqueName('storage')
  const [writer, idleReader] = [await openHandle(jobName), await openHandle(jobName)]
  const base = randomBytes(600_000)
  await writer.create('data/base', base)
  await writer.create('data/deleted', base)
  expect(await idleReader.list('data')).toHaveLength(2)
  await writer.delete('data/deleted')
  await pLimit(200).map(Array(10_000).keys(), async (index) => {
    await writer.create(`data/${index}`, Buffer.alloc(300, index))
    if (index % 1000 !== 0) await writer.delete(`data/${index}`)
  })

  const expected = ['data/base', ...Array.from({ length: 10 }, (_, index) => `data/${index * 1000}`)].sort()
  await waitFor(async () => {
    const [{ low, high }] = await withAdmin(getKafkaBrokers(), (admin) =>
      admin.fetchTopicOffsets(getTopic(jobName, 'index')),
    )
    return Number(high) > 19_000 && Number(high) - Number(low) < 7000
  })
  for (const reader of [idleReader, await openHandle(jobName)]) {
    expect((await reader.list('data')).sort()).toEqual(expected)
    expect((await reader.read('data/base')).equals(base)).toBe(true)
    expect((await reader.read('data/3000')).equals(Buffer.alloc(300, 3000))).toBe(true)
  }
})

test('the chunks of a client that crashed during an upload are deleted once they are stale', async () => {
  const jobName = createUniqueName('storage')
  await createTopic({ name: getTopic(jobName, 'index'), config: INDEX_CONFIG })
  await createTopic({ name: getTopic(jobName, 'data'), config: { 'cleanup.policy': 'compact' } })
  const createUpload = (id) => JSON.stringify({ version: 1, type: 'upload', id, partition: 0, chunkCount: 1 })
  const { default: kafkajs } = await import('kafkajs')
  const producer = new kafkajs.Kafka({ brokers: getKafkaBrokers().split(','), logLevel: 0 }).producer()
  await producer.connect()
  const messages = [
    { value: createUpload('stale'), timestamp: String(Date.now() - 3_600_000) },
    { value: createUpload('recent') },
  ]
  await producer.send({ topic: getTopic(jobName, 'index'), messages }).finally(() => producer.disconnect())
  await produce(getTopic(jobName, 'data'), [
    { key: 'stale/0', value: 'chunk' },
    { key: 'recent/0', value: 'chunk' },
  ])

  await (await openHandle(jobName)).create('data/file', Buffer.from('bytes'))
  await waitFor(async () => (await readCommitted(getTopic(jobName, 'index'))).at(-1).value.includes('release'))
  const tombstones = (await readCommitted(getTopic(jobName, 'data'))).filter(({ value }) => value === null)
  expect(tombstones.map(({ key }) => key)).toEqual(['stale/0'])
})

test('a small file is created and listed while the chunk of a large one awaits its response', async () => {
  const paused = Promise.withResolvers<any>()
  const storage = await openHandle(createUniqueName('storage'), ({ host, port, onConnect }) => {
    const socket = connect({ host, port }, onConnect)
    const write = socket.write.bind(socket)
    socket.write = (bytes) => {
      if (bytes.length >= 100_000) paused.resolve(socket.pause())
      return write(bytes)
    }
    return socket
  })
  const creation = storage.create('data/large', Buffer.alloc(100_000))
  const socket = await paused.promise
  await storage.create('data/small', Buffer.alloc(1))
  expect([await storage.list('data'), socket.destroyed]).toEqual([['data/small'], false])
  socket.resume()
  expect(await creation).toBe(true)
})

test('reading creates no topic', async () => {
  const jobName = createUniqueName('storage')
  const storage = await openHandle(jobName)
  expect([await storage.list('data'), await storage.read('data/file')]).toEqual([[], undefined])
  const topics = await withAdmin(getKafkaBrokers(), (admin) => admin.listTopics())
  expect(topics.filter((topic) => topic.includes(jobName))).toEqual([])
})

test('a topic whose retention would delete checkpoints is refused', async () => {
  const jobName = createUniqueName('storage')
  await createTopic({ name: getTopic(jobName, 'index'), config: { 'retention.ms': 604_800_000 } })
  await expect((await openHandle(jobName)).create('data/file', Buffer.alloc(1))).rejects.toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringMatching(/has retention.ms=604800000.*Set retention.ms=-1/),
  })
})

test('lost chunks and a lost start of the index are reported as damage', async () => {
  const jobName = createUniqueName('storage')
  await (await openHandle(jobName)).create('data/file', Buffer.alloc(10_000))
  expect(await listChunkKeys(jobName)).toHaveLength(1)
  await deleteTopic(getTopic(jobName, 'data'))
  await createTopic({ name: getTopic(jobName, 'data'), config: { 'cleanup.policy': 'compact' } })
  await expect((await openHandle(jobName)).read('data/file')).rejects.toMatchObject({ code: 'CHECKPOINT_DAMAGED' })

  await withAdmin(getKafkaBrokers(), async (admin) => {
    const topic = getTopic(jobName, 'index')
    // kafkajs deletes records only from a topic whose metadata it has loaded.
    await admin.fetchTopicOffsets(topic)
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '1' }] })
  })
  await expect((await openHandle(jobName)).list('data')).rejects.toMatchObject({ code: 'CHECKPOINT_DAMAGED' })
})
