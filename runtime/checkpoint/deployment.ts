import type { Claim } from '../../state/checkpoint-store/checkpoint-store.ts'
import type { OperatorStatePart, SavedState } from '../../state/snapshot.ts'
import { getSubtaskParts, type JobOperator } from '../../state/migration/index.ts'
import type { BackendDescriptor } from '../../core/spi/backend.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import type { ExecutionPlan, PlanEdge, PlanNode } from '../plan/execution-plan.ts'
import { listDownstreamEdges } from '../plan/topology.ts'
import { hasRedistributedRecords } from '../in-flight/stored-queues.ts'
import type { SubtaskAssignment, Deployment } from '../task/protocol.ts'
import type { Clock } from '../time/clock.ts'

/** The job's current plan and configuration, which may differ from those of the restored checkpoint. */
export interface JobLayout {
  readonly executionPlan: ExecutionPlan
  readonly parallelism: number
  /** In a cluster: the index of the one subtask that this runner executes and checkpoints. */
  readonly clusterSubtask?: number
  /** Set to process only the stored in-flight records and the contents of the repartition topics, and then finish. */
  readonly isDraining?: boolean
  readonly backend: BackendDescriptor
  /** The namespace of the job's state in the backend. */
  readonly namespace: string
  /** The total for all subtasks. */
  readonly cacheBytes: number
  readonly settings: ConnectorSettings
  readonly allowDroppedState: boolean
  readonly clock: Clock
  readonly keepsRecentOutput?: boolean
}

export function listSubtasks({ clusterSubtask: unit, parallelism }: JobLayout): number[] {
  return unit === undefined ? Array.from({ length: parallelism }, (_, subtask) => subtask) : [unit]
}

export function listOperators({ executionPlan }: JobLayout): (JobOperator & { readonly kind: string })[] {
  return executionPlan.nodes.flatMap((node) => {
    const { id, kind, descriptors, isKeyed: keyed, isFirstSubtaskOnly: isSingle, keyPartitioning } = node
    const forwardConsumerIds = listForwardConsumers(node).flatMap((consumer) => consumer.id ?? [])
    return id === undefined ? [] : { id, kind, descriptors, keyed, isSingle, keyPartitioning, forwardConsumerIds }
  })
}

function listForwardConsumers(node: PlanNode): PlanNode[] {
  const isForward = (edge: PlanEdge): boolean => edge.partitioning === 'forward'
  return listDownstreamEdges(node, isForward)
    .filter(isForward)
    .map(({ to }) => to)
}

/** Returns the operator state that each subtask restores. */
export function createAssignments(layout: JobLayout, state: SavedState): SubtaskAssignment[] {
  // A subtask saves the assigned state of a source that it does not open, which would duplicate a merged union list.
  const firstSubtaskSourceIds = new Set(
    listOperators(layout).flatMap(({ id, kind, isSingle }) => (kind === 'source' && isSingle ? id : [])),
  )
  const blockedSourceIds = new Set(
    layout.executionPlan.sources.filter(({ isBlocked }) => isBlocked).map(({ id }) => id),
  )
  const listParts = (subtask: number): OperatorStatePart[] => [
    ...getSubtaskParts(state, subtask).filter(
      ({ operatorId: id }) => !blockedSourceIds.has(id) && (subtask === 0 || !firstSubtaskSourceIds.has(id)),
    ),
    ...state.parts.filter((part) => blockedSourceIds.has(part.operatorId) && part.subtask === subtask),
  ]
  return listSubtasks(layout).map((subtask) => ({ subtask, parts: listParts(subtask) }))
}

export function createDeployment(layout: JobLayout, claim: Omit<Claim, 'isRestored'>): Deployment {
  const { executionPlan, parallelism, backend, namespace, settings, keepsRecentOutput } = layout
  const { checkpointId, saved, state, versions, versionPrefix, isEmpty } = claim
  return {
    parallelism,
    graphSignature: executionPlan.signature,
    settings,
    backend,
    namespace,
    cacheBytes: layout.cacheBytes / parallelism,
    checkpointId,
    operators: state.operators,
    restoredOperators: saved?.operators.map(({ id }) => id) ?? [],
    versions,
    versionPrefix,
    hasKeyedRows: !isEmpty,
    hasRedistributedRecords: hasRedistributedRecords(state),
    keepsRecentOutput,
  }
}
