import type { PlanEdge, PlanNode } from '../plan/execution-plan.ts'
import { isBroadcast } from '../plan/topology.ts'

/** Where a record can fail: one input of an operator, the partitioner of an edge, or a source's timestamp function. */
export interface FailureSite {
  readonly name: string
  /** The edges on which the record may have come. They lead to one node. */
  readonly edges: readonly PlanEdge[]
  /** Set if the site is this source, which has no such edges. */
  readonly source?: PlanNode | undefined
}

/** These pass on the changes of a table. If one skipped a change, later changes would retract a row that was not added. */
const TABLE_RELAY_KINDS = new Set<PlanNode['kind']>(['tableView', 'foreignKeyLookup'])

/** These have keyed state, but roll it back themselves, or change it and emit only after their last call that can throw. */
const ATOMIC_KINDS = new Set<PlanNode['kind']>([
  'reduce',
  'streamTableJoin',
  'table',
  'tableJoin',
  'foreignKeyJoin',
  'tableAggregate',
  'topN',
])

export function isTableRelay({ kind }: PlanNode): boolean {
  return TABLE_RELAY_KINDS.has(kind)
}

/** Whether a failure could leave state changes or output of the operator behind. */
export function needsTransaction(node: PlanNode): boolean {
  return node.kind === 'process' || (node.isKeyed && !ATOMIC_KINDS.has(node.kind) && !isTableRelay(node))
}

/** The sources whose records can reach `site`. */
export function listUpstreamSources({ edges, source }: FailureSite): PlanNode[] {
  if (source) return [source]
  const nodes = new Set(edges.map(({ from }) => from))
  for (const node of nodes) for (const { from } of node.inputs) nodes.add(from)
  return [...nodes].filter(({ kind }) => kind === 'source')
}

/** Whether each task of a cluster reads `source` for itself, and passes all its records to `site`. */
export function isReplicatedSite({ edges }: FailureSite, source: PlanNode): boolean {
  const isReplicatedSource = source.feedsBroadcast && !source.isFirstSubtaskOnly
  return isReplicatedSource && edges.every((edge) => isBroadcast(edge) || edge.to.feedsBroadcast)
}
