import { once } from 'node:events'
import { createServer } from 'node:http'
import { inspect } from 'node:util'
import { afterEach, expect, jest, test } from '@jest/globals'
import { isBadRecord } from '../../core/formats/bad-record.ts'
import { createWarningLogger } from '../../runtime/time/test-support/driving.ts'
import { avro, jsonSchema, protobuf } from './index.ts'
import { peers } from './peers.ts'
import { bindToTopic } from './test-support/codecs.ts'

// Covers what the registry of the integration tests lacks: authentication, GUIDs, contexts, rules and server errors.

const GUID = '00112233-4455-6677-8899-aabbccddeeff'
const STRING = { id: 7, guid: GUID, schema: '"string"' }
const RECORD = Buffer.from([0, 0, 0, 0, 7, 2, 0x61])

const servers = []
afterEach(() => {
  jest.restoreAllMocks()
  servers.splice(0).forEach((server) => server.close().closeAllConnections())
})

/** Starts a server that sends `replies` in order, and then repeats the last one. */
async function serve(...replies) {
  const requests = []
  const server = createServer(({ url, headers }, response) => {
    const [status, body] = replies[Math.min(requests.length, replies.length - 1)]
    requests.push({ url, authorization: headers.authorization })
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  })
  servers.push(server)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { url: `http://127.0.0.1:${server.address().port}`, requests }
}

const decode = (registry) => bindToTopic(avro({ registry }), 'readings').decode(RECORD)

test('retries server errors, and then caches the schema', async () => {
  const { url, requests } = await serve([503, 'busy'], [500, { error_code: 50001, message: 'store' }], [200, STRING])
  const topic = bindToTopic(avro({ registry: url }), 'readings')
  expect([await topic.decode(RECORD), await topic.decode(RECORD)]).toEqual(['a', 'a'])
  expect(requests).toHaveLength(3)
})

test('sends credentials from auth or from the URL', async () => {
  const { url, requests } = await serve([200, STRING])
  await decode({ url, auth: { username: 'me', password: 'p@ss' } })
  await decode(url.replace('//', '//me:p%40ss@'))
  await decode({ url, auth: { token: 'abc' } })
  const basic = `Basic ${btoa('me:p@ss')}`
  expect(requests.map(({ authorization }) => authorization)).toEqual([basic, basic, 'Bearer abc'])
})

test('gets a token by OAuth, and stops if that is rejected', async () => {
  const { url, requests } = await serve([200, STRING])
  const issuer = await serve([200, { access_token: 'issued', expires_in: 3600 }], [401, {}])
  const auth = {
    clientId: 'a',
    clientSecret: 'b',
    scope: 'c',
    logicalCluster: 'd',
    issuerEndpointUrl: `${issuer.url}/token`,
  }
  await decode({ url, auth })
  expect(requests[0].authorization).toBe('Bearer issued')
  await expect(decode({ url, auth })).rejects.toMatchObject({ code: 'ACCESS_DENIED' })
})

test.each([
  [401, { error_code: 401, message: 'Unauthorized' }, 'ACCESS_DENIED'],
  [403, {}, 'ACCESS_DENIED'],
  [404, 'no such page', 'NOT_FOUND'],
  [200, 'a login page', 'NOT_FOUND'],
  [200, { schema: '"nonsense"' }, 'INVALID_JOB'],
  [200, { ...STRING, ruleSet: { domainRules: [{ type: 'ENCRYPT' }] } }, 'INVALID_JOB'],
])('fails immediately on %i %j, and exposes no secret', async (status, body, code) => {
  const { url, requests } = await serve([status, body])
  const error = await decode(url.replace('//', '//me:hunter2@')).catch((failure) => failure)
  expect([error.code, requests.length]).toEqual([code, 1])
  expect(inspect(error, { depth: null })).not.toMatch(new RegExp(`hunter2|${btoa('me:hunter2').slice(0, 12)}`))
})

test('looks up an unknown id again only after its TTL', async () => {
  const { url, requests } = await serve([404, { error_code: 40403, message: 'Schema not found' }], [200, STRING])
  const topic = bindToTopic(avro({ registry: url }), 'readings')
  const now = jest.spyOn(performance, 'now').mockReturnValue(0)
  expect(isBadRecord(await topic.decode(RECORD).catch((error) => error))).toBe(true)
  await expect(topic.decode(RECORD)).rejects.toThrow('the registry has no schema 7')
  expect(requests).toHaveLength(1)
  now.mockReturnValue(60_000)
  expect(await topic.decode(RECORD)).toBe('a')
})

test('writes and reads a GUID in a header', async () => {
  const { url, requests } = await serve([200, STRING])
  const topic = bindToTopic(avro({ registry: url, schemaId: 'header' }), 'a/b', 'key')
  const headers = {}
  const bytes = await topic.encode('a', headers)
  expect(headers.__key_schema_id.toString('hex')).toBe(`01${GUID.replaceAll('-', '')}`)
  expect(await topic.decode(bytes, headers)).toBe('a')
  expect(requests.map((request) => request.url)).toEqual([
    '/subjects/a%2Fb-key/versions/latest',
    `/schemas/guids/${GUID}`,
  ])
})

