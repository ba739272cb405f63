import { MillraceError } from '../../../core/util/errors.ts'
import { Coordinator } from '../client/coordinator.ts'
import { fetchGroupOffsets } from '../client/group-offsets.ts'
import { listOffsets } from '../client/offsets.ts'
import { describePartition, getPartitionName, type PartitionOffset, type TopicPartition } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import type { OffsetChoice, SourceConfig } from './options.ts'

const NO_OFFSET = -1

/** In the order of `partitions`, with `undefined` for the start of the log. */
export async function resolveStartingOffsets(
  topics: Topics,
  partitions: TopicPartition[],
  choice: SourceConfig['startingOffsets'],
): Promise<(number | undefined)[]> {
  if (choice === 'earliest' || partitions.length === 0) return []
  // Not the high watermark, which could be in the middle of a transaction that has yet to commit.
  if (choice === 'latest') return listOffsets(topics, partitions, 'lastStable')
  // The end offsets are listed first, so that no record appended between the two requests is skipped.
  const ends = 'timestamp' in choice ? await listOffsets(topics, partitions, 'highWatermark') : []
  const chosen = await resolveOffsetChoice(topics, partitions, choice)
  return chosen.map((offset, index) => (offset === NO_OFFSET ? ends[index] : offset))
}

export async function resolveStoppingOffsets(
  topics: Topics,
  partitions: TopicPartition[],
  choice: 'latest' | OffsetChoice,
): Promise<number[]> {
  const chosen = choice === 'latest' ? [] : await resolveOffsetChoice(topics, partitions, choice)
  const ends = await listOffsets(topics, partitions, 'highWatermark')
  return ends.map((end, index) => ((chosen[index] ?? NO_OFFSET) === NO_OFFSET ? end : chosen[index]!))
}

/**
 * Rejects a misspelled group, or topic in a list of offsets, which would otherwise be ignored. `existing` covers all
 * subtasks.
 */
export async function checkOffsetChoice(
  topics: Topics,
  config: SourceConfig,
  option: 'startingOffsets' | 'stoppingOffsets',
  existing: TopicPartition[],
): Promise<void> {
  const choice = config[option]
  if (Array.isArray(choice)) return checkListedPartitions(choice, existing)
  if (typeof choice !== 'object' || !('group' in choice) || existing.length === 0) return
  if ((await resolveOffsetChoice(topics, existing, choice)).some((offset) => offset !== NO_OFFSET)) return
  throw new MillraceError(
    'NOT_FOUND',
    `The group '${choice.group}' in ${option} has no committed offset for the source's topics, such as ` +
      `'${existing[0]!.topic}'. Check its name, or set ${option} to '${option === 'startingOffsets' ? 'earliest' : 'latest'}'`,
  )
}

function checkListedPartitions(choice: PartitionOffset[], existing: TopicPartition[]): void {
  const names = new Set(existing.map(getPartitionName))
  const unknownEntry = choice.find((entry) => !names.has(getPartitionName(entry)))
  if (!unknownEntry) return
  throw new MillraceError(
    'INVALID_OPTION',
    `An offset is given for ${describePartition(unknownEntry)}, which is not among the source's partitions`,
  )
}

async function resolveOffsetChoice(
  topics: Topics,
  partitions: TopicPartition[],
  choice: OffsetChoice,
): Promise<number[]> {
  if ('timestamp' in choice) return listOffsets(topics, partitions, Number(choice.timestamp))
  if ('group' in choice) {
    const group = new Coordinator(topics.cluster, 'group', choice.group)
    return topics.cluster.retry(() => fetchGroupOffsets(group, partitions))
  }
  const listed = new Map(choice.map((entry) => [getPartitionName(entry), entry.offset]))
  return partitions.map((partition) => listed.get(getPartitionName(partition)) ?? NO_OFFSET)
}
