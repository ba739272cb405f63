import { isDeepStrictEqual } from 'node:util'
import { createListCell } from '../../state/cells/list-cell.ts'
import { getStateFormat, getStateSchema } from '../../state/cells/state-format.ts'
import { getSubtaskIndex, listKeyGroups } from '../../state/key-groups.ts'
import { createKeyGroupSelector } from '../../state/partition-groups.ts'
import { writePart } from '../../state/operator/parts.ts'
import type { OperatorStatePart, SavedState, StateUpgrade } from '../../state/snapshot.ts'
import { readPartItems } from '../../state/migration/redistribute.ts'
import { operatorListState } from '../../core/api/state-descriptors.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { ExecutionPlan, PlanNode } from '../plan/execution-plan.ts'
import { describeQueues, findQueue, type QueueDescriptor } from './queue-ids.ts'
import { RecordQueue, type StoredSegment } from './record-queue.ts'

// In a checkpoint, in-flight records are a list state of a pseudo operator, with one element for each non-empty queue.

export const IN_FLIGHT_OPERATOR_ID = '$in-flight'
const SCHEMA = getStateSchema('$queues', operatorListState({ version: 1 }))

export interface StoredQueue {
  /** See `QueueDescriptor.ids`. */
  readonly ids: readonly string[]
  readonly segments: readonly StoredSegment[]
  /** For the input of a chain: its watermark before the first record. */
  readonly watermark?: number
  /**
   * Set from a rescale, or a move of splits or keys, until all stored records are processed: newer records of a key may
   * take other subtasks.
   */
  readonly isRedistributed: boolean
  /** The `ExecutionPlan.partitionings` by which its records were assigned to their subtask. */
  readonly partitionings?: readonly string[] | undefined
}

export function writeStoredQueues(queues: readonly StoredQueue[], subtask: number): OperatorStatePart {
  const bytes = writePart(createListCell(queues), getStateFormat(SCHEMA))
  return { operatorId: IN_FLIGHT_OPERATOR_ID, name: SCHEMA.name, subtask, bytes }
}

export function readStoredQueues(parts: readonly OperatorStatePart[]): StoredQueue[] {
  return readPartItems(parts.filter(isInFlightPart), SCHEMA) as StoredQueue[]
}

/** Returns a copy of `saved` with `segments` at the end of a subtask's queue. `watermark` applies if that was empty. */
export function appendStoredRecords(
  saved: SavedState,
  subtask: number,
  queueId: string,
  { segments, watermark, partitionings }: Pick<StoredQueue, 'segments' | 'watermark' | 'partitionings'>,
): SavedState {
  if (segments.length === 0) return saved
  const isReplaced = (part: OperatorStatePart): boolean => isInFlightPart(part) && part.subtask === subtask
  const queues = readStoredQueues(saved.parts.filter(isReplaced))
  const index = queues.findLastIndex(({ ids }) => ids[0] === queueId)
  if (index === -1) queues.push({ ids: [queueId], segments, watermark, partitionings, isRedistributed: false })
  else queues[index] = { ...queues[index]!, segments: [...queues[index]!.segments, ...segments] }
  const hasSchema = saved.operators.some(({ id }) => id === IN_FLIGHT_OPERATOR_ID)
  return {
    ...saved,
    operators: hasSchema ? saved.operators : [...saved.operators, { id: IN_FLIGHT_OPERATOR_ID, states: [SCHEMA] }],
    parts: [...saved.parts.filter((part) => !isReplaced(part)), writeStoredQueues(queues, subtask)],
  }
}

/** An upper bound after a rescale, when a segment also holds the records of other subtasks' key groups. */
export function countStoredRecords({ segments }: StoredQueue): number {
  return segments.reduce((sum, { recordCount, readCount }) => sum + recordCount - readCount, 0)
}

export function hasRedistributedRecords({ parts }: SavedState): boolean {
  return readStoredQueues(parts).some((queue) => queue.isRedistributed)
}

/** Adds the in-flight records of `saved` to `upgraded`, redistributed to its subtasks. Throws if one has no queue in `plan`. */
export function upgradeInFlightRecords<State extends StateUpgrade>(
  saved: SavedState | undefined,
  upgraded: State,
  plan: ExecutionPlan,
  allowDroppedState: boolean,
): State {
  checkVersion(saved)
  const descriptors = describeQueues(plan)
  const { parallelism } = upgraded
  const queuesBySubtask = Array.from({ length: parallelism }, (): StoredQueue[] => [])
  for (const part of saved?.parts ?? []) {
    for (const savedQueue of readStoredQueues([part])) {
      const queue = { ...savedQueue, partitionings: plan.partitionings }
      const haveKeysMoved = !isDeepStrictEqual(savedQueue.partitionings, plan.partitionings)
      const descriptor = findQueue(descriptors, queue.ids)
      if (descriptor === undefined) {
        if (!allowDroppedState) throw createMissingQueueError(queue)
      } else if (needsSplitByKey(descriptor, haveKeysMoved, saved!.parallelism !== parallelism)) {
        for (const [subtask, each] of splitByKey(queue, descriptor.node, parallelism))
          queuesBySubtask[subtask]!.push(each)
      } else if (saved!.parallelism === parallelism) {
        // Newer records of a source partition or a key that has moved must not overtake these.
        const isRedistributed = upgraded.hasMovedElements === true || haveKeysMoved
        queuesBySubtask[part.subtask]!.push(isRedistributed ? { ...queue, isRedistributed } : queue)
      } else if (descriptor.edges?.[0]!.partitioning === 'key') {
        const savedGroups = getKeyGroupRange(part.subtask, saved!.parallelism)
        queuesBySubtask.forEach((queues, subtask) =>
          queues.push(...selectKeyGroups(queue, savedGroups, getKeyGroupRange(subtask, parallelism))),
        )
      } else {
        queuesBySubtask[part.subtask % parallelism]!.push({ ...queue, isRedistributed: true })
      }
    }
  }
  const parts = queuesBySubtask.flatMap((queues, subtask) =>
    queues.length > 0 ? writeStoredQueues(queues.toSorted(compareWatermarks), subtask) : [],
  )
  return {
    ...upgraded,
    operators: [...upgraded.operators, { id: IN_FLIGHT_OPERATOR_ID, states: [SCHEMA] }],
    parts: [...upgraded.parts, ...parts],
  }
}

