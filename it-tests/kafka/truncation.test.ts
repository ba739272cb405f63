import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { kafkaSource } from 'millrace/kafka'
import { TopicClient } from '../../connectors/kafka/tools/topic-client.ts'
import { text } from '../../core/formats/index.ts'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import { createTopic, waitFor } from '../support/index.ts'
import {
  createContext,
  createErrorMatcher,
  openSource,
  stopConnectors,
  type SavedState,
} from './test-support/harness.ts'
import { waitForLeader, withTopics } from './test-support/protocol.ts'

// Broker 1 is the controller. The follower misses 'lost 1' and 'lost 2', is elected, and takes three other records.

const [LEADER, FOLLOWER] = [2, 3]
const REPLACEMENT_VALUES = ['new 1', 'new 2', 'new 3']
const direct = { brokers: '' }
let kafka: KafkaCluster
let topic: string
let running: Record<'fail' | 'skip', Awaited<ReturnType<typeof open>>>
const checkpoints: Record<string, SavedState> = {}

function open(onDataLoss: 'fail' | 'skip', restored?: SavedState) {
  const source = kafkaSource({ topic, format: text(), onDataLoss, groupId: false, discoveryInterval: '200ms' })
  return openSource(source, { brokers: kafka.brokers.split(',')[0]!, restored, kafka: { requestTimeout: '5m' } })
}

/** Not with kcat, which waits for a suspended broker until its request times out. */
async function appendValues(values: string[]) {
  const client = await TopicClient.connect(createContext(direct).context)
  await client.write(values.map((value) => ({ topic, key: null, value })))
  client.close()
}

beforeAll(async () => {
  const config = { 'broker.session.timeout.ms': 4000, 'min.insync.replicas': 1 }
  kafka = await startKafka({ brokers: 3, controllers: 1, proxied: true, config })
  direct.brokers = kafka.directBrokers.split(',')[0]!
  const unclean = { 'unclean.leader.election.enable': 'true' }
  topic = await createTopic({ ...direct, assignment: [[LEADER, FOLLOWER]], config: unclean })
  await appendValues(['kept'])
  running = { fail: await open('fail'), skip: await open('skip') }
  await running.fail.read(1)
  checkpoints.beforeLoss = await running.fail.checkpoint()

  kafka.pause(FOLLOWER)
  await withTopics(direct, (topics) =>
    waitFor(async () => (await topics.refresh([topic]))[0]!.partitions[0]!.inSyncReplicas.length === 1),
  )
  await appendValues(['lost 1', 'lost 2'])
  for (const source of Object.values(running)) await source.read(3)
  checkpoints.afterLoss = await running.fail.checkpoint()

  // The sources reach the new leader only when its log has grown past their offset.
  kafka.proxies[FOLLOWER - 1]!.refuse()
  kafka.pause(LEADER)
  await waitForLeader(topic, -1, direct)
  kafka.resume(FOLLOWER)
  await waitForLeader(topic, FOLLOWER, direct)
  await appendValues(REPLACEMENT_VALUES)
  kafka.proxies[FOLLOWER - 1]!.heal()
})
afterAll(() => (stopConnectors(), kafka.stop()))

const lost = createErrorMatcher('INPUT_LOST', /partition 0 was truncated to offset 1.* up to offset 3/)

test('a running source stops with INPUT_LOST, though its fetch from the old leader never ends', async () => {
  await expect(running.fail.read(4)).rejects.toMatchObject(lost)
})

test("a running source with onDataLoss: 'skip' reads all that replaced the lost records", async () => {
  expect(await running.skip.read(6)).toEqual(['kept', 'lost 1', 'lost 2', ...REPLACEMENT_VALUES])
  expect(running.skip.warnings.join()).toContain('truncated to offset 1')
  const restarted = await open('fail', await running.skip.checkpoint())
  expect(await restarted.readBacklog()).toEqual([])
})

test('a truncation while the job was down is detected, also after a checkpoint with no fetch', async () => {
  const first = await open('fail', checkpoints.afterLoss)
  const restored = await first.checkpoint()
  await expect(first.read(1)).rejects.toMatchObject(lost)
  await expect((await open('fail', restored)).read(1)).rejects.toMatchObject(lost)
  expect(await (await open('skip', restored)).read(3)).toEqual(REPLACEMENT_VALUES)
})

test('a source that had read none of the lost records continues', async () => {
  const source = await open('fail', checkpoints.beforeLoss)
  expect([await source.readBacklog(), source.warnings]).toEqual([REPLACEMENT_VALUES, []])
})

test('a checkpoint with no leader epoch is restored', async () => {
  const { offsets, partitions } = checkpoints.beforeLoss!
  const restored = { offsets: offsets!, partitions: partitions!.map((each) => ({ ...each, reached: undefined })) }
  expect(await (await open('fail', restored)).readBacklog()).toEqual(REPLACEMENT_VALUES)
})