test('looks an id up by subject, and references in the context of the schema that has them', async () => {
  const reference = (name, subject) => ({ name, subject, version: 1 })
  const fixed = (name) => JSON.stringify({ type: 'fixed', name, size: 1 })
  const { url, requests } = await serve(
    [200, { subject: ':.eu:a-value', schema: '["null","A"]', references: [reference('A', 'part')] }],
    [200, { subject: ':.eu:part', schema: fixed('A'), references: [reference('B', ':.us:part')] }],
    [200, { subject: ':.us:part', schema: fixed('B'), references: [reference('C', 'leaf')] }],
    [200, { schema: fixed('C') }],
    [200, STRING],
  )
  const format = avro({ registry: url })
  expect(await bindToTopic(format, 'a').decode(RECORD)).toEqual(Buffer.from('a'))
  expect(await bindToTopic(format, 'b', 'key').decode(RECORD)).toBe('a')
  expect(await bindToTopic(format, 'a').decode(RECORD)).toEqual(Buffer.from('a'))
  expect(requests.map((request) => decodeURIComponent(request.url).replace('?deleted=true', ''))).toEqual([
    '/schemas/ids/7?subject=a-value',
    '/subjects/:.eu:part/versions/1',
    '/subjects/:.us:part/versions/1',
    '/subjects/:.us:leaf/versions/1',
    '/schemas/ids/7?subject=b-key',
  ])
})

test.each([
  [{ subjectStrategy: ({ topic }) => `:.eu:${topic}` }, ':.eu:a'],
  [{ subjectStrategy: 'record' }, ''],
  [{ subjectStrategy: ({ recordName }) => recordName.toLowerCase() }, ''],
])('reads with the subject of a strategy, if that needs no record name %#', async (options, subject) => {
  const { url, requests } = await serve([200, STRING])
  expect(await bindToTopic(avro({ registry: url, ...options }), 'a').decode(RECORD)).toBe('a')
  expect(decodeURIComponent(requests[0].url)).toBe(`/schemas/ids/7?subject=${subject}`)
})

test('reads JSON whose schema has a reference that was deleted', async () => {
  const references = [{ name: 'part.json', subject: 'part', version: 1 }]
  const { url } = await serve(
    [200, { schemaType: 'JSON', schema: '{"$ref":"part.json"}', references }],
    [404, { error_code: 40401, message: 'Subject not found' }],
  )
  expect(await bindToTopic(jsonSchema({ registry: url }), 'a').decode(Buffer.from([0, 0, 0, 0, 7, 0x31]))).toBe(1)
})

test('drops a copied header that would override the payload', async () => {
  const { url } = await serve([200, STRING])
  const headers = { __value_schema_id: Buffer.from([0, 0, 0, 0, 9]) }
  expect([await bindToTopic(avro({ registry: url }), 'a').encode('a', headers), headers]).toEqual([RECORD, {}])
})

test('rejects invalid options and schemas when the format is created', () => {
  expect(() => avro({ url: 'http://localhost' })).toThrow("no option 'url'")
  expect(() => avro({ registry: 'localhost:8081' })).toThrow('must be like http://')
  expect(() => avro({ registry: { auth: { username: 'me' } } })).toThrow('is missing password')
  const oauth = { clientId: 'a', clientSecret: 'b', scope: 'c', logicalCluster: 'd', issuerEndpointUrl: 'issuer' }
  expect(() => avro({ registry: { auth: oauth } })).toThrow('issuerEndpointUrl must be like http://')
  expect(() => avro({ subjectStrategy: 'TOPIC' })).toThrow("'topic', 'record', 'topic-record'")
  expect(() => avro({ schema: { type: 'strng' } })).toThrow(/avro\(\) cannot use the schema.*strng/)
  expect(() => protobuf({ schema: 'message A { B b = 1; }' })).toThrow('protobuf() cannot use the schema')
  expect(() => jsonSchema({ schema: { type: 'strng' } })).toThrow('jsonSchema() cannot use the schema')
})

test('reports a missing package and a missing URL', async () => {
  expect(() => peers.assertInstalled('avro()', ['not-installed'])).toThrow('Run: npm install not-installed')
  await expect(decode({ url: '' })).rejects.toThrow('SCHEMA_REGISTRY_URL')
})

test.each([undefined, 'type'])(
  'with typeField %p, a warning says if several event types lose their names',
  async (typeField) => {
    const createReply = (name) => [200, { schema: JSON.stringify({ type: 'record', name, fields: [] }) }]
    const avroRegistry = await serve(createReply('Locked'), createReply('Locked'), createReply('Unlocked'))
    const schema = 'syntax = "proto3"; message Locked {} message Unlocked {} message Unused {}'
    const protobufRegistry = await serve([200, { schemaType: 'PROTOBUF', schema }])
    const cases = [
      { format: avro({ registry: avroRegistry.url, typeField }), suffixes: [[1], [2], [3], [4]] },
      {
        format: protobuf({ registry: protobufRegistry.url, typeField }),
        suffixes: [
          [1, 0],
          [2, 0],
          [1, 2, 2],
          [2, 2, 2],
        ],
      },
    ]
    for (const { format, suffixes } of cases) {
      const log = createWarningLogger()
      const topic = bindToTopic(format, 'doors', 'value', log)
      for (const suffix of suffixes) await topic.decode(Buffer.from([0, 0, 0, 0, ...suffix]))
      expect(log.warnings).toEqual(
        typeField ? [] : [expect.stringMatching(/'doors' .* Locked and Unlocked.* typeField/)],
      )
    }
  },
)

test('a warning names a JSON Schema that cannot be compiled, for reading and for writing', async () => {
  const { url } = await serve([200, { id: 7, schemaType: 'JSON', schema: '{"type":"string","pattern":"a*+("}' }])
  const log = createWarningLogger()
  const topic = bindToTopic(jsonSchema({ registry: url }), 'names', 'value', log)
  expect(await topic.decode(await topic.encode('b'))).toBe('b')
  expect(log.warnings).toEqual([
    expect.stringContaining("not validated, since the schema of 'names-value' cannot be compiled"),
    expect.stringContaining('not validated, since schema 7 cannot be compiled'),
  ])
})
