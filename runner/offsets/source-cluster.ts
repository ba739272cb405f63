import { Cluster } from '../../connectors/kafka/client/cluster.ts'
import { withOwnCluster } from '../../connectors/kafka/client/own-cluster.ts'
import type { KafkaSettings } from '../../connectors/kafka/client/settings.ts'
import { mayBeSameTopic } from '../../connectors/kafka/client/topic-ids.ts'
import { Topics, type TopicInfo } from '../../connectors/kafka/client/topics.ts'
import { getSourceOptions } from '../../connectors/kafka/source/source.ts'
import type { KnownPartition } from '../../connectors/kafka/source/state.ts'
import { buildGraph } from '../../core/api/job.ts'
import type { CommitLogContext } from '../../core/spi/commit-log.ts'
import { createExecutionPlan } from '../../runtime/plan/execution-plan.ts'
import { readLists } from '../../state/editing/operator-lists.ts'
import type { SavedState } from '../../state/snapshot.ts'
import type { EditTarget } from '../editing/checkpoint-edit.ts'
import type { SavedSource } from './kafka-sources.ts'

/** Returns the checkpoint of a single process, or those of all subtasks of a cluster. */
export function listSavedStates({ saved, cluster }: EditTarget): SavedState[] {
  return cluster?.checkpoints.map((checkpoint) => checkpoint.saved) ?? [saved]
}

/** Returns the `kafka` option of `source`. Only the job's file tells whether it has one. */
export function findOwnCluster({ jobLocation }: EditTarget, source: SavedSource): KafkaSettings | undefined {
  const nodes = jobLocation.job ? createExecutionPlan(buildGraph(jobLocation.job)).sources : []
  const connector = nodes.find(({ id }) => id === source.id)?.connector
  return connector && getSourceOptions(connector)?.kafka
}

/** Returns the settings with which `source` connects. */
export function getSourceContext(target: EditTarget, source: SavedSource): CommitLogContext {
  return withOwnCluster(target.context, findOwnCluster(target, source))
}

/** Returns the checkpointed ids of `topic` in `source`. */
export function listTopicIds(target: EditTarget, source: SavedSource, topic: string): string[] {
  const known = listSavedStates(target).flatMap((saved) =>
    [...readLists<KnownPartition>(saved, source.partitionsList).values()].flat(),
  )
  return [...new Set(known.filter((partition) => partition.topic === topic).map(({ topicId }) => topicId))]
}

/**
 * Connects to the source's cluster, and calls `use` with those of its topics that still have their checkpointed id. A
 * topic with another id was created again, or is on another cluster.
 */
export async function withSourceTopics<Result>(
  target: EditTarget,
  source: SavedSource,
  use: (topics: Topics, current: TopicInfo[]) => Promise<Result>,
): Promise<Result> {
  const topics = await Cluster.connect(getSourceContext(target, source), (cluster) => new Topics(cluster))
  try {
    const names = [...new Set(source.splits.map(({ topic }) => topic))]
    const found = await topics.cluster.retry(() => topics.refresh(names))
    return await use(
      topics,
      found.filter(({ name, id }) => listTopicIds(target, source, name).some((knownId) => mayBeSameTopic(knownId, id))),
    )
  } finally {
    topics.cluster.close()
  }
}