function isInFlightPart({ operatorId, name }: OperatorStatePart): boolean {
  return operatorId === IN_FLIGHT_OPERATOR_ID && name === SCHEMA.name
}

function checkVersion(saved: SavedState | undefined): void {
  const version = saved?.operators.find(({ id }) => id === IN_FLIGHT_OPERATOR_ID)?.states[0]?.version ?? SCHEMA.version
  if (version <= SCHEMA.version) return
  throw new MillraceError(
    'CHECKPOINT_TOO_NEW',
    `The checkpoint stores in-flight records in format ${version}, and this version of Millrace reads format ${SCHEMA.version}. Upgrade Millrace`,
  )
}

type KeyGroupRange = readonly [first: number, last: number]

function getKeyGroupRange(subtask: number, parallelism: number): KeyGroupRange {
  const groups = listKeyGroups(subtask, parallelism)
  return [groups[0]!, groups.at(-1)!]
}

/**
 * Segments stay encoded: each subtask skips the records outside its range when it reads them. Each becomes a queue of
 * its own, to be sorted by watermark, so that a record that was late stays late and reopens no window.
 */
function selectKeyGroups(queue: StoredQueue, savedGroups: KeyGroupRange, ownGroups: KeyGroupRange): StoredQueue[] {
  let watermark = queue.watermark ?? -Infinity
  return queue.segments.flatMap((segment): StoredQueue[] => {
    watermark = Math.max(watermark, segment.watermark ?? -Infinity)
    const [first, last] = segment.keyGroups ?? savedGroups
    const keyGroups: KeyGroupRange = [Math.max(first, ownGroups[0]), Math.min(last, ownGroups[1])]
    if (keyGroups[0] > keyGroups[1]) return []
    return [{ ...queue, watermark, segments: [{ ...segment, keyGroups, watermark }], isRedistributed: true }]
  })
}

/** Whether keys change their subtask in a way that the range of hash-based key groups in a segment cannot express. */
function needsSplitByKey({ node, edges }: QueueDescriptor, haveKeysMoved: boolean, isRescaled: boolean): boolean {
  if (edges?.[0]!.partitioning !== 'key') return false
  return haveKeysMoved || (isRescaled && node.keyPartitioning !== undefined)
}

/** Like `selectKeyGroups`, but encodes the records of each subtask anew. */
function* splitByKey(queue: StoredQueue, node: PlanNode, parallelism: number): Generator<[number, StoredQueue]> {
  const selectGroup = createKeyGroupSelector(node.keyPartitioning)
  let watermark = queue.watermark ?? -Infinity
  for (const segment of queue.segments) {
    watermark = Math.max(watermark, segment.watermark ?? -Infinity)
    const input = new RecordQueue()
    input.restore([segment])
    const outputs = new Map<number, RecordQueue>()
    for (let record = input.shift(); record !== undefined; record = input.shift()) {
      const subtask = getSubtaskIndex(selectGroup(record.key!), parallelism)
      outputs.getOrInsertComputed(subtask, () => new RecordQueue()).push(record.value, record, record.key)
    }
    for (const [subtask, output] of outputs) {
      const segments = output.snapshotAndClose().map((each) => ({ ...each, watermark }))
      yield [subtask, { ...queue, watermark, segments, isRedistributed: true }]
    }
  }
}

function compareWatermarks(
  { watermark: a = -Infinity }: StoredQueue,
  { watermark: b = -Infinity }: StoredQueue,
): number {
  return a === b ? 0 : a - b
}

function createMissingQueueError(queue: StoredQueue): MillraceError {
  return new MillraceError(
    'INCOMPATIBLE_STATE',
    `The checkpoint holds ${countStoredRecords(queue)} unprocessed records at the ${queue.ids[0]}, which matches no operator of this job. ` +
      'Run the previous version until they are processed, or run once with --allow-dropped-state (allowDroppedState ' +
      'in code) to discard them. A mapAsync with an id keeps its records when the operators around it change',
  )
}
