import type { FailedRecord } from '../../core/spi/dead-letters.ts'
import { getKeyGroup, getSubtaskIndex } from '../../state/key-groups.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import { listDownstreamEdges, listRepartitionedInputs } from '../plan/topology.ts'
import type { FailureReport } from '../task/protocol.ts'

// The tasks of a cluster commit independently. If copies of one record can fail on several, each reports its failure to the
// one task that owns the record's id, in its own transaction, and that task writes a dead letter for the first report.

/** These emit at most one record for each input. */
const ONE_TO_ONE_KINDS = new Set<PlanNode['kind']>([
  'source',
  'map',
  'filter',
  'mapAsync',
  'assignTimestamps',
  'reduce',
])

/** It is stored in repartition topics. */
export interface RelayedFailure {
  readonly sourceName: string
  readonly record: FailedRecord
  readonly report: FailureReport
}

/** Returns false, and sends nothing, if `receiver` may have finished. */
export type FailureRelay = (receiver: number, failure: RelayedFailure) => boolean

/** Whether one record of `source` can reach several tasks. */
export function canReachSeveralTasks(source: PlanNode): boolean {
  const canFanOut = ({ kind, outputs }: PlanNode): boolean => outputs.length > 1 || !ONE_TO_ONE_KINDS.has(kind)
  const precedesRepartition = (node: PlanNode): boolean =>
    listDownstreamEdges(node).some((edge) => listRepartitionedInputs(edge.to).includes(edge))
  const nodes = [source, ...listDownstreamEdges(source).map(({ to }) => to)]
  return nodes.some((node) => canFanOut(node) && precedesRepartition(node))
}

/** Subtask 0 owns the records of a broadcast input, which fail on every task. */
export function getOwnerSubtask(source: PlanNode, recordId: string, parallelism: number): number {
  return source.feedsBroadcast ? 0 : getSubtaskIndex(getKeyGroup(recordId), parallelism)
}
