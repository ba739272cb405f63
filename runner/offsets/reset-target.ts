import { listOffsets } from '../../connectors/kafka/client/offsets.ts'
import {
  describePartition,
  getPartitionName,
  type PartitionOffset,
  type TopicPartition,
} from '../../connectors/kafka/client/partitions.ts'
import type { Topics } from '../../connectors/kafka/client/topics.ts'
import { resolveStartingOffsets } from '../../connectors/kafka/source/resolve-offsets.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { describeTimestampUnit, toEpochMillis } from '../../runtime/time/timestamps.ts'
import { describeSplits, parsePartitionOffset } from './kafka-sources.ts'

/** The flags that say where `offsets reset` moves a source. Exactly one is required. */
export interface ResetTargetOptions {
  toEarliest?: boolean
  toLatest?: boolean
  toTimestamp?: string
  toGroup?: string
  /** Each is `TOPIC:PARTITION:OFFSET`, `PARTITION:OFFSET` or `OFFSET`, or several of them separated by commas. */
  toOffset?: readonly string[]
}

/** Returns the new offset of each partition, in their order, or undefined for one that stays where it is. */
export type ResolveTarget = (topics: Topics, partitions: TopicPartition[]) => Promise<(number | undefined)[]>

export function parseResetTarget(options: ResetTargetOptions): ResolveTarget {
  const { toEarliest, toLatest, toTimestamp, toGroup, toOffset } = options
  if ([toEarliest, toLatest, toTimestamp, toGroup, toOffset].filter(Boolean).length !== 1) {
    throw new MillraceError(
      'INVALID_OPTION',
      'Give exactly one of --to-earliest, --to-latest, --to-timestamp, --to-offset and --to-group',
    )
  }
  if (toEarliest) return (topics, partitions) => listOffsets(topics, partitions, 'start')
  if (toLatest) return (topics, partitions) => resolveStartingOffsets(topics, partitions, 'latest')
  if (toTimestamp) {
    const timestamp = parseTimestamp(toTimestamp)
    return (topics, partitions) => resolveStartingOffsets(topics, partitions, { timestamp })
  }
  return async (topics, partitions) => {
    const offsets = toGroup
      ? await fetchGroupTarget(topics, partitions, toGroup)
      : selectOffsets(
          toOffset!.flatMap((text) => text.split(',')),
          partitions,
        )
    await checkInRange(topics, partitions, offsets)
    return offsets
  }
}

function parseTimestamp(text: string): number {
  const isDigits = /^\d+$/.test(text.trim())
  const timestamp = toEpochMillis(isDigits ? Number(text) : text.trim())
  const unitHint = isDigits ? describeTimestampUnit(timestamp) : ''
  if (timestamp >= 0 && unitHint === '') return timestamp
  throw new MillraceError(
    'INVALID_OPTION',
    `toTimestamp must be epoch milliseconds, or an ISO 8601 time with an offset such as 2026-01-31T12:00:00Z, not '${text}'${unitHint}`,
  )
}

async function fetchGroupTarget(
  topics: Topics,
  partitions: TopicPartition[],
  group: string,
): Promise<(number | undefined)[]> {
  const offsets = await resolveStartingOffsets(topics, partitions, { group })
  if (offsets.some((offset) => offset !== undefined)) return offsets
  throw new MillraceError('NOT_FOUND', `The group '${group}' has no committed offset for ${describeSplits(partitions)}`)
}

function selectOffsets(texts: readonly string[], partitions: TopicPartition[]): (number | undefined)[] {
  const offsets = new Map<string, number>()
  for (const text of texts) {
    for (const entry of parseOffsetEntries(text.trim(), partitions)) offsets.set(getPartitionName(entry), entry.offset)
  }
  return partitions.map((partition) => offsets.get(getPartitionName(partition)))
}

function parseOffsetEntries(text: string, partitions: TopicPartition[]): PartitionOffset[] {
  if (/^\d+$/.test(text)) return partitions.map((partition) => ({ ...partition, offset: Number(text) }))
  const [firstTopic, ...otherTopics] = new Set(partitions.map(({ topic }) => topic))
  const entry =
    parsePartitionOffset(text) ?? (otherTopics.length === 0 ? parsePartitionOffset(`${firstTopic}:${text}`) : undefined)
  if (!entry) {
    throw new MillraceError(
      'INVALID_OPTION',
      `toOffset must be TOPIC:PARTITION:OFFSET, or one OFFSET for all partitions, not '${text}'`,
    )
  }
  if (partitions.some((partition) => getPartitionName(partition) === getPartitionName(entry))) return [entry]
  throw new MillraceError(
    'NOT_FOUND',
    `The source does not read ${describePartition(entry)}. It reads: ${describeSplits(partitions)}`,
  )
}

async function checkInRange(
  topics: Topics,
  partitions: TopicPartition[],
  offsets: readonly (number | undefined)[],
): Promise<void> {
  const starts = await listOffsets(topics, partitions, 'start')
  const ends = await listOffsets(topics, partitions, 'highWatermark')
  const index = offsets.findIndex((offset, at) => offset !== undefined && (offset < starts[at]! || offset > ends[at]!))
  if (index < 0) return
  throw new MillraceError(
    'INVALID_OPTION',
    `Offset ${offsets[index]} is outside the log of ${describePartition(partitions[index]!)}, where a source can start ` +
      `from offset ${starts[index]} to ${ends[index]}`,
  )
}
