import { once } from 'node:events'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { createServer } from 'node:tls'
import { expect, test } from '@jest/globals'
import { avro, jsonSchema, protobuf } from 'millrace/schema-registry'
import { createErrorMatcher, useTemporaryDirectories } from '../../connectors/io/test-support/harness.ts'
import { bindToTopic } from '../../connectors/schema-registry/test-support/codecs.ts'
import { isBadRecord } from '../../core/formats/bad-record.ts'
import { createCertificates } from '../services/certificates.ts'
import { getSchemaRegistryUrl, createUniqueName } from '../support/index.ts'
import { avroRecord, registryClient } from './registry-client.ts'

const client = registryClient()
const createDirectory = useTemporaryDirectories()
const READING = avroRecord('test.Reading', { id: 'string' })
const reading = { id: 'ws1' }

const write = (options = {}, topic = createUniqueName()) =>
  bindToTopic(avro({ schema: READING, ...options }), topic).encode(reading)
const read = (format, bytes) => bindToTopic(format, 'any').decode(bytes)

test("reads an older record with the job's newer schema", async () => {
  const schema = { ...READING, fields: [...READING.fields, { name: 'level', type: 'long', default: 7 }] }
  expect(await read(avro({ schema, longs: 'bigint' }), await write())).toEqual({ id: 'ws1', level: 7n })
})

test.each([
  ['AVRO', avro, 'Part', JSON.stringify(avroRecord('Part', { size: 'int' })), avroRecord('Whole', { part: 'Part' })],
  [
    'JSON',
    jsonSchema,
    'part.json',
    '{"$schema":"http://json-schema.org/draft-07/schema#","required":["size"]}',
    { $schema: 'http://json-schema.org/draft-07/schema#', properties: { part: { $ref: 'part.json' } } },
  ],
  [
    'PROTOBUF',
    protobuf,
    'part.proto',
    'syntax = "proto3"; package p; message Part { int32 size = 1; }',
    'syntax = "proto3"; import "part.proto"; message Whole { p.Part part = 1; }',
  ],
])('follows references in %s', async (schemaType, format, name, part, schema) => {
  const subject = createUniqueName()
  await client.register(subject, { schemaType, schema: part })
  const topic = bindToTopic(format({ schema, references: [{ name, subject, version: 1 }] }), createUniqueName())
  expect(await read(format(), await topic.encode({ part: { size: 3 } }))).toEqual({ part: { size: 3 } })
  await expect(topic.encode({ part: { other: 3 } })).rejects.toMatchObject({ code: 'OUTPUT_REFUSED' })
})

test('registers under the subject that the strategy names', async () => {
  const topic = createUniqueName()
  const name = topic.replace('-', '.n')
  const schema = avroRecord(name, { id: 'string' })
  for (const subjectStrategy of ['topic', 'record', 'topic-record', ({ topic, part }) => `${part}.${topic}`]) {
    await write({ schema, subjectStrategy }, topic)
  }
  const expected = [`${topic}-value`, name, `${topic}-${name}`, `value.${topic}`]
  expect(await client.getAllSubjects()).toEqual(expect.arrayContaining(expected))
})

test('without autoRegister, writes only with a schema that is registered', async () => {
  const topic = createUniqueName()
  await expect(write({ autoRegister: false }, topic)).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await expect(write({ schema: undefined }, topic)).rejects.toMatchObject({ code: 'NOT_FOUND' })
  const registered = await write({}, topic)
  expect(await write({ autoRegister: false }, topic)).toEqual(registered)
  expect(await write({ schema: undefined }, topic)).toEqual(registered)
})

test('stops at a schema that the subject does not allow', async () => {
  const topic = createUniqueName()
  await write({}, topic)
  await client.updateCompatibility(`${topic}-value`, 'BACKWARD')
  const schema = avroRecord('test.Reading', { id: 'string', level: 'int' })
  await expect(write({ schema }, topic)).rejects.toThrow(/Cannot register the schema .* compatible/s)
})

test('an unknown id, no id and a schema of another kind are bad records', async () => {
  const getBadRecordReason = (format, bytes) =>
    read(format, bytes).catch((error) => isBadRecord(error) && !error.code && error.message)
  expect(await getBadRecordReason(avro(), Buffer.from('007fffffff00', 'hex'))).toBe(
    'the registry has no schema 2147483647',
  )
  expect(await getBadRecordReason(avro(), Buffer.from('{"id":"ws1"}'))).toMatch(/no schema id/)
  expect(await getBadRecordReason(protobuf(), await write())).toMatch(/has the type AVRO/)
})

test('a wrong path in the URL stops the job, and is not a bad record', async () => {
  const format = avro({ registry: `${getSchemaRegistryUrl()}/wrong` })
  await expect(read(format, await write())).rejects.toMatchObject({ code: 'NOT_FOUND' })
})

test('mutual TLS works, and an unknown authority or a missing certificate is rejected immediately', async () => {
  const [bytes, url] = [await write(), new URL(getSchemaRegistryUrl())]
  const { pem } = await createCertificates(createDirectory())
  const plain = { host: url.hostname, port: Number(url.port) }
  const tlsProxy = createServer({ ...pem, requestCert: true }, (socket) =>
    pipeline(socket, connect(plain), socket, () => {}),
  )
  await once(tlsProxy.listen(0, '127.0.0.1'), 'listening')
  const readWith = (tls) =>
    read(avro({ registry: { url: `https://127.0.0.1:${tlsProxy.address().port}${url.pathname}`, tls } }), bytes)
  try {
    expect(await readWith(pem)).toEqual(reading)
    for (const tls of [undefined, { ca: pem.ca }]) {
      await expect(readWith(tls)).rejects.toMatchObject(createErrorMatcher('ACCESS_DENIED', /Check the registry's tls/))
    }
  } finally {
    tlsProxy.close()
  }
})
