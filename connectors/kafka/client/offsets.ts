import {
  CONSUMER_REPLICA_ID,
  DeleteRecords,
  ListOffsets,
  OffsetForLeaderEpoch,
  READ_COMMITTED,
  READ_UNCOMMITTED,
} from './apis/records.ts'
import type { Cluster } from './cluster.ts'
import { checkErrorCode } from './errors.ts'
import {
  groupByTopic,
  describePartition,
  matchPartitions,
  getPartitionName,
  getTopicNames,
  type TopicPartition,
} from './partitions.ts'
import type { Leader, Topics } from './topics.ts'

const LOG_BOUNDS = {
  start: { timestamp: -2, isolation: READ_UNCOMMITTED },
  /** Where the oldest open transaction begins, or else the high watermark. */
  lastStable: { timestamp: -1, isolation: READ_COMMITTED },
  highWatermark: { timestamp: -1, isolation: READ_UNCOMMITTED },
}

/** A bound of the log, or the first record whose timestamp is at least this many epoch milliseconds. */
export type LogPosition = keyof typeof LOG_BOUNDS | number

/** In the order of `partitions`, with -1 where no record is that recent. Waits for partitions that have no leader. */
export function listOffsets(topics: Topics, partitions: TopicPartition[], position: LogPosition): Promise<number[]> {
  const offsets = new Map<string, number>()
  return topics.retryWithLeaders(getTopicNames(partitions), async () => {
    const remaining = partitions.filter((partition) => !offsets.has(getPartitionName(partition)))
    const byLeader = Map.groupBy(remaining, (partition) => topics.getLeader(partition).leader)
    await Promise.all(Array.from(byLeader, ([leader, led]) => requestOffsets(topics, leader, led, position, offsets)))
    return partitions.map((partition) => offsets.get(getPartitionName(partition))!)
  })
}

/** Sends one request to `leader`, and stores the offset of each partition in `offsets` under its name. Does not retry. */
export async function requestOffsets(
  topics: Topics,
  leader: number,
  partitions: TopicPartition[],
  position: LogPosition,
  offsets: { set(name: string, offset: number): unknown },
): Promise<void> {
  const { timestamp, isolation } =
    typeof position === 'number' ? { timestamp: position, isolation: READ_UNCOMMITTED } : LOG_BOUNDS[position]
  const response = await topics.cluster.sendTo(leader, ListOffsets, {
    replica: CONSUMER_REPLICA_ID,
    isolation,
    topics: groupByTopic(partitions, (topicPartition) => ({
      partition: topicPartition.partition,
      leaderEpoch: topics.getLeader(topicPartition).leaderEpoch,
      timestamp,
    })),
  })
  for (const entry of matchPartitions(partitions, response.topics)) {
    checkErrorCode(entry.error, `list the offsets of ${describePartition(entry)}`)
    offsets.set(getPartitionName(entry), entry.offset)
  }
}

export async function listOffset(topics: Topics, partition: TopicPartition, position: LogPosition): Promise<number> {
  const [offset] = await listOffsets(topics, [partition], position)
  return offset!
}

/**
 * Returns the end offset of `leaderEpoch` in the log of `leader`, or undefined if the epoch is unknown. Does not retry.
 */
export async function fetchEpochEndOffset(
  cluster: Cluster,
  origin: TopicPartition,
  { leader, leaderEpoch: currentLeaderEpoch }: Leader,
  leaderEpoch: number,
): Promise<number | undefined> {
  const topics = groupByTopic([origin], ({ partition }) => ({ partition, currentLeaderEpoch, leaderEpoch }))
  const response = await cluster.sendTo(leader, OffsetForLeaderEpoch, { replica: CONSUMER_REPLICA_ID, topics })
  const { error, endOffset } = matchPartitions([origin], response.topics)[0]!
  checkErrorCode(error, `find the end of leader epoch ${leaderEpoch} in ${describePartition(origin)}`)
  return endOffset < 0 ? undefined : endOffset
}

/** Moves the log start offset of `origin` forward to `offset`. */
export function deleteRecordsBefore(topics: Topics, origin: TopicPartition, offset: number): Promise<void> {
  const { cluster } = topics
  const request = {
    topics: groupByTopic([origin], ({ partition }) => ({ partition, offset })),
    timeout: cluster.settings.requestTimeout,
  }
  // The broker responds only when every live replica has trimmed its log.
  const options = { connectionName: 'trim', maxWaitMs: request.timeout }
  return topics.retryWithLeaders([origin.topic], async () => {
    const response = await cluster.sendTo(topics.getLeader(origin).leader, DeleteRecords, request, options)
    checkErrorCode(matchPartitions([origin], response.topics)[0]!.error, `trim ${describePartition(origin)}`)
  })
}
