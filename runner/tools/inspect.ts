import type { CheckpointInfo, CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { decodePart } from '../../state/keyed/read-state.ts'
import type { OperatorSchema, OperatorStatePart } from '../../state/snapshot.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'
import { listEntries, listKeyedOperators } from '../state/keyed-operators.ts'

export interface InspectOptions extends CommittedSource {
  countKeys?: boolean
}

/** The output of `inspect --json`, so its property names are stable. */
export interface CheckpointReport extends CheckpointInfo {
  readonly location: string
  readonly parallelism: number
  /** The next offset that each subtask reads from each Kafka partition. */
  readonly partitions: readonly PartitionOffset[]
  readonly steps: readonly OperatorReport[]
}

interface PartitionOffset {
  readonly step: string
  readonly subtask: number
  readonly topic: string
  readonly partition: number
  readonly offset: number
}

export interface OperatorReport {
  readonly id: string
  /** Undefined if they were not counted. */
  readonly keys: number | undefined
  readonly keyedStates: readonly { name: string; kind: string; version: number }[]
  readonly states: readonly { name: string; kind: string; version: number; subtasks: readonly SubtaskState[] }[]
}

interface SubtaskState {
  readonly subtask: number
  readonly bytes: number
  readonly value: unknown[] | Map<unknown, unknown>
}

/** Counting keys reads all keyed state, so larger state requires `--count-keys`. */
const MAX_AUTO_COUNT_BYTES = 16 * 2 ** 20

export function inspectCheckpoint(options: InspectOptions): Promise<CheckpointReport> {
  return withCommitted(options, async (view, { location }): Promise<CheckpointReport> => {
    const { info, saved } = view
    const keys =
      (options.countKeys ?? info.sizes.keyedBytes <= MAX_AUTO_COUNT_BYTES) ? await countKeys(view) : undefined
    const steps = saved.operators.map((step) => createOperatorReport(step, saved.parts, keys?.get(step.id)))
    return { ...info, location, parallelism: saved.parallelism, partitions: steps.flatMap(listPartitionOffsets), steps }
  })
}

async function countKeys(view: CheckpointView): Promise<Map<string, number>> {
  const steps = listKeyedOperators(view)
  const counts = new Map(steps.map(({ id }) => [id, 0]))
  for (let group = 0; group < KEY_GROUPS; group++) {
    for (const { step } of listEntries((await view.readGroup(group)).rows, steps))
      counts.set(step, counts.get(step)! + 1)
  }
  return counts
}

function createOperatorReport(
  step: OperatorSchema,
  parts: readonly OperatorStatePart[],
  keys: number | undefined,
): OperatorReport {
  const listSubtaskStates = (name: string): SubtaskState[] =>
    parts
      .filter((part) => part.operatorId === step.id && part.name === name)
      .map((part) => ({ subtask: part.subtask, bytes: part.bytes.length, value: decodePart(part, step) }))
      .toSorted((a, b) => a.subtask - b.subtask)
  return {
    id: step.id,
    keys,
    keyedStates: (step.keyed?.states ?? []).map(({ name, kind, version }) => ({ name, kind, version })),
    states: step.states.map(({ name, kind, version }) => ({ name, kind, version, subtasks: listSubtaskStates(name) })),
  }
}

/** A Kafka source keeps its positions in an ordinary list state. */
function listPartitionOffsets({ id: step, states }: OperatorReport): PartitionOffset[] {
  const subtaskStates = states.find(({ name, kind }) => name === 'offsets' && kind === 'operatorList')?.subtasks ?? []
  return subtaskStates.flatMap(({ subtask, value }) =>
    (value as (PartitionOffset | null)[]).flatMap((split) =>
      split?.topic === undefined
        ? []
        : { step, subtask, topic: split.topic, partition: split.partition, offset: split.offset },
    ),
  )
}
