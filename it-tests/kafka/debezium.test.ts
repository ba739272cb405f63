import { AvroSerializer } from '@confluentinc/schemaregistry/dist/serde/avro.js'
import { SerdeType, SubjectNameStrategyType } from '@confluentinc/schemaregistry/dist/serde/serde.js'
import { describe, expect, test } from '@jest/globals'
import { json } from 'millrace'
import { debeziumSource } from 'millrace/kafka'
import { avro, protobuf } from 'millrace/schema-registry'
import { z } from 'zod'
import { bindToTopic } from '../../connectors/schema-registry/test-support/codecs.ts'
import { avroRecord, registryClient } from '../schema-registry/registry-client.ts'
import { createTopic, produce } from '../support/index.ts'
import { openSource, stopConnectorsAfterEach } from './test-support/harness.ts'

stopConnectorsAfterEach()

const source = { connector: 'postgresql', table: 'items' }
const createEvent = (op: string, before: object | null, after: object | string | null) => ({
  before,
  after,
  source,
  op,
})
const [valve, hose, pipe] = ['valve', 'hose', 'pipe'].map((name, index) => ({ id: index === 0 ? 1 : 2, name }))

/** A snapshot read, an insert, an update, a delete and its tombstone. */
const HISTORY: [key: object, event: object | null][] = [
  [{ id: 1 }, createEvent('r', null, valve!)],
  [{ id: 2 }, createEvent('c', null, hose!)],
  [{ id: 2 }, createEvent('u', null, pipe!)],
  [{ id: 1 }, createEvent('d', { id: 1, name: '' }, null)],
  [{ id: 1 }, null],
]
const CHANGES = [valve, hose, pipe, null, null].map((value, index) => ({ key: HISTORY[index]![0], value }))

type Encode = (value: object) => Buffer | string | Promise<Buffer>

async function produceHistory(topic: string, encodeKey: Encode, encodeEvent: Encode, history = HISTORY) {
  const records = []
  for (const [key, event] of history) {
    records.push({ key: key && (await encodeKey(key)), value: event && (await encodeEvent(event)) })
  }
  await produce(topic, records)
}

const readAll = async (options: any) => (await openSource(debeziumSource(options))).readBacklog()
const wrap = (payload: object) => JSON.stringify({ schema: { type: 'struct', fields: [], optional: false }, payload })

test.each([
  ['with', wrap],
  ['without', JSON.stringify],
])('reads JSON %s the schema wrapper', async (_, encode) => {
  const topic = await createTopic()
  await produceHistory(topic, encode, encode)
  expect(await readAll({ topic, format: json() })).toEqual(CHANGES)
  const [format, keyFormat] = [json(z.object({ name: z.string() })), json(z.object({ id: z.coerce.string() }))]
  expect(await readAll({ topic, format, keyFormat, key: ({ id }) => id })).toEqual(
    CHANGES.map(({ key, value }: any) => ({ key: String(key.id), value: value && { name: value.name } })),
  )
})

test("reads Avro that Confluent's serializer has written", async () => {
  const [topic, client] = [await createTopic(), registryClient()]
  const envelope = avroRecord('Envelope', {
    before: ['null', avroRecord('Value', { id: 'int', name: 'string' })],
    after: ['null', 'Value'],
    source: avroRecord('Source', { connector: 'string', table: 'string' }),
    op: 'string',
  })
  await client.register(`${topic}-key`, { schema: JSON.stringify(avroRecord('Key', { id: 'int' })) })
  await client.register(`${topic}-value`, { schema: JSON.stringify(envelope) })
  const settings = { useLatestVersion: true, subjectNameStrategyType: SubjectNameStrategyType.TOPIC }
  const createEncoder = (type: SerdeType) => (value: object) =>
    new AvroSerializer(client, type, settings).serialize(topic, value)
  await produceHistory(topic, createEncoder(SerdeType.KEY), createEncoder(SerdeType.VALUE))
  expect(await readAll({ topic, format: avro() })).toEqual(CHANGES)
})

test('reads Protobuf', async () => {
  const topic = await createTopic()
  const createEncoder = (part: string, message: string) =>
    bindToTopic(protobuf({ schema: `syntax = "proto3"; package shop; ${message}` }), topic, part).encode
  const envelope = `message Envelope {
    Value before = 1; Value after = 2; Source source = 3; string op = 4;
    message Value { int32 id = 1; string name = 2; }
    message Source { string connector = 1; string table = 2; }
  }`
  await produceHistory(topic, createEncoder('key', 'message Key { int32 id = 1; }'), createEncoder('value', envelope))
  expect(await readAll({ topic, format: protobuf() })).toEqual(CHANGES)
})

test('reads composite keys, a wrapped tombstone, MongoDB documents and placeholders that the job accepts', async () => {
  const topic = await createTopic()
  const [key, row] = [{ schema: 'public', payload: 3 }, { text: '__debezium_unavailable_value' }]
  await produceHistory(topic, JSON.stringify, JSON.stringify, [
    [key, createEvent('c', null, '{"_id": {"$oid": "5f"}}')],
    [key, createEvent('u', null, row)],
    [key, { schema: null, payload: null }],
  ])
  expect(await readAll({ topic, format: json(), unavailableValues: 'keep' })).toEqual(
    [{ _id: { $oid: '5f' } }, row, null].map((value) => ({ key, value })),
  )
})

describe('a bad record', () => {
  test.each([
    ['a truncate event', null, { source, op: 't' }, 'truncate event'],
    ['a row with no key', null, createEvent('c', null, hose!), 'has no key'],
    ['a flattened row', { id: 2 }, hose, "no field 'op'"],
    ['a logical decoding message', { prefix: 'p' }, { source, op: 'm' }, "op is 'm'"],
    ['an update with no row', { id: 2 }, createEvent('u', null, null), "no row in the field 'after'"],
    ['a placeholder', { id: 2 }, createEvent('u', null, { name: '__debezium_unavailable_value' }), "column 'name'"],
    ['a row that fails the schema', { id: 2 }, createEvent('c', null, { name: 1 }), 'name'],
  ])('is named by its position: %s', async (_, key: any, event: any, reason) => {
    const topic = await createTopic()
    await produceHistory(topic, JSON.stringify, JSON.stringify, [HISTORY[0]!, [key, event]])
    await expect(readAll({ topic, format: json(z.object({ name: z.string() })) })).rejects.toMatchObject({
      code: 'BAD_RECORD',
      message: expect.stringMatching(new RegExp(`${topic}.*offset 1.*${reason}`)),
    })
  })
})
