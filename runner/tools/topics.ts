import { isUtf8 } from 'node:buffer'
import { getSourceOptions } from '../../connectors/kafka/source/source.ts'
import type { KafkaSourceOptions } from '../../connectors/kafka/source/options.ts'
import { TopicClient } from '../../connectors/kafka/tools/topic-client.ts'
import { getLateTopic } from '../../connectors/kafka/transactions/names.ts'
import { buildGraph } from '../../core/api/job.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Format } from '../../core/spi/format.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import { mergeSettings } from '../../core/util/settings.ts'
import { getLateRecordSettings, getSourceSettings, getTransactionSettings } from '../kafka-clusters.ts'
import { isJobFile, loadJob, toJobUrl } from '../loading/load-job.ts'
import { warningLogger } from '../monitor/text-logger.ts'
import { withResources } from '../resources.ts'
import { getConnectorSettings, type KafkaOptions } from '../settings.ts'
import { createExecutionPlan, type ExecutionPlan, type PlanNode } from '../../runtime/plan/execution-plan.ts'

export interface TopicOptions extends KafkaOptions {
  topic?: string
  params?: object
}

/** The role of a topic in a job, such as rules or dead letters. */
export interface TopicRole {
  readonly name: string
  listTopics(source: KafkaSourceOptions<unknown>, node: PlanNode): string[]
  /** Set if the job writes the topic in its transaction. Otherwise it is on the cluster of its source. */
  readonly isWritten?: boolean
  /** The topic to take if no source has one in this role. */
  getDefaultTopic?(jobName: string, executionPlan: ExecutionPlan): string | undefined
}

export interface ResolvedTopic {
  readonly topic: string
  /** The format of the job's source, if the topic was found through the job's file. */
  readonly format?: Format<unknown>
  /** Whether it came from `getDefaultTopic`. */
  readonly isDefault?: boolean
  readonly settings: ConnectorSettings
  /** Present if the topic was found through the job's file. Returns the settings of a source, if the job has it. */
  readonly getSourceSettings?: (sourceId: string) => ConnectorSettings | undefined
}

/** `topicOrJob` is a topic name, or the file of a job that has a topic in `role`. */
export async function resolveTopic(topicOrJob: string, role: TopicRole, options: TopicOptions): Promise<ResolvedTopic> {
  if (!isJobFile(topicOrJob)) return { topic: topicOrJob, settings: getConnectorSettings(options) }
  const job = await loadJob(toJobUrl(topicOrJob), options.params)
  const executionPlan = createExecutionPlan(buildGraph(job))
  const sources = new Map(
    executionPlan.sources.flatMap((node) => {
      const source = getSourceOptions(node.connector!)
      return source
        ? role.listTopics(source, node).map((topic) => [topic, { node, format: source.format }] as const)
        : []
    }),
  )
  const [first = role.getDefaultTopic?.(job.name, executionPlan)] = sources.keys()
  const topic = options.topic ?? (sources.size <= 1 ? first : undefined)
  const jobSettings = mergeSettings(job.settings, getConnectorSettings(options))
  const isDefault = options.topic === undefined && sources.size === 0
  if (topic) {
    const { node, format } = sources.get(topic) ?? {}
    const isLateTopic = topic === getLateTopic(job.name)
    const getWrittenSettings = isLateTopic ? getLateRecordSettings : getTransactionSettings
    return {
      topic,
      format,
      isDefault,
      settings: role.isWritten ? getWrittenSettings(jobSettings, executionPlan) : getSourceSettings(jobSettings, node),
      getSourceSettings(sourceId) {
        const source = executionPlan.sources.find(({ id }) => id === sourceId)
        return source && getSourceSettings(jobSettings, source)
      },
    }
  }
  const found =
    sources.size === 0 ? `no ${role.name} topic` : `the ${role.name} topics ${[...sources.keys()].join(', ')}`
  throw new MillraceError('INVALID_OPTION', `Job '${job.name}' has ${found}. Name one with --topic`)
}

export function withTopicClient<T>(
  { settings }: Pick<ResolvedTopic, 'settings'>,
  use: (client: TopicClient) => Promise<T>,
): Promise<T> {
  return withResources(async (resources) =>
    use(resources.add(await TopicClient.connect({ settings, log: warningLogger, signal: resources.signal }))),
  )
}

/** A record's key, value or header: text if its bytes are valid UTF-8, and otherwise base64. */
export type Payload = string | { base64: string } | null

export function toPayload(bytes: Buffer | null): Payload {
  if (bytes === null) return null
  return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') }
}
