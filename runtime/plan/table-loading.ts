import type { PlanEdge, PlanNode } from './execution-plan.ts'
import { isBroadcast, isTableLookupInput, listDownstreamEdges, listUpstreamEdges } from './topology.ts'

/** Which parts of a plan wait for which tables to load. A table is named by the id of its source. */
export interface TableLoadingPlan {
  /** The tables that some node waits for. */
  readonly tables: readonly string[]
  /** For each edge that leads from such tables to the table input of a join: those tables. */
  readonly tablesByEdge: ReadonlyMap<PlanEdge, readonly string[]>
  /** For each node that leads to the stream input of a join: the tables that must load before it emits anything. */
  readonly awaitedTablesByNode: ReadonlyMap<PlanNode, ReadonlySet<string>>
  /** For each join that buffers the records that reach it nevertheless: the tables that it buffers them for. */
  readonly awaitedTablesByJoin: ReadonlyMap<PlanNode, readonly string[]>
}

export function planTableLoading(nodes: readonly PlanNode[]): TableLoadingPlan {
  const joins = nodes.filter(({ tableLookup }) => tableLookup !== undefined)
  const tablesByEdge = findTableEdges(nodes, joins)
  const awaitedTablesByNode = new Map<PlanNode, Set<string>>()
  const awaitedTablesByJoin = new Map<PlanNode, string[]>()
  const tableSources = new Map(nodes.flatMap((node) => (node.isTableSource ? [[node.name, node] as const] : [])))

  /** Whether the source `table` is `node`, or waits for it. */
  const dependsOn = (table: PlanNode, node: PlanNode): boolean =>
    table === node ||
    [...(awaitedTablesByNode.get(table) ?? [])].some((awaited) => dependsOn(tableSources.get(awaited)!, node))

  /** A node must not wait if the load of `table` needs it. Broadcast inputs are read before all other sources. */
  const canWait = (node: PlanNode, table: PlanNode): boolean => {
    if (node.feedsBroadcast && !table.feedsBroadcast) return false
    return node.kind === 'source' ? !dependsOn(table, node) : !node.outputs.some((edge) => tablesByEdge.has(edge))
  }

  for (const join of joins) {
    const { inputs } = join
    const tables = inputs.filter(isTableLookupInput).flatMap((edge) => tablesByEdge.get(edge) ?? [])
    const streamEdges = listUpstreamEdges(
      inputs.filter((edge) => !isTableLookupInput(edge)),
      isStreamEdge,
    )
    if (join.tableLookup === 'latest') {
      awaitedTablesByJoin.set(
        join,
        tables.filter((table) => canWait(join, tableSources.get(table)!)),
      )
    }
    for (const { from } of streamEdges) {
      // Blocking the input of a join would also block the rows of its own table.
      if (from.tableLookup === 'latest') continue
      for (const table of tables) {
        if (canWait(from, tableSources.get(table)!)) awaitedTablesByNode.getOrInsert(from, new Set()).add(table)
      }
    }
  }
  const awaited = [...awaitedTablesByNode.values(), ...awaitedTablesByJoin.values()].flatMap((tables) => [...tables])
  return { tables: [...new Set(awaited)], tablesByEdge, awaitedTablesByNode, awaitedTablesByJoin }
}

/** Whether a record on `edge` can make its receiver emit. Broadcasts are bootstrapped before tables load. */
function isStreamEdge(edge: PlanEdge): boolean {
  return !isTableLookupInput(edge) && !isBroadcast(edge)
}

function findTableEdges(nodes: readonly PlanNode[], joins: readonly PlanNode[]): Map<PlanEdge, string[]> {
  const lookupInputs = joins.flatMap(({ inputs }) => inputs.filter(isTableLookupInput))
  const leadsToJoin = new Set([
    ...lookupInputs,
    ...listUpstreamEdges(
      lookupInputs.flatMap(({ from }) => from.inputs),
      isStreamEdge,
    ),
  ])
  const tablesByEdge = new Map<PlanEdge, string[]>()
  for (const source of nodes.filter(({ isTableSource }) => isTableSource)) {
    for (const edge of listDownstreamEdges(source, isStreamEdge)) {
      if (leadsToJoin.has(edge)) tablesByEdge.getOrInsert(edge, []).push(source.name)
    }
  }
  return tablesByEdge
}
