import type { PlanEdge, PlanNode } from './execution-plan.ts'

// Queries on how nodes and edges are connected. `createExecutionPlan` stores most of their results as properties.

export function isBroadcast(edge: PlanEdge): boolean {
  return edge.partitioning === 'broadcast'
}

/** Whether `edge` is the table's input of a stream's join with that table. */
export function isTableLookupInput({ to, port }: PlanEdge): boolean {
  return to.tableLookup !== undefined && port === 1
}

/** Whether the watermark of `edge` counts at its receiver. A broadcast's does not, and a table's only in an as-of join. */
export function carriesEventTime(edge: PlanEdge): boolean {
  return !isBroadcast(edge) && !(isTableLookupInput(edge) && edge.to.tableLookup === 'latest')
}

/** The input edges of `node` that, in a cluster, go through a repartition topic. */
export function listRepartitionedInputs(node: PlanNode): PlanEdge[] {
  return node.inputs.filter(
    ({ partitioning, skipsRepartitionTopic }) =>
      (partitioning === 'key' && !skipsRepartitionTopic) || partitioning === 'rebalance',
  )
}

/** The edges that are reachable from `node`. The search continues only past edges that `shouldFollow` accepts. */
export function listDownstreamEdges(
  node: PlanNode,
  shouldFollow: (edge: PlanEdge) => boolean = () => true,
): PlanEdge[] {
  const edges = new Set(node.outputs)
  for (const edge of edges) if (shouldFollow(edge)) for (const next of edge.to.outputs) edges.add(next)
  return [...edges]
}

/** `edges` and those that lead to them, among the edges that `shouldFollow` accepts. */
export function listUpstreamEdges(edges: readonly PlanEdge[], shouldFollow: (edge: PlanEdge) => boolean): PlanEdge[] {
  const reached = new Set(edges.filter(shouldFollow))
  for (const { from } of reached) for (const edge of from.inputs) if (shouldFollow(edge)) reached.add(edge)
  return [...reached]
}

/** The nodes that the watermark of `node` reaches. The search continues only past nodes that `shouldFollow` accepts. */
export function listTimedDownstreamNodes(
  node: PlanNode,
  shouldFollow: (node: PlanNode) => boolean = () => true,
): PlanNode[] {
  const edges = listDownstreamEdges(node, (edge) => carriesEventTime(edge) && shouldFollow(edge.to))
  return [...new Set(edges.filter(carriesEventTime).map(({ to }) => to))]
}

/** A source that feeds a broadcast is read first, and by one subtask, so that all subtasks see one order of records. */
export function feedsBroadcast(node: PlanNode): boolean {
  return listDownstreamEdges(node).some(isBroadcast)
}

/**
 * Whether the output of `node` must keep the position of its source record, which the output of a bundle does not have. By
 * that position, the tasks of a cluster identify a broadcast record, and a chained `assignTimestamps` finds its partition.
 */
export function needsRecordPositions(node: PlanNode): boolean {
  const chainedEdges = listDownstreamEdges(node, ({ to }) => to.isChained).filter(({ to }) => to.isChained)
  return node.feedsBroadcast || chainedEdges.some(({ to }) => to.assignedTime !== undefined)
}

/** Whether `node` feeds a broadcast and has only forward edges upstream. */
export function isFedOnOneSubtask(node: PlanNode): boolean {
  const isForwarded = ({ partitioning, from }: PlanEdge): boolean =>
    partitioning === 'forward' && isFedOnOneSubtask(from)
  return feedsBroadcast(node) && node.inputs.every(isForwarded)
}

/**
 * The job ends when these sources have ended. Broadcast inputs, and tables that streams only look rows up in, keep it
 * running only if it has no other input.
 */
export function listDataSources(nodes: readonly PlanNode[]): PlanNode[] {
  const sources = listSources(nodes)
  const dataSources = sources.filter(
    (source) => (!feedsBroadcast(source) || feedsBroadcastConsumer(source)) && !isLookupOnly(source),
  )
  return dataSources.some(({ isReadWhenDraining }) => !isReadWhenDraining) ? dataSources : sources
}

/** The nodes whose event time ends when the data sources do. */
export function listBoundedNodes(nodes: readonly PlanNode[]): PlanNode[] {
  const bounded = new Set(listDataSources(nodes))
  for (const node of nodes) {
    const timedInputs = node.inputs.filter(carriesEventTime)
    if (timedInputs.length > 0 && timedInputs.every((edge) => bounded.has(edge.from))) bounded.add(node)
  }
  return [...bounded]
}

/**
 * The sources that generate watermarks. A source with no event-time options is excluded if it reaches operators with
 * timers only through a connected `process` whose other input has such options, as a table or a control stream does.
 */
export function listEventTimeSources(nodes: readonly PlanNode[]): PlanNode[] {
  const sources = listSources(nodes)
  const declared = sources.filter((source) => source.eventTime?.isDeclared)
  const downstreamOfDeclared = new Set(declared.flatMap((source) => listTimedDownstreamNodes(source)))
  return sources.filter((source) => {
    const nodesWithTimers = listTimedDownstreamNodes(source).filter((node) => node.usesTimers)
    if (declared.includes(source)) return nodesWithTimers.length > 0 || listDataSources(nodes).includes(source)
    const canBeLate = listTimedDownstreamNodes(source, hasOneTimedPort).some((node) => node.latePolicy)
    return canBeLate || nodesWithTimers.some((node) => !downstreamOfDeclared.has(node))
  })
}

/** Whether `source` is a table whose every path leads to a join with a stream, in which it holds no event time. */
function isLookupOnly(source: PlanNode): boolean {
  const edges = source.isTableSource ? listDownstreamEdges(source, carriesEventTime) : []
  return edges.length > 0 && edges.every((edge) => !carriesEventTime(edge) || edge.to.outputs.length > 0)
}

function listSources(nodes: readonly PlanNode[]): PlanNode[] {
  return nodes.filter(({ kind }) => kind === 'source')
}

function hasOneTimedPort({ inputs }: PlanNode): boolean {
  return new Set(inputs.filter(carriesEventTime).map(({ port }) => port)).size === 1
}

/** Whether the records of `source` reach the non-broadcast input of an operator that also has a broadcast input. */
function feedsBroadcastConsumer(source: PlanNode): boolean {
  const edges = listDownstreamEdges(source, (edge) => !isBroadcast(edge))
  return edges.some((edge) => !isBroadcast(edge) && edge.to.inputs.some(isBroadcast))
}
