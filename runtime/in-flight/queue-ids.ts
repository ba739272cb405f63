import type { ExecutionPlan, PlanEdge, PlanNode } from '../plan/execution-plan.ts'
import { isBroadcast } from '../plan/topology.ts'

/** A position in the graph at which a checkpoint can store records. */
export interface QueueDescriptor {
  readonly node: PlanNode
  /** Set for the unprocessed input of a chain: the edges of one port that have one partitioning. */
  readonly edges?: readonly PlanEdge[]
  /** The ids under which its records are stored, most specific first. Their wording is part of the stored format. */
  readonly ids: readonly string[]
  /** The ids whose stored records it takes on restore. */
  readonly acceptedIds: readonly string[]
}

interface Position {
  readonly node: PlanNode
  readonly edges?: readonly PlanEdge[]
  readonly kind: string
}

/** Whether an operator of this kind emits only from within the call that gave it a record, and at most twice. */
export function hasNoQueue({ kind }: PlanNode): boolean {
  return ['map', 'filter', 'assignTimestamps', 'sink', 'tableInput', 'tableView'].includes(kind)
}

/** Whether the operator provides `Operator.queue`. For the other kinds, the chain adds an `OutputQueue`. */
export function hasOwnQueue({ kind }: PlanNode): boolean {
  return kind === 'flatMap' || kind === 'mapAsync'
}

/** Records move only to queues of a higher rank. */
export function getQueueRank(node: PlanNode, isChainInput: boolean): number {
  return 2 * node.index + (isChainInput ? 0 : 1)
}

/**
 * An operator with no id is identified by its kind and by the nearest operators that have one, so its stored records
 * survive the addition or removal of operators of other kinds. Where that is ambiguous, no id matches.
 */
export function describeQueues(plan: ExecutionPlan): QueueDescriptor[] {
  const positions = plan.nodes.flatMap(listPositions)
  const groups = Map.groupBy(
    positions,
    ({ node, edges, kind }) => `${kind} after ${describeUpstream(edges ?? node.inputs)}`,
  )
  return [...groups].flatMap(([name, members]) =>
    members.map(({ node, edges, kind }, index) => {
      const derivedIds = [`${name} before ${describeDownstream(node)} (${index + 1} of ${members.length})`]
      if (members.length === 1) derivedIds.push(name)
      if (node.id === undefined) return { node, edges, ids: derivedIds, acceptedIds: derivedIds }
      const id = edges ? getInputQueueId(node.id, edges[0]!) : `${kind} '${node.id}'`
      return { node, edges, ids: edges ? [id, ...derivedIds] : [id], acceptedIds: [id, ...derivedIds] }
    }),
  )
}

/** The id of the unprocessed input on one port of an operator that has an id. */
export function getInputQueueId(operatorId: string, input: Pick<PlanEdge, 'partitioning' | 'port'>): string {
  return `${describeInput(input)} of '${operatorId}'`
}

function describeInput({ partitioning, port }: Pick<PlanEdge, 'partitioning' | 'port'>): string {
  return `${partitioning} input ${port + 1}`
}

export function findQueue(queues: readonly QueueDescriptor[], ids: readonly string[]): QueueDescriptor | undefined {
  return ids.flatMap((id) => queues.filter(({ acceptedIds }) => acceptedIds.includes(id)))[0]
}

function listPositions(node: PlanNode): Position[] {
  const inputs = node.isChained ? [] : node.inputs.filter((edge) => !isBroadcast(edge))
  const byKind = Map.groupBy(inputs, describeInput)
  const positions: Position[] = [...byKind].map(([kind, edges]) => ({ node, edges, kind }))
  return hasNoQueue(node) ? positions : [...positions, { node, kind: node.kind }]
}

/** The id of a `mapAsync` is optional, and giving one must not change the ids of its neighbours. */
function isAnchor({ id, kind }: PlanNode): boolean {
  return id !== undefined && kind !== 'mapAsync'
}

function describeUpstream(edges: readonly PlanEdge[]): string {
  const reached = new Set(edges)
  for (const { from } of reached) if (!isAnchor(from)) for (const edge of from.inputs) reached.add(edge)
  const anchors = [...reached].filter(({ from }) => isAnchor(from))
  return joinNames(anchors.map(({ from, tag }) => `'${from.id}'${tag === undefined ? '' : ` (${tag})`}`))
}

function describeDownstream(node: PlanNode): string {
  const reached = new Set([node])
  for (const each of reached) if (!isAnchor(each)) for (const { to } of each.outputs) reached.add(to)
  return joinNames([...reached].filter(isAnchor).map(({ id }) => `'${id}'`))
}

function joinNames(names: readonly string[]): string {
  return [...new Set(names)].toSorted().join(', ')
}
