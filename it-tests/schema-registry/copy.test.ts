import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { afterAll, expect, test } from '@jest/globals'
import { avro, jsonSchema, protobuf } from 'millrace/schema-registry'
import { useTemporaryDirectories } from '../../connectors/io/test-support/harness.ts'
import { bindToTopic } from '../../connectors/schema-registry/test-support/codecs.ts'
import { encodeId } from '../../connectors/schema-registry/wire-format.ts'
import { runCommand } from '../services/command.ts'
import { findProgram } from '../services/install/programs.ts'
import { createTopic, getKafkaBrokers, killJobs, readCommitted, startJob, createUniqueName } from '../support/index.ts'
import { avroRecord, registryClient } from './registry-client.ts'

const JOB = fileURLToPath(new URL('jobs/copy-through-state.ts', import.meta.url))
const $schema = 'http://json-schema.org/draft-07/schema#'
const client = registryClient()
const createDirectory = useTemporaryDirectories()

afterAll(killJobs)

const loadFixture = (name) => JSON.parse(readFileSync(new URL(`fixtures/${name}.json`, import.meta.url), 'utf8'))
const fromHex = (hex) => Buffer.from(hex, 'hex')

/** Registers a schema for a topic, and returns a function that frames a payload with its id. */
async function registerSchema(topic, schemaType, schema) {
  const text = typeof schema === 'string' ? schema : JSON.stringify(schema)
  const id = await client.register(`${topic}-value`, { schemaType, schema: text })
  return (payload) => Buffer.concat([encodeId(id), Buffer.from(payload)])
}

test.each([...loadFixture('avro-names-rejected').cases, ...loadFixture('avro-trailing-bytes').cases])(
  'reads Avro with $label',
  async ({ writerSchema, payloadHex, expected }) => {
    const topic = createUniqueName()
    const frame = await registerSchema(topic, 'AVRO', writerSchema)
    expect(await bindToTopic(avro(), topic).decode(frame(fromHex(payloadHex)))).toEqual(expected)
  },
)

test.each(loadFixture('avro-union-branch-changed').cases)(
  'copies an Avro union: $label',
  async ({ schema, payloadHex }) => {
    const topic = createUniqueName()
    const record = (await registerSchema(topic, 'AVRO', schema))(fromHex(payloadHex))
    const { decode, encode } = bindToTopic(avro(), topic)
    expect(await encode(await decode(record))).toEqual(record)
  },
)

test.each([
  ...loadFixture('json-schema-draft4-id').cases,
  ...loadFixture('json-schema-connect-decimal').cases,
  { label: 'a pattern in Java syntax', schema: { $schema, type: 'string', pattern: '(?i)a++' }, value: 'A' },
])('copies JSON whose schema has $label', async ({ schema, value }) => {
  const topic = createUniqueName()
  const record = (await registerSchema(topic, 'JSON', schema))(JSON.stringify(value))
  const { decode, encode } = bindToTopic(jsonSchema(), topic)
  expect([await decode(record), await encode(value)]).toEqual([value, record])
})

test('validate: false reads JSON that does not match its schema', async () => {
  const topic = createUniqueName()
  const record = (await registerSchema(topic, 'JSON', { $schema, type: 'string' }))('1')
  await expect(bindToTopic(jsonSchema(), topic).decode(record)).rejects.toThrow('must be string')
  expect(await bindToTopic(jsonSchema({ validate: false }), topic).decode(record)).toBe(1)
})

test.each([
  ['google/protobuf/type.proto', 'google.protobuf.Type'],
  ['google/protobuf/descriptor.proto', 'google.protobuf.FileDescriptorProto'],
])('reads Protobuf that imports %s', async (file, type) => {
  const topic = createUniqueName()
  const frame = await registerSchema(
    topic,
    'PROTOBUF',
    `syntax = "proto3"; import "${file}"; message A { ${type} a = 1; }`,
  )
  expect(await bindToTopic(protobuf(), topic).decode(frame(fromHex('000a030a0162')))).toMatchObject({
    a: { name: 'b' },
  })
})

const eventTypes = loadFixture('record-type-not-exposed')

