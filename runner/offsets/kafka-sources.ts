import { getPartitionName, type PartitionOffset } from '../../connectors/kafka/client/partitions.ts'
import { sourceState, type Split } from '../../connectors/kafka/source/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { getStateSchema } from '../../state/cells/state-format.ts'
import { readLists, type ListReference } from '../../state/editing/operator-lists.ts'
import type { SavedState } from '../../state/snapshot.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'

/** A Kafka source in a checkpoint, which is recognized by its states. */
export interface SavedSource {
  readonly id: string
  /** One for each partition, in order. Of a broadcast input's copies, the one that has read least. */
  readonly splits: readonly Split[]
  readonly offsetsList: ListReference
  readonly partitionsList: ListReference
}

/** An element of the output of `offsets list --json`. */
export interface SourceOffset extends PartitionOffset {
  readonly source: string
  /** The offsets that `offsets skip` has marked, and that the source has not reached yet. */
  readonly skipped: readonly number[]
}

export function listOffsets(source: CommittedSource, sourceId: string | undefined): Promise<SourceOffset[]> {
  return withCommitted(source, async ({ saved }, { jobName }) =>
    listKafkaSources(jobName, [saved], sourceId).flatMap(({ id, splits }) =>
      splits.map(({ topic, partition, offset, skippedOffsets = [] }) => ({
        source: id,
        topic,
        partition,
        offset,
        skipped: skippedOffsets,
      })),
    ),
  )
}

/** `states` are those of a single process, or of all subtasks of a cluster. Throws `NOT_FOUND` for an unknown `sourceId`. */
export function listKafkaSources(
  jobName: string,
  states: readonly SavedState[],
  sourceId: string | undefined,
): SavedSource[] {
  const sources = states[0]!.operators
    .filter((operator) =>
      Object.entries(sourceState).every(([name, { kind }]) =>
        operator.states.some((state) => state.name === name && state.kind === kind),
      ),
    )
    .map(({ id }) => readSource(states, id))
  const selected = sources.filter(({ id }) => sourceId === undefined || id === sourceId)
  if (sourceId === undefined || selected.length > 0) return selected
  const choices = sources.map(({ id }) => id).join(', ') || 'none'
  throw new MillraceError(
    'NOT_FOUND',
    `The checkpoint of '${jobName}' has no Kafka source '${sourceId}'. It has: ${choices}`,
  )
}

/** Summarizes `splits` for a message, as in `readings:0-3, rules:0`. */
export function describeSplits(splits: readonly Pick<Split, 'topic' | 'partition'>[]): string {
  const ranges = Array.from(
    Map.groupBy(splits, ({ topic }) => topic),
    ([topic, group]) => `${topic}:${[...new Set([group[0]!.partition, group.at(-1)!.partition])].join('-')}`,
  )
  return ranges.join(', ') || 'none'
}

/** Parses `TOPIC:PARTITION:OFFSET`. Returns undefined for other text. */
export function parsePartitionOffset(text: string): PartitionOffset | undefined {
  const [, topic, partition, offset] = /^([^:\s]+):(\d+):(\d+)$/.exec(text.trim()) ?? []
  if (topic === undefined || !Number.isSafeInteger(Number(offset))) return undefined
  return { topic, partition: Number(partition), offset: Number(offset) }
}

function readSource(states: readonly SavedState[], id: string): SavedSource {
  const offsetsList = { operatorId: id, schema: getStateSchema('offsets', sourceState.offsets) }
  const partitionsList = { operatorId: id, schema: getStateSchema('partitions', sourceState.partitions) }
  const copies = states.flatMap((saved) => [...readLists<Split>(saved, offsetsList).values()].flat())
  copies.sort((a, b) => a.topic.localeCompare(b.topic, 'en') || a.partition - b.partition || a.offset - b.offset)
  const splits = Array.from(Map.groupBy(copies, getPartitionName).values(), ([first]) => first!)
  return { id, splits, offsetsList, partitionsList }
}
