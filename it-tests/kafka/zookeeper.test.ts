import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { kafkaClusterServices } from '../../connectors/kafka/cluster/services.ts'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import { waitFor, withAdmin } from '../support/index.ts'
import { createContext, acquireLog, range, stopConnectorsAfterEach } from './test-support/harness.ts'

stopConnectorsAfterEach()

let kafka: KafkaCluster

beforeAll(async () => {
  kafka = await startKafka({ version: '3.9.2', zooKeeper: true, brokers: 2 })
})
afterAll(() => kafka.stop())

test('a job creates its marker topic and commits, whichever broker it reaches first', async () => {
  for (const brokers of kafka.brokers.split(',')) {
    const owners = await Promise.all(range(3).map(() => acquireLog({ brokers })))
    for (const owner of owners) {
      await owner.commit('one')
      expect(await owner.log.recover()).toBe('one')
    }
  }
})

test('repartition topics are created and deleted, whichever broker is reached first', async () => {
  const listQueues = async () =>
    (await withAdmin(kafka.brokers, (admin) => admin.listTopics())).filter((name) => name.includes('repartition'))
  for (const brokers of kafka.brokers.split(',')) {
    const queues = await kafkaClusterServices.openRepartitionTopics(createContext({ brokers }).context)
    const queue = { operatorId: 'count', position: 0, generation: '0000000a' }
    await queues.create(queue, 2)
    await waitFor(async () => (await listQueues()).length === 1)
    await queues.remove(queue)
    await waitFor(async () => (await listQueues()).length === 0)
  }
})
