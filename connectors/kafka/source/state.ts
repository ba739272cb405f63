import { operatorListState, unionListState } from '../../../core/api/state-descriptors.ts'
import type { SourceContext } from '../../../core/spi/source.ts'
import type { PartitionOffset } from '../client/partitions.ts'
import type { IdentifiedPartition } from '../fetch/partition-buffer.ts'
import type { WriteRate } from './write-rate.ts'

/** How far a partition has been read: `offset` is the next to read. */
export interface Split extends PartitionOffset {
  /** Where a bounded source ends. */
  readonly stopOffset?: number
  /** Set until a fetch has resolved the log start offset. */
  readonly fromEarliest?: boolean
  /** Stored only for a recreated topic, whose name alone is ambiguous. */
  readonly topicId?: string
  /** The offsets from `offset` on that `millrace offsets skip` has marked, in ascending order. */
  readonly skippedOffsets?: readonly number[]
  /** Absent before the first fetch, and in older checkpoints. */
  readonly writeRate?: WriteRate | undefined
}

export type IdentifiedSplit = Split & IdentifiedPartition & { readonly leaderEpoch?: number | undefined }

export interface KnownPartition extends IdentifiedPartition {
  /** The log reached `offset` in `leaderEpoch`. Absent before the first fetch, and in format 1 checkpoints. */
  readonly reached?: { readonly offset: number; readonly leaderEpoch: number }
  /** Only on the first partition of a subtask. Absent in older checkpoints, and after `millrace offsets reset`. */
  readonly startingOffsets?: StartingOffsetsHashes
}

/** Identifies the option `startingOffsets` that the source started from, and the one that it last ran with. */
export interface StartingOffsetsHashes {
  readonly applied: number
  readonly configured: number
}

export const sourceState = {
  /** A restore balances these by rate, which moves partitions between subtasks. */
  offsets: operatorListState<Split>({
    weight: (split) => split.writeRate?.recordsPerSecond ?? 0,
    partitionIndex: (split) => split.partition,
  }),
  /** Each subtask saves its own and restores everyone's, to tell a new partition from another subtask's. */
  partitions: unionListState<KnownPartition>(),
}

export type KafkaSourceState = typeof sourceState
export type KafkaSourceContext<T> = SourceContext<T, KafkaSourceState>

export function saveSplits(
  state: KafkaSourceContext<unknown>['state'],
  splits: IdentifiedSplit[],
  recreatedTopics: ReadonlySet<string>,
  startingOffsets: StartingOffsetsHashes,
): void {
  state.offsets.update(splits.map((split) => toStoredSplit(split, recreatedTopics.has(split.topic))))
  state.partitions.update(
    splits.map(toKnownPartition).map((known, index) => (index === 0 ? { ...known, startingOffsets } : known)),
  )
}

function toKnownPartition({ topic, topicId, partition, offset, leaderEpoch = -1 }: IdentifiedSplit): KnownPartition {
  return { topic, topicId, partition, ...(leaderEpoch >= 0 && { reached: { offset, leaderEpoch } }) }
}

function toStoredSplit(
  { topic, topicId, partition, offset, stopOffset, fromEarliest, skippedOffsets = [], writeRate }: IdentifiedSplit,
  needsId: boolean,
): Split {
  return {
    topic,
    partition,
    offset,
    ...(stopOffset !== undefined && { stopOffset }),
    ...(fromEarliest && { fromEarliest }),
    ...(skippedOffsets.length > 0 && { skippedOffsets }),
    ...(writeRate && { writeRate }),
    ...(needsId && { topicId }),
  }
}
