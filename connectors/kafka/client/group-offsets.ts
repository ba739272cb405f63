import { OffsetCommit, OffsetFetch } from './apis/groups.ts'
import type { Coordinator } from './coordinator.ts'
import { checkErrorCode } from './errors.ts'
import { groupByTopic, matchPartitions, type PartitionOffset, type TopicPartition } from './partitions.ts'

/** Commits `offsets` without being a member of the group. Does not retry. */
export function commitGroupOffsets(group: Coordinator, offsets: PartitionOffset[]): Promise<void> {
  const topics = groupByTopic(offsets, ({ partition, offset }) => ({
    partition,
    offset,
    leaderEpoch: -1,
    metadata: '',
  }))
  const request = { groupId: group.key, generation: -1, memberId: '', instanceId: null, topics }
  return group.send(OffsetCommit, request, (response) => {
    for (const { error } of matchPartitions(offsets, response.topics))
      checkErrorCode(error, `commit offsets of the group '${group.key}'`)
  })
}

/** Returns the committed offsets in the order of `partitions`, with -1 where the group has none. Does not retry. */
export function fetchGroupOffsets(group: Coordinator, partitions: TopicPartition[]): Promise<number[]> {
  const topics = groupByTopic(partitions, ({ partition }) => partition)
  return group.send(OffsetFetch, { groupId: group.key, topics, requireStable: true }, (response) => {
    const action = `read offsets of the group '${group.key}'`
    checkErrorCode(response.error, action)
    const entries = matchPartitions(partitions, response.topics)
    for (const { error } of entries) checkErrorCode(error, action)
    return entries.map(({ offset }) => offset)
  })
}
