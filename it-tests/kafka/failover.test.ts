import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { kafkaSink, kafkaSource } from 'millrace/kafka'
import { FindCoordinator } from '../../connectors/kafka/client/apis/cluster.ts'
import { Cluster } from '../../connectors/kafka/client/cluster.ts'
import { Topics } from '../../connectors/kafka/client/topics.ts'
import { getMarkerTopic, getTransactionalId } from '../../connectors/kafka/transactions/names.ts'
import { hasCode } from '../../core/util/errors.ts'
import { json, text } from '../../core/formats/index.ts'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import { createTopic, produce, waitFor, waitForCommitted } from '../support/index.ts'
import {
  createContext,
  openSink,
  openSource,
  acquireLog,
  range,
  sorted,
  stopConnectorsAfterEach,
} from './test-support/harness.ts'

stopConnectorsAfterEach()

let kafka: KafkaCluster
const setup = { brokers: '' }

beforeAll(async () => {
  // Kafka's own defaults, which Millrace's topics must not take.
  kafka = await startKafka({ brokers: 3, config: { 'default.replication.factor': 1, 'min.insync.replicas': 1 } })
  setup.brokers = kafka.brokers
})
afterAll(() => kafka.stop())

const withCluster = <T>(request: (cluster: Cluster) => Promise<T>) =>
  Cluster.connect(createContext(setup).context, request)
const describeTopics = (names?: string[]) => withCluster((cluster) => new Topics(cluster).refresh(names))
const getLeaders = async (topic: string) => (await describeTopics([topic]))[0]!.partitions.map(({ leader }) => leader)

/** Commits ranges of numbers until it is stopped, resuming from the marker whenever a transaction is aborted. */
async function startLoad(topic: string) {
  const { send } = await openSink(kafkaSink({ topic, format: json<number>(), partition: (n: number) => n % 3 }), setup)
  const owner = await acquireLog(setup)
  const load = { count: 0, isStopping: false, jobName: owner.jobName }
  async function run(): Promise<void> {
    while (!load.isStopping) {
      try {
        await owner.commit(String(load.count + 30), await send(range(30, load.count)))
        load.count += 30
      } catch (error) {
        if (!hasCode(error, 'TRANSACTION_ABORTED')) throw error
        load.count = Number((await owner.log.recover()) ?? 0)
      }
    }
  }
  const running = run()
  const waitForProgress = (from = load.count) => Promise.race([running, waitFor(() => load.count >= from + 150)])
  return Object.assign(load, { running, waitForProgress })
}

test('killing a leader and then the coordinator loses and repeats nothing, and live partitions flow', async () => {
  const topic = await createTopic({ ...setup, partitions: 3, replicas: 3, config: { 'min.insync.replicas': 2 } })
  const unreplicated = await createTopic({ ...setup, partitions: 3 })
  const load = await startLoad(topic)
  const follower = await openSource(kafkaSource({ topic, format: json<number>() }), setup)
  await load.waitForProgress()
  await follower.read(30)
  expect((await describeTopics([getMarkerTopic(load.jobName)]))[0]!.partitions[0]!.replicas).toHaveLength(3)

  const [leader] = await getLeaders(topic)
  const unreplicatedLeaders = await getLeaders(unreplicated)
  for (const partition of range(3)) await produce(unreplicated, [`p${partition}`], { ...setup, partition })
  await kafka.kill(leader!)
  await load.waitForProgress()

  const partial = await openSource(kafkaSource({ topic: unreplicated, format: text() }), setup)
  const live = range(3).filter((partition) => unreplicatedLeaders[partition] !== leader)
  expect(live).toHaveLength(2)
  expect(sorted(await partial.read(2))).toEqual(live.map((partition) => `p${partition}`))
  await kafka.restart(leader!)
  expect(sorted(await partial.read(3))).toEqual(['p0', 'p1', 'p2'])

  await waitFor(async () =>
    (await describeTopics()).every(({ partitions }) =>
      partitions.every((it) => it.inSyncReplicas.length === it.replicas.length),
    ),
  )
  const key = getTransactionalId(load.jobName, undefined)
  await kafka.kill((await withCluster((cluster) => cluster.sendToAny(FindCoordinator, { key, keyType: 1 }))).node)
  await load.waitForProgress(load.count + 30)
  load.isStopping = true
  await load.running

  const sortByPartition = (numbers: number[]) => numbers.toSorted((a, b) => (a % 3) - (b % 3))
  const expected = sortByPartition(range(load.count))
  expect((await waitForCommitted(topic, load.count, setup)).map(({ value }) => Number(value))).toEqual(expected)
  expect(sortByPartition(await follower.read(load.count))).toEqual(expected)
})
