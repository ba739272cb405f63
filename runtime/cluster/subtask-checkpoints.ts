import { isDeepStrictEqual } from 'node:util'
import type { CheckpointInfo, CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { KEY_GROUPS, getSubtaskIndex } from '../../state/key-groups.ts'
import { OperatorStates } from '../../state/operator/operator-states.ts'
import type { OperatorStatePart, SavedState } from '../../state/snapshot.ts'
import type { RepartitionTopic } from '../../core/spi/cluster.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { OperatorStateKind, StateHandles } from '../../core/spi/state.ts'
import { getStateSchema } from '../../state/cells/state-format.ts'
import { readLists, replaceLists } from '../../state/editing/operator-lists.ts'
import type { SourcePosition } from '../in-flight/skipped-records.ts'
import { listRepartitionTopics, type Dataflow } from './dataflow.ts'
import type { ClusterGeneration } from './generations.ts'
import {
  getRepartitionSourceId,
  repartitionSourceState,
  isRepartitionSourceId,
  type RepartitionPosition,
} from './repartition-source.ts'

/** Returns the part of `checkpoint` that belongs to `subtask`. It must have been taken at the cluster's parallelism. */
export function splitCheckpoint(checkpoint: CheckpointView, dataflow: Dataflow, subtask: number): CheckpointView {
  const { saved } = checkpoint
  const parts = saved.parts.flatMap((part) => {
    if (isReplicated(part, saved, dataflow)) return part.subtask === 0 ? [{ ...part, subtask }] : []
    return part.subtask === subtask || getStateKind(part, saved) === 'unionList' ? [part] : []
  })
  return {
    ...checkpoint,
    saved: { ...saved, parts },
    readGroup: async (group) =>
      getSubtaskIndex(group, dataflow.parallelism) === subtask
        ? checkpoint.readGroup(group)
        : { rows: Buffer.alloc(0), whole: true },
  }
}

/**
 * Merges the checkpoints of all subtasks. The result omits unread records of the repartition topics, so it is
 * consistent only if there are none.
 */
export function mergeCheckpoints(checkpoints: readonly CheckpointView[], dataflow: Dataflow): CheckpointView {
  const getGroupCheckpoint = (group: number): CheckpointView =>
    checkpoints[getSubtaskIndex(group, dataflow.parallelism)]!
  const checkpointByGroup = Array.from({ length: KEY_GROUPS }, (_, group) => getGroupCheckpoint(group))
  const parts = checkpoints.flatMap(({ saved }, subtask) =>
    saved.parts.filter(
      (part) =>
        part.subtask === subtask &&
        !isRepartitionSourceId(part.operatorId) &&
        (subtask === 0 || !isReplicated(part, saved, dataflow)),
    ),
  )
  return {
    info: mergeInfo(checkpoints.map(({ info }) => info)),
    saved: { parallelism: dataflow.parallelism, operators: getCommonOperators(checkpoints), parts },
    readGroup: (group) => getGroupCheckpoint(group).readGroup(group),
    versions: {
      changedAt: checkpointByGroup.map(({ versions }, group) => versions.changedAt[group]!),
      changedBy: checkpointByGroup.map(({ versions }, group) => versions.changedBy[group]!),
    },
  }
}

/** Returns the checkpointed position of `subtask` in its partition of `topic`. */
export function getRepartitionPosition(
  { saved }: Pick<CheckpointView, 'saved'>,
  topic: RepartitionTopic,
  subtask: number,
): RepartitionPosition {
  const states = new OperatorStates({
    operatorId: getRepartitionSourceId(topic),
    subtask,
    descriptors: repartitionSourceState,
    parts: saved.parts,
  })
  return (
    (states.handles as StateHandles<typeof repartitionSourceState>).$position.get()[0] ?? { offset: 0, progress: [] }
  )
}

/** Returns a copy of a subtask's checkpoint that passes over what its repartition topics hold of `skipped`. */
export function addRepartitionSkip(
  saved: SavedState,
  { id, dataflow }: ClusterGeneration,
  subtask: number,
  skipped: SourcePosition,
): SavedState {
  const schema = getStateSchema('$position', repartitionSourceState.$position)
  return listRepartitionTopics(dataflow, id).reduce((state, topic) => {
    const list = { operatorId: getRepartitionSourceId(topic), schema }
    // A subtask that has never run has neither the position nor its schema.
    const [position = { offset: 0, progress: [] }] = readLists<RepartitionPosition>(state, list).get(subtask) ?? []
    const hasSchema = state.operators.some((operator) => operator.id === list.operatorId)
    const operators = hasSchema ? state.operators : [...state.operators, { id: list.operatorId, states: [schema] }]
    const edited = { ...position, skipped: [...(position.skipped ?? []), skipped] }
    return replaceLists({ ...state, operators }, list, new Map([[subtask, [edited]]]))
  }, saved)
}

function getCommonOperators(checkpoints: readonly CheckpointView[]): SavedState['operators'] {
  const [first, ...others] = checkpoints.map(({ saved }) =>
    saved.operators.filter(({ id }) => !isRepartitionSourceId(id)),
  )
  if (others.every((operators) => isDeepStrictEqual(operators, first))) return first!
  throw new MillraceError(
    'INCOMPATIBLE_STATE',
    "The cluster's subtasks were saved by different versions of the job, as after an upgrade that was cut short. " +
      'Start the newer version to finish it',
  )
}

function mergeInfo(infos: readonly CheckpointInfo[]): CheckpointInfo {
  const sumSizes = (size: keyof CheckpointInfo['sizes']): number =>
    infos.reduce((sum, { sizes }) => sum + sizes[size], 0)
  return {
    ...infos[0]!,
    id: Math.max(...infos.map(({ id }) => id)),
    time: Math.max(...infos.map(({ time }) => time)),
    retained: [],
    sizes: {
      keyedBytes: sumSizes('keyedBytes'),
      keyedRows: sumSizes('keyedRows'),
      operatorBytes: sumSizes('operatorBytes'),
    },
  }
}

/** A single process keeps one copy of such state, on its first subtask. In a cluster each subtask has its own. */
function isReplicated(part: OperatorStatePart, saved: SavedState, { replicas }: Dataflow): boolean {
  return replicas.includes(part.operatorId) || getStateKind(part, saved) === 'broadcast'
}

function getStateKind(
  { operatorId, name }: OperatorStatePart,
  { operators }: SavedState,
): OperatorStateKind | undefined {
  return operators.find(({ id }) => id === operatorId)?.states.find((state) => state.name === name)?.kind
}
