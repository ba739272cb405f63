import { writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { connect } from 'node:tls'
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals'
import kafkajs, { type AclEntry } from 'kafkajs'
import { kafkaSink, kafkaSource, kafkaStorage, type KafkaSettings } from 'millrace/kafka'
import { text } from '../../core/formats/index.ts'
import { openStorage } from '../../state/storage/open.ts'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import type { KafkaSecurity } from '../services/kafka/security.ts'
import { createTopic, produce, createUniqueName, waitFor, waitForCommitted, withAdmin } from '../support/index.ts'
import {
  writeAndCommit,
  createContext,
  createErrorMatcher,
  openSink,
  openSource,
  acquireLog,
  stopConnectorsAfterEach,
  type Setup,
} from './test-support/harness.ts'

const { AclOperationTypes: Operation, AclResourceTypes: Resource } = kafkajs

stopConnectorsAfterEach()

let kafka: KafkaCluster
let security: KafkaSecurity
const open = { brokers: '' }

beforeAll(async () => {
  const config = {
    'auto.create.topics.enable': false,
    'listener.name.saslssl.oauthbearer.connections.max.reauth.ms': 4000,
  }
  kafka = await startKafka({ security: true, config })
  security = kafka.security!
  open.brokers = kafka.brokers
})
afterAll(() => kafka.stop())

type Listener = keyof KafkaSecurity['brokers']
const createSetup = (listener: Listener, kafka: KafkaSettings): Setup => ({
  brokers: security.brokers[listener],
  kafka,
})
const trustCa = () => ({ ssl: { ca: security.pem.ca } })
const withPassword = (mechanism: any, password = security.users.admin.password) => ({
  sasl: { mechanism, username: 'admin', password },
})
const createSource = (topic: string, options = {}) => kafkaSource({ topic, format: text(), ...options })

test.each<[string, () => Setup | Promise<Setup>]>([
  ['TLS', () => createSetup('ssl', trustCa())],
  ['mutual TLS', () => createSetup('mutualTls', { ssl: security.pem })],
  ['PLAIN', () => createSetup('sasl', withPassword('plain'))],
  ['SCRAM-SHA-256', () => createSetup('sasl', withPassword('scram-sha-256'))],
  ['SCRAM-SHA-512 over TLS', () => createSetup('saslSsl', { ...trustCa(), ...withPassword('scram-sha-512') })],
  [
    'OAUTHBEARER with a provider',
    () => {
      const oauthBearerProvider = async () => ({ value: security.oauthToken('admin') })
      return createSetup('sasl', { sasl: { mechanism: 'oauthbearer', oauthBearerProvider } })
    },
  ],
  [
    'OAUTHBEARER with a token file',
    async () => {
      const tokenFile = join(dirname(security.files.ca), 'token')
      await writeFile(tokenFile, `${security.oauthToken('admin')}\n`)
      return createSetup('sasl', { sasl: { mechanism: 'oauthbearer', tokenFile } })
    },
  ],
  [
    'a plug-in mechanism',
    () => {
      const login = Buffer.from(`\0\0\0\0\0admin\0${security.users.admin.password}`)
      login.writeInt32BE(login.length - 4)
      const authenticationProvider = ({ saslAuthenticate }: any) => ({
        authenticate: () => saslAuthenticate({ request: { encode: () => login } }),
      })
      return createSetup('sasl', { sasl: { mechanism: 'PLAIN', authenticationProvider } })
    },
  ],
])('writes and reads with %s', async (_, setUp) => {
  const setup = await setUp()
  const topic = await createTopic(open)
  const values = ['small', 'large'.repeat(150_000)]
  await writeAndCommit(kafkaSink({ topic, format: text() }), values, setup)
  expect((await waitForCommitted(topic, 2, open)).map(({ value }) => value)).toEqual(values)
  expect(await (await openSource(createSource(topic), setup)).read(2)).toEqual(values)
})

test.each<[string, () => Setup, RegExp]>([
  ['a wrong PLAIN password', () => createSetup('sasl', withPassword('plain', 'wrong-secret')), /log in.*PLAIN/],
  ['a wrong SCRAM password', () => createSetup('sasl', withPassword('scram-sha-256', 'wrong-secret')), /log in.*SCRAM/],
  [
    'a bad token',
    () => createSetup('sasl', { sasl: { mechanism: 'oauthbearer', token: 'wrong-secret' } }),
    /token was refused/,
  ],
  ['an unknown authority', () => createSetup('ssl', { ssl: true }), /TLS .* failed: .*certificate/],
  ['no client certificate', () => createSetup('mutualTls', trustCa()), /TLS .* failed: .*certificate/],
])('%s is refused at once, and no secret is shown', async (_, setUp, message) => {
  const error = await openSource(createSource('any'), setUp()).catch((error) => error)
  expect(error).toMatchObject(createErrorMatcher('ACCESS_DENIED', message))
  expect(error.message).not.toContain('wrong-secret')
})

test("a session that is about to expire is renewed on the same socket, here from the user's socketFactory", async () => {
  const counts = { sockets: 0, logins: 0 }
  const topic = await createTopic(open)
  const oauthBearerProvider = async () => (counts.logins++, { value: security.oauthToken('admin') })
  const opened = await openSource(
    createSource(topic),
    createSetup('saslSsl', {
      sasl: { mechanism: 'oauthbearer', oauthBearerProvider },
      reauthenticationThreshold: '2s',
      socketFactory: ({ host, port, onConnect }) => (
        counts.sockets++,
        connect({ host, port, ca: security.pem.ca }, onConnect)
      ),
    }),
  )
  await waitFor(() => counts.logins > counts.sockets)
  await produce(topic, ['a'], open)
  expect(await opened.read(1)).toEqual(['a'])
})

test('a failing token service is retried', async () => {
  let outages = 2
  const oauthBearerProvider = async () => {
    if (outages-- > 0) throw new Error('503 from the token service')
    return { value: security.oauthToken('admin') }
  }
  const topic = await createTopic(open)
  await produce(topic, ['a'], open)
  const opened = await openSource(
    createSource(topic),
    createSetup('sasl', { sasl: { mechanism: 'oauthbearer', oauthBearerProvider } }),
  )
  expect(await opened.read(1)).toEqual(['a'])
})

test('a listener that needs TLS or SASL is reported so', async () => {
  const unreachable = createErrorMatcher('UNREACHABLE', 'needs TLS or SASL')
  const outcomes = [createSetup('ssl', {}), createSetup('sasl', {})].map((setup) =>
    openSource(createSource('any'), setup).catch((error) => error),
  )
  expect(await Promise.all(outcomes)).toMatchObject([unreachable, unreachable])
})

test('a missing sink or dead-letter topic is named where the broker creates none', async () => {
  const [topic, missing] = [await createTopic(open), createUniqueName('missing')]
  const outcomes = [
    openSink(kafkaSink({ topic: missing, format: text() }), open),
    openSource(createSource(topic, { deadLetterTopic: missing }), open),
    writeAndCommit(kafkaSink({ topic: () => missing, format: text() }), ['a'], open),
  ].map((outcome) => outcome.catch((error) => error))
  expect(await Promise.all(outcomes)).toMatchObject(outcomes.map(() => createErrorMatcher('NOT_FOUND', missing)))
})

describe('ACLs', () => {
  function allow(resourceType: number, resourceName: string, ...operations: number[]): Promise<boolean> {
    const acl = operations.map((operation): AclEntry => ({
      resourceType,
      resourceName,
      operation,
      resourcePatternType: kafkajs.ResourcePatternTypes.PREFIXED,
      principal: 'User:limited',
      host: '*',
      permissionType: kafkajs.AclPermissionTypes.ALLOW,
    }))
    return withAdmin(kafka.brokers, (admin) => admin.createAcls({ acl }))
  }

  const createLimitedSetup = () => ({
    ...createSetup('sasl', { sasl: { mechanism: 'plain', ...security.users.limited } }),
    jobName: createUniqueName('job'),
  })

  /** A new ACL takes a moment to reach the broker. */
  const waitUntilDenied = (attempt: () => Promise<unknown>, messagePattern: RegExp) =>
    waitFor(() =>
      expect(attempt())
        .rejects.toMatchObject(createErrorMatcher('ACCESS_DENIED', messagePattern))
        .then(() => true),
    )

  test('a source names the topic that it may not read, and only warns of its group', async () => {
    const [setup, topic] = [createLimitedSetup(), await createTopic(open)]
    await produce(topic, ['a'], open)
    const read = async () => {
      const opened = await openSource(createSource(topic), setup)
      await opened.read(1)
      return opened
    }
    await waitUntilDenied(read, new RegExp(`describe the topic '${topic}'`))
    await allow(Resource.TOPIC, topic, Operation.DESCRIBE)
    await waitUntilDenied(read, new RegExp(`serve topic '${topic}'`))
    await allow(Resource.TOPIC, topic, Operation.READ)
    const opened = await waitFor(read)
    await opened.checkpoint()
    await waitFor(() => opened.warnings.join().includes(`group '${setup.jobName}'`))
  })

  test('checkpoint storage needs the documented ACLs, and only warns without Delete', async () => {
    const setup = createLimitedSetup()
    const { context, warnings } = createContext(setup)
    const prefix = `millrace-${setup.jobName}-checkpoint-`
    const createFile = async () => {
      const storage = await openStorage(kafkaStorage(), context)
      await storage.create(`${setup.jobName}/large`, Buffer.alloc(10_000))
      return storage
    }
    await waitUntilDenied(createFile, new RegExp(`describe the topic '${prefix}`))
    await allow(Resource.TOPIC, prefix, Operation.READ, Operation.WRITE, Operation.CREATE)
    const storage = await waitFor(createFile)
    for (let index = 0; warnings.length === 0 && index < 1000; index++) {
      await storage.create(`${setup.jobName}/small`, Buffer.alloc(8000))
      await storage.delete(`${setup.jobName}/small`)
    }
    expect(warnings).toEqual([expect.stringContaining(`refused to trim topic '${prefix}index'`)])
    expect(await storage.read(`${setup.jobName}/large`)).toHaveLength(10_000)
  })

  test('exactly-once output needs the documented ACLs, and names each that is missing', async () => {
    const [setup, topic] = [createLimitedSetup(), await createTopic(open)]
    const own = `millrace-${setup.jobName}`
    await allow(Resource.TOPIC, topic, Operation.DESCRIBE)
    await allow(Resource.TOPIC, own, Operation.READ, Operation.WRITE)
    await waitUntilDenied(() => acquireLog(setup), /transactional id|create the topic/)
    await allow(Resource.TRANSACTIONAL_ID, own, Operation.WRITE)
    await waitUntilDenied(() => acquireLog(setup), new RegExp(`create the topic '${own}-commits'`))
    await allow(Resource.TOPIC, own, Operation.CREATE)
    const write = () => writeAndCommit(kafkaSink({ topic, format: text() }), ['a'], setup).then(() => true)
    await waitUntilDenied(write, new RegExp(`write to the topic '${topic}'`))
    await allow(Resource.TOPIC, topic, Operation.WRITE)
    await waitFor(write)
    expect(await waitForCommitted(topic, 1, open)).toHaveLength(1)
  })
})
