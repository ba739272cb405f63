import { getPartitionName, type PartitionOffset } from '../../connectors/kafka/client/partitions.ts'
import type { TopicInfo } from '../../connectors/kafka/client/topics.ts'
import type { KnownPartition, Split } from '../../connectors/kafka/source/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { dropFailureHistory } from '../../runtime/failures/failure-history.ts'
import { WATERMARK_STATE } from '../../runtime/operators/definition.ts'
import { mapLists, readLists, replaceLists } from '../../state/editing/operator-lists.ts'
import type { SavedState } from '../../state/snapshot.ts'
import type { EditOptions, EditResult, EditTarget } from '../editing/checkpoint-edit.ts'
import { editJob } from '../editing/edit-job.ts'
import { listKafkaSources, type SavedSource } from './kafka-sources.ts'
import { parseResetTarget, type ResetTargetOptions } from './reset-target.ts'
import { listSavedStates, withSourceTopics } from './source-cluster.ts'

export interface ResetOptions extends EditOptions, ResetTargetOptions {
  /** The source's id. Not needed if the job has one Kafka source. */
  source?: string
}

interface MovedPartition extends PartitionOffset {
  /** Undefined for a partition that was created after the checkpoint. */
  readonly previousOffset: number | undefined
}

export interface ResetReport {
  readonly source: string
  readonly partitions: readonly MovedPartition[]
  /** Set if records are read again by a job whose operators keep their watermarks. */
  readonly mayBeLate: boolean
}

type Move = MovedPartition & { readonly topicId: string }

/** Moves the offsets of one Kafka source, and keeps all other state. */
export function resetOffsets(options: ResetOptions): Promise<EditResult<ResetReport>> {
  const resolveTarget = parseResetTarget(options)
  return editJob(options, async (target) => {
    const source = findSource(target, options.source)
    const previousOffsets = new Map(source.splits.map((split) => [getPartitionName(split), split.offset]))
    const moves = await withSourceTopics(target, source, async (topics, current): Promise<Move[]> => {
      checkTopicsFound(source, current)
      const partitions = current
        .flatMap(({ name, id, partitions }) =>
          partitions.map(({ partition }) => ({ topic: name, topicId: id, partition })),
        )
        .sort((a, b) => a.topic.localeCompare(b.topic, 'en') || a.partition - b.partition)
      const offsets = await resolveTarget(topics, partitions)
      return partitions.flatMap((partition, index) => {
        const [offset, previousOffset] = [offsets[index], previousOffsets.get(getPartitionName(partition))]
        return offset === undefined ? [] : { ...partition, previousOffset, offset }
      })
    })
    const owners = findTopicOwners(listSavedStates(target), source)
    const editSaved = (saved: SavedState, subtask?: number): SavedState => {
      const moved = moveSplits(dropFailureHistory(saved), source, moves, options.toEarliest === true)
      const added = moves.filter(({ previousOffset }) => previousOffset === undefined)
      return added.reduce((state, move) => addSplit(state, source, move, owners.get(move.topic) ?? [0], subtask), moved)
    }
    const hasWatermarks = target.saved.operators.some(({ states }) =>
      states.some(({ name }) => name === WATERMARK_STATE),
    )
    const mayBeLate = hasWatermarks && moves.some(({ offset, previousOffset = 0 }) => offset < previousOffset)
    const partitions = moves.map(({ topic, partition, previousOffset, offset }) => ({
      topic,
      partition,
      previousOffset,
      offset,
    }))
    return { edit: { editSaved }, report: { source: source.id, partitions, mayBeLate } }
  })
}

function findSource(target: EditTarget, sourceId: string | undefined): SavedSource {
  const { jobName } = target.jobLocation
  const sources = listKafkaSources(jobName, listSavedStates(target), sourceId)
  if (sources.length === 1) return sources[0]!
  if (sources.length === 0) throw new MillraceError('NOT_FOUND', `The checkpoint of '${jobName}' has no Kafka source`)
  const choices = sources.map(({ id }) => id).join(', ')
  throw new MillraceError('INVALID_OPTION', `Name one of the job's Kafka sources with --source: ${choices}`)
}

function checkTopicsFound({ id, splits }: SavedSource, current: readonly TopicInfo[]): void {
  const missing = splits.find(({ topic }) => !current.some(({ name }) => name === topic))
  if (!missing && splits.length > 0) return
  throw new MillraceError(
    'NOT_FOUND',
    missing
      ? `The topic '${missing.topic}' that the source '${id}' has read is not on these brokers. If the source has a ` +
          "cluster of its own, name the job by its file. If the topic was deleted or created again, run the job with onDataLoss: 'skip'"
      : `The source '${id}' has not found any partition yet`,
  )
}

/**
 * Returns, by topic, the subtasks that read its first partition: one, or all for a cluster's broadcast input. They also
 * get the partitions that the checkpoint does not have yet.
 */
function findTopicOwners(states: readonly SavedState[], { offsetsList }: SavedSource): Map<string, number[]> {
  const owners = new Map<string, number[]>()
  for (const [subtask, splits] of states.flatMap((saved) => [...readLists<Split>(saved, offsetsList)])) {
    for (const { topic, partition } of splits) if (partition === 0) owners.getOrInsert(topic, []).push(subtask)
  }
  return owners
}

function moveSplits(saved: SavedState, source: SavedSource, moves: readonly Move[], fromEarliest: boolean): SavedState {
  const movesByName = new Map(moves.map((move) => [getPartitionName(move), move]))
  const moved = mapLists<Split>(saved, source.offsetsList, (splits) =>
    splits.map((split) => {
      const move = movesByName.get(getPartitionName(split))
      if (!move) return split
      const { fromEarliest: _, skippedOffsets = [], ...kept } = split
      const remainingSkips = skippedOffsets.filter((offset) => offset >= move.offset)
      return {
        ...kept,
        offset: move.offset,
        // Retention may move the start of the log before the job starts.
        ...(fromEarliest && { fromEarliest }),
        ...(remainingSkips.length > 0 && { skippedOffsets: remainingSkips }),
      }
    }),
  )
  // Without `startingOffsets`, the next start accepts the job's option as the one that was applied.
  return mapLists<KnownPartition>(moved, source.partitionsList, (partitions) =>
    partitions.map((known) => {
      const { startingOffsets: _, reached, ...kept } = known
      return reached && !movesByName.has(getPartitionName(known)) ? { ...kept, reached } : kept
    }),
  )
}

/** Every subtask must know the new partition, or the one that would have discovered it reads it too. */
function addSplit(
  saved: SavedState,
  { offsetsList, partitionsList }: SavedSource,
  { topic, topicId, partition, offset }: Move,
  owners: readonly number[],
  clusterSubtask: number | undefined,
): SavedState {
  const localOwners = owners.filter((owner) => clusterSubtask === undefined || owner === clusterSubtask)
  const append = (
    state: SavedState,
    list: typeof offsetsList,
    subtasks: readonly number[],
    item: object,
  ): SavedState => {
    const lists = readLists(state, list)
    return replaceLists(state, list, new Map(subtasks.map((each) => [each, [...(lists.get(each) ?? []), item]])))
  }
  const withSplit = append(saved, offsetsList, localOwners, { topic, partition, offset })
  return append(withSplit, partitionsList, localOwners.length > 0 ? localOwners : owners, { topic, topicId, partition })
}
