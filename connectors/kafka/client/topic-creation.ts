import { MillraceError } from '../../../core/util/errors.ts'
import { CreateTopics, DescribeConfigs } from './apis/cluster.ts'
import type { Cluster } from './cluster.ts'
import { checkErrorCode, KafkaErrorCode } from './errors.ts'
import { requireEntry } from './partitions.ts'
import type { TopicInfo, Topics } from './topics.ts'
import type { ResponseOf } from './wire.ts'

type Config = Readonly<Record<string, string>>

export interface TopicSettings {
  readonly required: Config
  /** Omitted if the cluster rejects them, as managed clusters do with values outside their allowed ranges. */
  readonly preferred?: Config
}

interface TopicSpec {
  readonly name: string
  readonly partitionCount: number
  readonly replicationFactor: number
  readonly config: Config
}

const BROKER_DEFAULT_REPLICATION = -1
const TARGET_REPLICATION_FACTOR = 3
const TOPIC_RESOURCE_TYPE = 2

/** Creates an internal topic, unless it exists. */
export function ensureTopic(
  topics: Topics,
  name: string,
  partitionCount: number,
  settings: TopicSettings,
): Promise<TopicInfo> {
  return topics.cluster.retry(async () => {
    const [existing] = await topics.refresh([name])
    if (existing) return existing
    const baseSpec = { name, partitionCount, replicationFactor: BROKER_DEFAULT_REPLICATION, config: settings.required }
    const replicatedSpec = await withSafeReplication(topics.cluster, baseSpec)
    let result = await createTopic(topics.cluster, {
      ...replicatedSpec,
      config: { ...settings.preferred, ...replicatedSpec.config },
    })
    if (result.error === KafkaErrorCode.POLICY_VIOLATION || result.error === KafkaErrorCode.INVALID_CONFIG) {
      result = await createTopic(topics.cluster, replicatedSpec)
    }
    if (result.error !== KafkaErrorCode.TOPIC_ALREADY_EXISTS)
      checkErrorCode(result.error, `create the topic '${name}'`, result.message)
    throw new MillraceError('UNREACHABLE', `The topic '${name}' is being created`)
  })
}

/**
 * Throws `INVALID_OPTION` if the topic `name` lacks one of the `required` settings, as one that was created by hand may.
 * Checks nothing for a user who may not describe the topic's configuration.
 */
export async function checkTopicSettings(cluster: Cluster, name: string, { required }: TopicSettings): Promise<void> {
  const config = await fetchTopicConfig(cluster, name, Object.keys(required))
  const differing = [...config].filter(([setting, value]) => value !== (required[setting] ?? value))
  if (differing.length === 0) return
  const actual = differing.map(([setting, value]) => `${setting}=${value}`).join(',')
  const expected = differing.map(([setting]) => `${setting}=${required[setting]}`).join(',')
  throw new MillraceError(
    'INVALID_OPTION',
    `The topic '${name}' has ${actual}, with which Kafka could delete records that the job needs, or keep all. ` +
      `Set ${expected} with kafka-configs.sh`,
  )
}

/** Returns the values of `configNames` for the topic `name`, or none for a user who may not describe them. */
export function fetchTopicConfig(cluster: Cluster, name: string, configNames: string[]): Promise<Map<string, string>> {
  const resources = [{ type: TOPIC_RESOURCE_TYPE, name, configNames }]
  return cluster.retry(async () => {
    const request = { resources, includeSynonyms: false, includeDocumentation: false }
    const { results } = await cluster.sendToAny(DescribeConfigs, request)
    const { error, message, configs } = requireEntry(results[0], `the topic '${name}'`)
    if (error !== KafkaErrorCode.TOPIC_AUTHORIZATION_FAILED)
      checkErrorCode(error, `describe the configuration of the topic '${name}'`, message)
    return new Map(configs.map((config) => [config.name, config.value]))
  })
}

/** Kafka's own default is one replica, however many brokers there are. A higher default is kept. */
async function withSafeReplication(cluster: Cluster, spec: TopicSpec): Promise<TopicSpec> {
  const replicationFactor = Math.min(cluster.brokerCount, TARGET_REPLICATION_FACTOR)
  if (replicationFactor === 1) return spec
  // The replication factor is -1 for a user who may not describe the topic's configuration.
  const defaultResult = await createTopic(cluster, spec, true)
  if (defaultResult.error === KafkaErrorCode.NOT_CONTROLLER)
    checkErrorCode(defaultResult.error, `create the topic '${spec.name}'`)
  if (defaultResult.replicationFactor >= replicationFactor) return spec
  const config = { ...spec.config, 'min.insync.replicas': String(replicationFactor - 1) }
  return { ...spec, replicationFactor, config }
}

async function createTopic(
  cluster: Cluster,
  { config, ...topic }: TopicSpec,
  validateOnly = false,
): Promise<ResponseOf<typeof CreateTopics>['topics'][number]> {
  const configs = Object.entries(config).map(([name, value]) => ({ name, value }))
  const topics = [{ ...topic, assignments: [], configs }]
  const response = await cluster.sendToController(CreateTopics, {
    topics,
    timeout: cluster.settings.requestTimeout,
    validateOnly,
  })
  return requireEntry(response.topics[0], `the topic '${topic.name}'`)
}
