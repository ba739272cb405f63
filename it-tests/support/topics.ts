import kafkajs, { type Admin, type RetryOptions } from 'kafkajs'
import { getKafkaBrokers, createUniqueName } from './environment.ts'
import { waitFor } from './wait-for.ts'

export interface ClusterOptions {
  /** `host:port,…`. Default: the shared broker. */
  brokers?: string
}

export interface TopicOptions extends ClusterOptions {
  /** Default: a unique one. */
  name?: string
  partitions?: number
  /** Default: the broker's. */
  replicas?: number
  /** The broker ids of each partition's replicas, in place of `partitions` and `replicas`. */
  assignment?: number[][]
  config?: Record<string, string | number>
}

export async function withAdmin<T>(
  brokers: string,
  use: (admin: Admin) => Promise<T>,
  retry?: RetryOptions,
): Promise<T> {
  const config = { brokers: brokers.split(','), logLevel: kafkajs.logLevel.NOTHING, connectionTimeout: 10_000, retry }
  const admin = new kafkajs.Kafka(config).admin()
  try {
    await admin.connect()
    return await use(admin)
  } finally {
    await admin.disconnect()
  }
}

/** Returns the topic's name once each of its partitions has a leader that responds. */
export async function createTopic(options: TopicOptions = {}): Promise<string> {
  const {
    brokers = getKafkaBrokers(),
    name = createUniqueName('topic'),
    partitions = 1,
    replicas = -1,
    config = {},
  } = options
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }))
  const replicaAssignment = options.assignment?.map((replicas, partition) => ({ partition, replicas }))
  const layout = replicaAssignment ? { replicaAssignment } : { numPartitions: partitions, replicationFactor: replicas }
  const topic = { topic: name, ...layout, configEntries }
  await withAdmin(brokers, async (admin) => {
    if (!(await admin.createTopics({ topics: [topic], waitForLeaders: false, timeout: 30_000 }))) {
      throw new Error(`The topic ${name} exists already`)
    }
  })
  await waitFor(() => withAdmin(brokers, (admin) => admin.fetchTopicOffsets(name), { retries: 0 }))
  return name
}

export function deleteTopic(topic: string, { brokers = getKafkaBrokers() }: ClusterOptions = {}): Promise<void> {
  return withAdmin(brokers, async (admin) => {
    await admin.deleteTopics({ topics: [topic], timeout: 30_000 })
    await waitFor(async () => !(await admin.listTopics()).includes(topic))
  })
}
