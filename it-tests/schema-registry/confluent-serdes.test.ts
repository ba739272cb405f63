import { create, createFileRegistry, createMutableRegistry } from '@bufbuild/protobuf'
import { FileDescriptorProtoSchema, file_google_protobuf_timestamp } from '@bufbuild/protobuf/wkt'
import { AvroDeserializer, AvroSerializer } from '@confluentinc/schemaregistry/dist/serde/avro.js'
import { JsonDeserializer, JsonSerializer } from '@confluentinc/schemaregistry/dist/serde/json.js'
import { ProtobufDeserializer, ProtobufSerializer } from '@confluentinc/schemaregistry/dist/serde/protobuf.js'
import { SerdeType, SubjectNameStrategyType } from '@confluentinc/schemaregistry/dist/serde/serde.js'
import { expect, test } from '@jest/globals'
import { avro, jsonSchema, protobuf } from 'millrace/schema-registry'
import { bindToTopic } from '../../connectors/schema-registry/test-support/codecs.ts'
import { createUniqueName } from '../support/index.ts'
import { avroRecord, registryClient } from './registry-client.ts'

const client = registryClient()
const byTopic = { subjectNameStrategyType: SubjectNameStrategyType.TOPIC }
const withLatest = { ...byTopic, useLatestVersion: true }
const reading = { id: 'wässer-1', ts: 1_700_000_000_000, note: null }

const AVRO = avroRecord('Reading', { id: 'string', ts: 'long', note: ['null', 'string'] })
const JSON_SCHEMA = {
  type: 'object',
  properties: { id: { type: 'string' }, ts: { type: 'integer' }, note: { type: ['null', 'string'] } },
  required: ['id'],
}

test.each([
  ['Avro', avro, AVRO, AvroSerializer, AvroDeserializer],
  ['JSON Schema', jsonSchema, JSON_SCHEMA, JsonSerializer, JsonDeserializer],
])(
  '%s round-trips with Confluent serdes, in keys and values, with the id in the payload or a header',
  async (_, format, schema, Writer, Reader) => {
    for (const [part, serdeType] of Object.entries({ key: SerdeType.KEY, value: SerdeType.VALUE })) {
      const topic = createUniqueName()
      for (const schemaId of ['payload', 'header']) {
        const headers = {}
        const ours = await bindToTopic(format({ schema, schemaId }), topic, part).encode(reading, headers)
        expect(Object.keys(headers)).toEqual(schemaId === 'header' ? [`__${part}_schema_id`] : [])
        expect({ ...(await new Reader(client, serdeType, byTopic).deserialize(topic, ours, headers)) }).toEqual(reading)
        expect(await bindToTopic(format(), topic, part).decode(ours, headers)).toEqual(reading)
      }
      const theirs = await new Writer(client, serdeType, withLatest).serialize(topic, reading)
      expect(await bindToTopic(format(), topic, part).decode(theirs)).toEqual(reading)
    }
  },
)

test.each([
  ['bytes', Buffer.from('raw \xff'.repeat(40), 'latin1')],
  ['string', 'wässer-1'],
  ['long', -(2 ** 40)],
])('a key whose Avro schema is just %s round-trips with Confluent serdes', async (type, key) => {
  const topic = createUniqueName()
  const ours = bindToTopic(avro({ schema: { type } }), topic, 'key')
  const written = await ours.encode(key)
  const theirs = await new AvroSerializer(client, SerdeType.KEY, withLatest).serialize(topic, key)
  expect([written, await ours.decode(theirs)]).toEqual([theirs, key])
})

/** `message Other {} message Outer { message Visit { ... } map<string, sint64> totals = 1; }` as protoc compiles it. */
function compiledMessages() {
  const [STRING, MESSAGE, UINT64, SINT64, OPTIONAL, REPEATED] = [9, 11, 4, 18, 1, 3]
  const field = (number, name, type, more) => ({ number, name, type, label: OPTIONAL, ...more })
  const entry = {
    name: 'TotalsEntry',
    options: { mapEntry: true },
    field: [field(1, 'key', STRING), field(2, 'value', SINT64)],
  }
  const visit = {
    name: 'Visit',
    field: [
      field(1, 'visit_id', UINT64, { jsonName: 'visitId' }),
      field(2, 'at', MESSAGE, { typeName: '.google.protobuf.Timestamp' }),
      field(3, 'outer', MESSAGE, { typeName: '.test.Outer' }),
      field(4, 'note', STRING),
    ],
  }
  const totals = field(1, 'totals', MESSAGE, { label: REPEATED, typeName: '.test.Outer.TotalsEntry' })
  const file = create(FileDescriptorProtoSchema, {
    name: 'visits.proto',
    package: 'test',
    syntax: 'proto3',
    dependency: ['google/protobuf/timestamp.proto'],
    messageType: [{ name: 'Other' }, { name: 'Outer', field: [totals], nestedType: [visit, entry] }],
  })
  return createFileRegistry(file, () => file_google_protobuf_timestamp)
}

test('Protobuf round-trips with Confluent serdes, with maps, imports and 64-bit integers', async () => {
  const topic = createUniqueName()
  const messages = compiledMessages()
  const writer = new ProtobufSerializer(client, SerdeType.VALUE, {
    ...byTopic,
    autoRegisterSchemas: true,
    registry: createMutableRegistry(messages),
  })
  const reader = new ProtobufDeserializer(client, SerdeType.VALUE, byTopic)
  const outer = create(messages.getMessage('test.Outer'), { totals: { a: -(2n ** 63n) } })
  const plainOuter = { totals: { a: -(2n ** 63n) } }

  const theirs = await writer.serialize(topic, outer)
  const ours = bindToTopic(protobuf({ message: 'test.Outer' }), topic)
  expect(await ours.decode(theirs)).toStrictEqual(plainOuter)
  expect(await reader.deserialize(topic, await ours.encode(plainOuter))).toEqual(outer)

  const visit = create(messages.getMessage('test.Outer.Visit'), { visitId: 2n ** 64n - 1n, at: { seconds: 5n }, outer })
  const plainVisit = { visit_id: 2n ** 64n - 1n, at: { seconds: 5, nanos: 0 }, outer: plainOuter, note: '' }
  expect(await bindToTopic(protobuf(), topic).decode(await writer.serialize(topic, visit))).toStrictEqual(plainVisit)
})
