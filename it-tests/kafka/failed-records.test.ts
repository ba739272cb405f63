import { randomBytes } from 'node:crypto'
import { expect, test } from '@jest/globals'
import { defineJob, json, memoryStorage, start, text } from 'millrace'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { avro } from 'millrace/schema-registry'
import { millraceJson } from '../cli/test-support/cli.ts'
import {
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  getSchemaRegistryUrl,
  produce,
  readCommitted,
  waitForCommitted,
  withAdmin,
} from '../support/index.ts'

const LEVEL_SCHEMA = { type: 'record', name: 'Level', fields: [{ name: 'level', type: 'int' }] }

test("a failed record's dead letter has its original bytes, or its position if retention has deleted them", async () => {
  const brokers = getKafkaBrokers()
  const [input, output, dead] = await Promise.all([createTopic(), createTopic(), createTopic()])
  await produce(input, ['{"isExpired":true}'])
  // The sink encodes these once it has registered its schema.
  const records = ['{"level":1}', '{ "level" : "high" }', '{"level":3}'].map((value) => ({ key: 'sensor', value }))
  await produce(input, records, { compression: 'zstd', headers: { trace: 'abc' } })
  const deleteFirstRecord = () =>
    withAdmin(brokers, async (admin) => {
      // This loads the metadata that the deletion needs.
      await admin.fetchTopicOffsets(input)
      await admin.deleteTopicRecords({ topic: input, partitions: [{ partition: 0, offset: '1' }] })
    })
  const job = defineJob(
    createUniqueName('job'),
    (env) => {
      env
        .fromSource('in', kafkaSource({ topic: input, format: json<any>(), deadLetterTopic: dead }))
        .mapAsync(
          async (record) =>
            record.isExpired ? deleteFirstRecord().then(() => Promise.reject(new Error('expired'))) : record,
          { id: 'look-up' },
        )
        .sinkTo(
          'out',
          kafkaSink({
            topic: output,
            format: avro({ registry: { url: getSchemaRegistryUrl() }, schema: LEVEL_SCHEMA }),
          }),
        )
    },
    { onError: 'dead-letter', kafka: { brokers: [brokers] } },
  )

  {
    await using _ = await start(job, { checkpoints: memoryStorage(), logLevel: 'error' })
    await Promise.all([waitForCommitted(output, 2), waitForCommitted(dead, 2)])
  }
  expect(await readCommitted(output)).toHaveLength(2)
  expect(await millraceJson(['dead-letters', 'list', dead, '--brokers', brokers])).toMatchObject([
    { origin: { topic: input, offset: 0 }, step: 'look-up', reason: 'expired', isRecordDeleted: true, value: null },
    { origin: { topic: input, offset: 2 }, step: 'out', reason: expect.stringContaining('level'), ...records[1] },
  ])
  expect(await millraceJson(['dead-letters', 'replay', dead, '--brokers', brokers])).toMatchObject({
    replayed: 1,
    skipped: 1,
  })
  expect((await readCommitted(input)).slice(3)).toEqual([
    expect.objectContaining({ ...records[1], headers: { trace: 'abc' } }),
  ])
})

test('a record whose output the broker would refuse is a dead letter, and a replay sends each record once', async () => {
  const brokers = getKafkaBrokers()
  const config = { 'max.message.bytes': '2000', 'cleanup.policy': 'compact' }
  const [input, output, dead] = await Promise.all([createTopic(), createTopic({ config }), createTopic()])
  const kinds = ['compressible', 'incompressible', 'keyless', 'misrouted', 'small']
  await produce(input, kinds)
  const values = { compressible: 'x'.repeat(5000), incompressible: randomBytes(3000).toString('base64') }
  const job = defineJob(
    createUniqueName('job'),
    (env) => {
      env.fromSource('in', kafkaSource({ topic: input, format: text(), deadLetterTopic: dead })).sinkTo(
        'out',
        kafkaSink({
          topic: (kind: string) => (kind === 'misrouted' ? 'not a topic' : output),
          format: text(),
          compression: 'gzip',
          key: (kind) => (kind === 'keyless' ? null : kind),
          value: (kind) => values[kind] ?? kind,
        }),
      )
    },
    { onError: 'dead-letter', kafka: { brokers: [brokers] } },
  )

  {
    await using _ = await start(job, { checkpoints: memoryStorage(), logLevel: 'error' })
    await Promise.all([waitForCommitted(output, 2), waitForCommitted(dead, 3)])
  }
  expect((await readCommitted(output)).map(({ key }) => key)).toEqual(['compressible', 'small'])
  const letters = await readCommitted(dead)
  expect(letters.map(({ value, headers }) => [value, headers['millrace-reason']])).toEqual([
    ['incompressible', expect.stringContaining('max.message.bytes is 2000')],
    ['keyless', expect.stringContaining('a compacted topic requires')],
    ['misrouted', expect.stringContaining('must be a topic name')],
  ])

  // As if the record had also failed on another task of a cluster.
  await produce(dead, ['keyless'], { headers: letters[1]!.headers })
  const result = await millraceJson(['dead-letters', 'replay', dead, '--brokers', brokers])
  expect(result).toMatchObject({ replayed: 3, duplicates: 1 })
})

test('sources that read one topic into one operator each get their own dead letters', async () => {
  const [input, other, firstDead, secondDead] = await Promise.all(Array.from({ length: 4 }, () => createTopic()))
  await produce(input!, ['first', 'good', 'second'])
  const job = defineJob(
    createUniqueName('job'),
    (env) => {
      const read = (id: string, topic: string[], deadLetterTopic?: string) =>
        env.fromSource(id, kafkaSource({ topic, format: text(), deadLetterTopic })).map((value) => value === id)
      read('first', [input!], firstDead)
        .union(read('second', [input!, other!], secondDead))
        .filter((isBad) => isBad && JSON.parse('poison'))
        .print()
    },
    { onError: 'dead-letter', kafka: { brokers: [getKafkaBrokers()] } },
  )
  await using _ = await start(job, { checkpoints: memoryStorage(), logLevel: 'error' })
  expect(await waitForCommitted(firstDead!, 1)).toMatchObject([{ value: 'first' }])
  expect(await waitForCommitted(secondDead!, 1)).toMatchObject([{ value: 'second' }])
})