test("typeField has the writer's Avro type, which selects the subject to write with", async () => {
  const topic = createUniqueName()
  const subjectStrategy = ({ recordName }) => `${topic}-${recordName}-value`
  const { decode, encode } = bindToTopic(avro({ typeField: 'type', subjectStrategy }), topic)
  for (const schema of eventTypes.avroSchemas) {
    const record = (await registerSchema(`${topic}-${schema.name}`, 'AVRO', schema))(fromHex(eventTypes.avroPayloadHex))
    const value = await decode(record)
    expect([value, await encode(value)]).toEqual([{ type: schema.name, id: 7 }, record])
    const withOwnSchema = avro({ typeField: 'type', schema: { ...schema, name: 'Event' } })
    expect(await bindToTopic(withOwnSchema, topic).decode(record)).toEqual(value)
  }
})

test("typeField has the writer's Protobuf message", async () => {
  const topic = createUniqueName()
  const frame = await registerSchema(topic, 'PROTOBUF', eventTypes.protoSchema)
  const { decode } = bindToTopic(protobuf({ typeField: 'type' }), topic)
  expect(await Promise.all(eventTypes.protoPayloadsHex.map((hex) => decode(frame(fromHex(hex)))))).toEqual([
    { type: 'shop.cart.Added', id: 7 },
    { type: 'shop.cart.Removed', id: 7 },
  ])
})

test('a job that passes records through keyBy and state changes no key, value or header', async () => {
  const [{ schema: doorEvent }] = loadFixture('avro-union-branch-changed').cases
  const avroSchema = avroRecord('Copied', { event: doorEvent, level: ['int', 'long', 'double'] })
  const ids = ['{"id":1234567890123456789}', '{"id":1234567890123456788}', '{"__proto__":[-98765432109876543210]}']
  const cases = [
    { format: 'json', payloads: ids },
    { format: 'jsonSchema', schemaType: 'JSON', schema: { $schema, type: 'object' }, payloads: ids },
    {
      format: 'avro',
      schemaType: 'AVRO',
      schema: avroSchema,
      payloads: ['020e0202', '000e0002', '020e040000000000000080'].map(fromHex),
    },
    {
      format: 'protobuf',
      schemaType: 'PROTOBUF',
      schema: eventTypes.protoSchema,
      payloads: [...eventTypes.protoPayloadsHex, '020208071a01ff'].map(fromHex),
    },
  ]
  const kcat = async (args, input) =>
    runCommand(await findProgram('kcat'), ['-b', getKafkaBrokers(), ...args], { input })
  const copies = await Promise.all(
    cases.map(async ({ format, schemaType, schema, payloads }) => {
      const [input, output] = await Promise.all([createTopic(), createTopic()])
      const frame = schemaType ? await registerSchema(output, schemaType, schema) : (text) => Buffer.from(text)
      const parts = payloads.flatMap((payload, index) => [Buffer.from([0xff, index]), '<key>', frame(payload), '<end>'])
      const headers = ['hop=edge', 'hop', 'hop=core', 'trace='].flatMap((header) => ['-H', header])
      await kcat(
        ['-P', '-t', input, '-K', '<key>', '-D', '<end>', ...headers],
        Buffer.concat(parts.map((part) => Buffer.from(part))),
      )
      return { format, input, output }
    }),
  )

  const env = { JOB: createUniqueName('job'), COPIES: JSON.stringify(copies) }
  const job = startJob(JOB, { brokers: getKafkaBrokers(), parallelism: 2, checkpoints: createDirectory() }, { env })
  expect({ exitCode: await job.exited, log: job.stderr }).toMatchObject({ exitCode: 0 })

  const readRecords = async (topic) =>
    (await readCommitted(topic, { encoding: 'hex' })).map(({ key, value }) => `${key} ${value}`).sort()
  for (const { input, output } of copies) {
    expect(await readRecords(output)).toEqual(await readRecords(input))
    expect(await kcat(['-C', '-t', output, '-e', '-q', '-f', '%h;'])).toBe(
      'hop=edge,hop=NULL,hop=core,trace=;'.repeat(3),
    )
  }
})
