import { listOffset } from '../../connectors/kafka/client/offsets.ts'
import { getSourcePartitionName } from '../../connectors/kafka/client/own-cluster.ts'
import { describePartition, type PartitionOffset } from '../../connectors/kafka/client/partitions.ts'
import type { Split } from '../../connectors/kafka/source/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { findOperatorWithBacklog } from '../../runtime/cluster/backlog.ts'
import { decodeMessage, isFailure } from '../../runtime/cluster/message.ts'
import { addRepartitionSkip } from '../../runtime/cluster/subtask-checkpoints.ts'
import { dropBatchRecords, dropStoredRecords, type SourcePosition } from '../../runtime/in-flight/skipped-records.ts'
import { mapLists } from '../../state/editing/operator-lists.ts'
import type { SavedState } from '../../state/snapshot.ts'
import { resolveToolClusterProvider } from '../commit-logs.ts'
import type { EditOptions, EditResult, EditTarget } from '../editing/checkpoint-edit.ts'
import { editJob } from '../editing/edit-job.ts'
import { describeSplits, listKafkaSources, parsePartitionOffset, type SavedSource } from './kafka-sources.ts'
import { findOwnCluster, getSourceContext, listSavedStates, listTopicIds, withSourceTopics } from './source-cluster.ts'

export interface SkipOptions extends EditOptions {
  /** Restricts the skip to one of several sources that read the partition. */
  source?: string
}

export interface SkipReport extends PartitionOffset {
  readonly sources: readonly string[]
  /** Set if the record had been read, and was waiting in the checkpoint or in a repartition topic. */
  readonly wasInFlight: boolean
}

/**
 * Makes the job pass over the record at `positionText` alone. The source's offset stays where it is, since the records
 * between the checkpoint and the skipped one have not been committed.
 */
export function skipRecord(positionText: string, options: SkipOptions): Promise<EditResult<SkipReport>> {
  const record = parsePartitionOffset(positionText)
  if (!record) {
    throw new MillraceError(
      'INVALID_OPTION',
      `The record must be named as TOPIC:PARTITION:OFFSET, such as readings:0:1234, not '${positionText}'`,
    )
  }
  return editJob(options, async (target) => {
    const sources = findSources(target, record, options.source)
    const getOffset = ({ splits }: SavedSource): number =>
      splits.find((split) => isSamePartition(split, record))!.offset
    const unreadSources = sources.filter((source) => getOffset(source) <= record.offset)
    for (const source of unreadSources) await checkWritten(target, source, record)
    const partitionName = getSourcePartitionName(record, findOwnCluster(target, sources[0]!))
    const position = { origin: `${partitionName}, offset`, position: record.offset }
    const wasInFlight = unreadSources.length < sources.length && (await isInFlight(target, position))
    if (unreadSources.length === 0 && !wasInFlight) {
      throw new MillraceError(
        'INVALID_OPTION',
        `The job has already processed offset ${record.offset} of ${describePartition(record)}: its checkpoint is at ` +
          `offset ${getOffset(sources[0]!)}, and holds no unprocessed record from there. Nothing was changed`,
      )
    }
    const editSaved = (saved: SavedState, subtask?: number): SavedState => {
      const marked = unreadSources.reduce((state, source) => markSkipped(state, source, record), saved)
      if (!wasInFlight) return marked
      const dropped = dropStoredRecords(marked, position)
      return target.cluster ? addRepartitionSkip(dropped, target.cluster.generation, subtask!, position) : dropped
    }
    return { edit: { editSaved }, report: { ...record, sources: sources.map(({ id }) => id), wasInFlight } }
  })
}

function findSources(target: EditTarget, record: PartitionOffset, sourceId: string | undefined): SavedSource[] {
  const { jobName } = target.jobLocation
  const candidates = listKafkaSources(jobName, listSavedStates(target), sourceId)
  const sources = candidates.filter(({ splits }) => splits.some((split) => isSamePartition(split, record)))
  const getClusterKey = (source: SavedSource): string =>
    [
      getSourcePartitionName(record, findOwnCluster(target, source)),
      ...listTopicIds(target, source, record.topic),
    ].join()
  if (new Set(sources.map(getClusterKey)).size > 1) {
    throw new MillraceError(
      'INVALID_OPTION',
      `The sources ${sources.map(({ id }) => `'${id}'`).join(', ')} read topics named '${record.topic}' on different ` +
        'clusters. Name one with --source',
    )
  }
  if (sources.length > 0) return sources
  throw new MillraceError(
    'NOT_FOUND',
    `${sourceId === undefined ? `The job '${jobName}'` : `The source '${sourceId}'`} does not read ` +
      `${describePartition(record)}. It reads: ${describeSplits(candidates.flatMap(({ splits }) => splits))}`,
  )
}

/** A mistyped offset must not discard a record that has yet to be written. It is checked if the brokers are known. */
async function checkWritten(target: EditTarget, source: SavedSource, record: PartitionOffset): Promise<void> {
  if (!('brokers' in getSourceContext(target, source).settings.kafka!)) return
  const endOffset = await withSourceTopics(target, source, async (topics, current) =>
    current.some(({ name }) => name === record.topic) ? listOffset(topics, record, 'highWatermark') : Infinity,
  )
  if (record.offset < endOffset) return
  throw new MillraceError(
    'NOT_FOUND',
    `There is no offset ${record.offset} in ${describePartition(record)}, whose log ends before offset ${endOffset}`,
  )
}

async function isInFlight(target: EditTarget, position: SourcePosition): Promise<boolean> {
  if (listSavedStates(target).some((saved) => dropStoredRecords(saved, position) !== saved)) return true
  if (!target.cluster) return false
  const { generation, checkpoints } = target.cluster
  const { clusterServices } = await resolveToolClusterProvider(generation, target.jobLocation)
  const containsRecord = (message: Buffer): boolean => {
    if (isFailure(message)) return false
    const { batch } = decodeMessage(message)
    return dropBatchRecords(batch, [position]).values.length < batch.values.length
  }
  const openTopics = (): ReturnType<typeof clusterServices.openRepartitionTopics> =>
    clusterServices.openRepartitionTopics(target.context)
  return (await findOperatorWithBacklog(generation, checkpoints, openTopics, containsRecord)) !== undefined
}

function markSkipped(saved: SavedState, { offsetsList }: SavedSource, record: PartitionOffset): SavedState {
  return mapLists<Split>(saved, offsetsList, (splits) =>
    splits.map((split) => {
      if (!isSamePartition(split, record) || split.offset > record.offset) return split
      const offsets = new Set([...(split.skippedOffsets ?? []), record.offset])
      return { ...split, skippedOffsets: [...offsets].sort((a, b) => a - b) }
    }),
  )
}

function isSamePartition(a: PartitionOffset, b: PartitionOffset): boolean {
  return a.topic === b.topic && a.partition === b.partition
}
