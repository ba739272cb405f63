import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals'
import { text } from 'millrace'
import { kafkaSource } from 'millrace/kafka'
import { expectExit, stopAll } from '../cluster/test-support/fixture.ts'
import { startKafka } from '../services/index.ts'
import {
  CliProcess,
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  killJobs,
  produce,
  readCommitted,
  startJob,
  waitFor,
  waitForCommitted,
  withAdmin,
} from '../support/index.ts'
import { openSource, stopConnectorsAfterEach } from './test-support/harness.ts'

const JOB_FILE = 'it-tests/kafka/jobs/two-clusters.ts'

let kafka
let other
beforeAll(async () => {
  kafka = await startKafka({ brokers: 2, controllers: 1, proxied: true, racks: true })
  other = { brokers: kafka.directBrokers }
})
afterAll(() => kafka.stop())
afterEach(killJobs)
stopConnectorsAfterEach()

const listValues = (records) => records.map(({ value }) => String(value)).sort()

test('a job reads two clusters and commits in the other one, as one process and as a cluster', async () => {
  const name = createUniqueName('clusters')
  const [input, output, deadLetters] = ['in', 'out', 'dead'].map((suffix) => `${name}-${suffix}`)
  await Promise.all([
    createTopic({ name: input }),
    ...[input, output, deadLetters].map((topic) => createTopic({ name: topic, ...other })),
  ])
  const env = { JOB: name, OTHER_BROKERS: other.brokers, MILLRACE_BROKERS: getKafkaBrokers() }
  const runTool = async (args, exitCode = 0, message = '') => {
    const tool = new CliProcess(args, { env })
    await expectExit(tool, exitCode, message)
    return tool.stdout
  }
  await produce(input, ['"a"', 'not JSON at home', '"throw at home"'])
  await produce(input, ['"a"', '"b"', '"throw at other"'], other)
  const single = startJob(JOB_FILE, { checkpoints: 'kafka' }, { env })
  await waitForCommitted(output, 3, other)
  expect(listValues(await waitForCommitted(deadLetters, 3, other))).toEqual([
    '"throw at home"',
    '"throw at other"',
    'not JSON at home',
  ])
  await produce(input, ['"a"'])
  await single.kill()

  const member = startJob(JOB_FILE, { checkpoints: 'kafka', cluster: true, parallelism: 2, threads: 1 }, { env })
  await produce(input, ['"b"', '"c"'], other)
  await waitForCommitted(output, 6, other)
  const state = await runTool(['state', 'get', JOB_FILE, 'a', '--checkpoints', 'kafka', '--json'])
  expect(JSON.parse(state)).toMatchObject([{ state: { count: 3 } }])
  await stopAll(member)
  expect(listValues(await readCommitted(output, other))).toEqual(['"a 1"', '"a 2"', '"a 3"', '"b 1"', '"b 2"', '"c 1"'])

  const fetchGroupOffset = (brokers) =>
    withAdmin(
      brokers,
      async (admin) => (await admin.fetchOffsets({ groupId: name, topics: [input] }))[0].partitions[0].offset,
    )
  expect([await fetchGroupOffset(getKafkaBrokers()), await fetchGroupOffset(other.brokers)]).toEqual(['4', '5'])

  await Promise.all([
    runTool(['dead-letters', 'replay', deadLetters, '--brokers', other.brokers], 2, "the source 'home'"),
    runTool(['offsets', 'skip', JOB_FILE, `${input}:0:3`, '--checkpoints', 'kafka'], 2, 'Name one with --source'),
  ])
  await runTool(['dead-letters', 'replay', JOB_FILE])
  expect(listValues((await readCommitted(input)).slice(4))).toEqual(['"throw at home"', 'not JSON at home'])
  expect(listValues((await readCommitted(input, other)).slice(5))).toEqual(['"throw at other"'])
})

test.each([
  ['is unreachable', (proxy) => proxy.refuse()],
  ['has stopped responding', (proxy) => proxy.drop()],
])('a source fetches from the replica in its rack, and from the leader when that replica %s', async (_, breakProxy) => {
  const topic = await createTopic({ assignment: [[1, 2]], ...other })
  const payloadBrokers = []
  for (const [index, proxy] of kafka.proxies.entries()) {
    proxy.heal()
    proxy.intercept((chunk, direction) => {
      if (direction === 'reply' && chunk.includes('payload')) payloadBrokers.push(index + 1)
      return 'pass'
    })
  }
  await produce(topic, ['payload 1'], other)
  const setup = { brokers: kafka.proxies[0].address, kafka: { rack: 'rack-2' } }
  const source = await openSource(kafkaSource({ topic, format: text() }), setup)
  await source.read(1)
  await produce(topic, ['payload 2'], other)
  await source.read(2)
  // The leader selects only a follower that already has the fetch offset.
  expect(payloadBrokers.at(-1)).toBe(2)
  await waitFor(() => source.partitions.get(`${topic}-0`).confirmedEmptyAt > 0)

  breakProxy(kafka.proxies[1])
  await produce(topic, ['payload 3'], other)
  expect(await source.read(3)).toEqual(['payload 1', 'payload 2', 'payload 3'])
  expect(payloadBrokers.at(-1)).toBe(1)
})
