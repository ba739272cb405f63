import { expect, test } from '@jest/globals'
import { json } from '../../core/formats/index.ts'
import { resolveClientSettings } from './client/settings.ts'
import { kafkaRecordSource, kafkaSink, kafkaSource } from './index.ts'

const valid = { topic: 'readings', format: json() }
const sourceFactory = (options: object) => () => kafkaSource({ ...valid, ...options })
const sinkFactory = (options: object) => () => kafkaSink({ ...valid, ...options })
const settingsFactory = (kafka?: object) => () => resolveClientSettings({ kafka })

test.each([
  [sourceFactory({ startingOffset: 'latest' }), "no option 'startingOffset'"],
  [
    sourceFactory({ topic: 'two words' }),
    "topic must be a topic name (up to 249 letters, digits, '.', '_' and '-'), not 'two words'",
  ],
  [sourceFactory({ topic: [] }), 'topic must be a topic name'],
  [sourceFactory({ format: json }), 'needs a format'],
  [sourceFactory({ startingOffsets: 'newest' }), "startingOffsets must be 'earliest', 'latest', { timestamp }"],
  [sourceFactory({ startingOffsets: [{ topic: 'readings', partition: 0, offset: '5' }] }), 'startingOffsets must be'],
  [sourceFactory({ stoppingOffsets: { timestamp: new Date(NaN) } }), 'stoppingOffsets must be'],
  [sourceFactory({ deadLetterTopic: 'readings' }), 'which the source reads'],
  [sourceFactory({ groupId: '' }), 'groupId must be'],
  [() => kafkaRecordSource({ ...valid, keyFormat: 'text' as any }), 'keyFormat needs a format'],
  [() => kafkaSink(undefined as any), 'topic must be'],
  [sinkFactory({ key: 'id' }), 'key must be a function'],
  [sinkFactory({ compression: 'zip' }), 'compression must be one of'],
  [sinkFactory({ deliveryGuarantee: 'EXACTLY_ONCE' }), 'deliveryGuarantee must be one of'],
  [settingsFactory(), '--brokers'],
  [settingsFactory({ brokers: ['kafka'] }), "HOST:PORT, not 'kafka'"],
  [settingsFactory({ brokers: ['user:secret@kafka:9092'] }), "not '…@kafka:9092'"],
  [settingsFactory({ brokers: ['kafka:9092'], tls: true }), "no option 'tls'"],
  [settingsFactory({ brokers: ['kafka:9092'], sasl: { mechanism: 'scram' } }), 'mechanism must be one of'],
  [settingsFactory({ brokers: ['kafka:9092'], sasl: 'user:secret' }), 'kafka.sasl must be an object'],
  [
    settingsFactory({ brokers: ['kafka:9092'], sasl: { mechanism: 'oauthbearer', token: undefined } }),
    'token that is undefined',
  ],
  [settingsFactory({ brokers: ['kafka:9092'], requestTimeout: '30d' }), 'at most 24 days'],
  [sourceFactory({ discoveryInterval: '365d' }), 'at most 24 days'],
])('invalid option %#', (factory, message) => {
  expect(factory).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringContaining(message) }),
  )
})

test('brokers may have surrounding whitespace and IPv6 addresses', () => {
  expect(settingsFactory({ brokers: [' kafka:9092 ', '[::1]:1'] })().brokers).toEqual([
    { host: 'kafka', port: 9092 },
    { host: '::1', port: 1 },
  ])
})

test('only exactly-once output and dead letters need the commit log', () => {
  const connectors = [
    sourceFactory({}),
    sourceFactory({ deadLetterTopic: 'dead' }),
    sinkFactory({}),
    sinkFactory({ deliveryGuarantee: 'at-least-once' }),
  ]
  expect(connectors.map((factory) => factory().commitLog?.kind)).toEqual([undefined, 'kafka', 'kafka', undefined])
})
