import { getErrorMessage } from '../../../core/util/errors.ts'
import { requestOffsets } from './offsets.ts'
import { getPartitionName, getTopicNames, type TopicPartition } from './partitions.ts'
import type { Topics } from './topics.ts'

/** A reader's position in a partition. */
export interface PartitionPosition extends TopicPartition {
  /** The next offset to read. */
  readonly offset: number
  /** The exclusive end offset of a bounded source. */
  readonly stopOffset?: number | undefined
  /** Set while `offset` is 0 in place of a log start offset that is not known yet. */
  readonly fromEarliest?: boolean | undefined
}

/**
 * Asks the leaders for their last stable offsets, and returns the lag of each partition by name, or the error that its
 * leader gave. `getPositions` is called again after the responses, since the reader advances meanwhile. Retries once,
 * with new metadata, so that a change of leader is no error.
 */
export async function measurePartitionLags(
  topics: Topics,
  getPositions: () => PartitionPosition[],
): Promise<Map<string, number | Error>> {
  const partitions = getPositions()
  const endOffsets = new Map<string, number | Error>()
  const listFailed = (): TopicPartition[] =>
    partitions.filter((partition) => typeof endOffsets.get(getPartitionName(partition)) !== 'number')
  await fetchEndOffsets(topics, partitions, endOffsets)
  if (listFailed().length > 0) {
    await topics.refresh(getTopicNames(listFailed()))
    await fetchEndOffsets(topics, listFailed(), endOffsets)
  }
  const lags = new Map<string, number | Error>()
  for (const position of getPositions()) {
    const name = getPartitionName(position)
    const end = endOffsets.get(name)
    const { offset, stopOffset = Infinity, fromEarliest } = position
    if (fromEarliest && typeof end === 'number' && end > 0) continue
    if (end !== undefined)
      lags.set(name, typeof end === 'number' ? Math.max(Math.min(end, stopOffset) - offset, 0) : end)
  }
  return lags
}

async function fetchEndOffsets(
  topics: Topics,
  partitions: TopicPartition[],
  endOffsets: Map<string, number | Error>,
): Promise<void> {
  const byLeader = Map.groupBy(
    partitions,
    ({ topic, partition }) => topics.get(topic)?.partitions[partition]?.leader ?? -1,
  )
  const requests = Array.from(byLeader, ([leader, leaderPartitions]) =>
    requestOffsets(topics, leader, leaderPartitions, 'lastStable', endOffsets).catch((error: unknown) => {
      for (const partition of leaderPartitions)
        endOffsets.set(getPartitionName(partition), new Error(getErrorMessage(error)))
    }),
  )
  await Promise.all(requests)
}
