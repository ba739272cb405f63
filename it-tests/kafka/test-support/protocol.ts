import { DescribeProducers, DescribeTransactions } from '../../../connectors/kafka/client/apis/transactions.ts'
import { Cluster } from '../../../connectors/kafka/client/cluster.ts'
import { Coordinator } from '../../../connectors/kafka/client/coordinator.ts'
import type { TopicPartition } from '../../../connectors/kafka/client/partitions.ts'
import { Topics } from '../../../connectors/kafka/client/topics.ts'
import { TopicClient } from '../../../connectors/kafka/tools/topic-client.ts'
import { getTransactionalId } from '../../../connectors/kafka/transactions/names.ts'
import { waitFor } from '../../support/index.ts'
import { createContext, type Setup } from './harness.ts'

export const isApiRequest = (api: { key: number }, chunk: Buffer) =>
  chunk.length > 6 && chunk.readInt16BE(4) === api.key

export function withTopics<T>(setup: Setup, use: (topics: Topics) => Promise<T>): Promise<T> {
  return Cluster.connect(createContext(setup).context, (cluster) =>
    use(new Topics(cluster)).finally(() => cluster.close()),
  )
}

export function describeTransaction(jobName: string, setup: Setup) {
  const id = getTransactionalId(jobName, setup.unit)
  return withTopics(setup, ({ cluster }) =>
    new Coordinator(cluster, 'transactional id', id).send(
      DescribeTransactions,
      { transactionalIds: [id] },
      ({ transactions }) => transactions[0]!,
    ),
  )
}

export function describeProducers({ topic, partition }: TopicPartition, setup: Setup) {
  return withTopics(setup, async (topics) => {
    await topics.refresh([topic])
    const request = { topics: [{ name: topic, partitions: [partition] }] }
    const { leader } = topics.getLeader({ topic, partition })
    return (await topics.cluster.sendTo(leader, DescribeProducers, request)).topics[0]!.partitions[0]!.producers
  })
}

/** Waits until partition 0 of `topic` is led by `leader`, or with -1 has no leader. */
export function waitForLeader(topic: string, leader: number, setup: Setup) {
  return withTopics(setup, (topics) =>
    waitFor(async () => (await topics.refresh([topic]))[0]!.partitions[0]!.leader === leader),
  )
}

/** The committed values of `topic`, read as the `rules` and `dead-letters` commands do. */
export async function readWithTool(topic: string, setup: Setup) {
  const client = await TopicClient.connect(createContext(setup).context)
  const records = await Array.fromAsync(client.read(await client.listPartitions(topic)))
  return records.flat().map(({ value }) => String(value))
}
