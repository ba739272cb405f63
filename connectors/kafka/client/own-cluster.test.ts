import { expect, test } from '@jest/globals'
import { buildGraph, defineJob } from '../../../core/api/job.ts'
import { text } from '../../../core/formats/index.ts'
import { findCommitLog } from '../../../core/graph/commit-log.ts'
import { kafkaSink, kafkaSource } from '../index.ts'
import { applyOwnCluster } from './own-cluster.ts'

const EAST = { brokers: ['east-1:9092', 'east-2:9092'] }
const WEST = { brokers: ['west:9092'] }
const format = text()

/** Returns where the transaction is of a job with these source and sink options. */
function findDestination(sources, sinks) {
  const job = defineJob('job', (env) => {
    const streams = sources.map((options, index) =>
      env.fromSource(`in-${index}`, kafkaSource({ topic: 'in', format, ...options })),
    )
    for (const [index, options] of sinks.entries())
      streams[0].sinkTo(`out-${index}`, kafkaSink({ topic: 'out', format, ...options }))
  })
  return findCommitLog(buildGraph(job).nodes)?.destination
}

test("another cluster receives none of the job's credentials", () => {
  const kafka = { brokers: ['home:9092'], ssl: true, sasl: { password: 'secret' }, clientId: 'mine', rack: 'a' }
  expect(applyOwnCluster({ kafka }, WEST).kafka).toEqual({ ...WEST, clientId: 'mine', rack: 'a' })
  expect(applyOwnCluster({ kafka }, { rack: 'b' }).kafka).toEqual({ ...kafka, rack: 'b' })
})

test('the exactly-once sinks decide where the transaction is, and otherwise the dead letters do', () => {
  const withDeadLetters = { kafka: EAST, deadLetterTopic: 'dead' }
  const atLeastOnce = { kafka: WEST, deliveryGuarantee: 'at-least-once' }
  expect(findDestination([withDeadLetters], [{ kafka: WEST }])).toBe('Kafka at west:9092')
  expect(findDestination([withDeadLetters], [atLeastOnce, {}])).toBe("the job's Kafka cluster")
  expect(findDestination([withDeadLetters, {}], [atLeastOnce])).toBe('Kafka at east-1:9092,east-2:9092')
  expect(findDestination([{}], [{ kafka: EAST }, { kafka: { brokers: EAST.brokers.toReversed() } }])).toMatch('east-1')
})

test('what one transaction cannot hold is refused when the job is built', () => {
  expect(() => findDestination([{}], [{}, { kafka: WEST }])).toThrow(
    "'out-0' writes to the job's Kafka cluster, and 'out-1' to Kafka at west:9092",
  )
  const asUser = (username) => ({ kafka: { ...WEST, sasl: { mechanism: 'plain', username, password: 'secret' } } })
  expect(() => findDestination([{}], [asUser('a'), asUser('b')])).toThrow("as the user 'b'")
  const sources = [EAST, WEST].map((kafka) => ({ kafka, deadLetterTopic: 'dead' }))
  expect(() => findDestination(sources, [])).toThrow('cannot commit its dead letters atomically')
})

test.each([
  [{ brokers: undefined }, "kafkaSource's kafka.brokers must be a list of HOST:PORT, not undefined"],
  [{ brokers: 'user:secret@west:9092' }, 'not a string'],
  [{ brokers: ['west'] }, "kafkaSource's kafka.brokers takes HOST:PORT"],
  [{ broker: ['west:9092'] }, "has no option 'broker'"],
  [{ rack: 1 }, 'rack must be a string'],
  ['west:9092', 'must be an object'],
])('the option kafka: %j is refused', (kafka, message) => {
  expect(() => kafkaSource({ topic: 'in', format, kafka } as never)).toThrow(message)
})
