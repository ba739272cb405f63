import type { DeadLetterPolicy } from '../../core/api/error-policy.ts'
import { describeKeyPartitioning, type KeyPartitioning } from '../../core/api/key-partitioning.ts'
import { findCommitLog } from '../../core/graph/commit-log.ts'
import { GraphBuilder, type LogicalGraph } from '../../core/graph/graph.ts'
import type { LogicalNode, NodeInput, SourceDescription } from '../../core/graph/node.ts'
import type { CommitLogProvider } from '../../core/spi/commit-log.ts'
import type { LateRecordSinkFactory } from '../../core/spi/late-records.ts'
import type { Source } from '../../core/spi/source.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { getSourceOwnership, type Ownership } from '../../core/util/capabilities.ts'
import { isKeyedKind } from '../../state/cells/state-format.ts'
import { checkDescriptors } from '../../state/migration/index.ts'
import { defineOperator, type OperatorDefinition } from '../operators/definition.ts'
import type { Operator } from '../operators/operator.ts'
import { encodeRowKey } from '../tables/row-keys.ts'
import { planAssignedTime } from '../time/assigned/plan.ts'
import { planKeyPartitioning } from './key-partitioning.ts'
import { addLateRecordSinks } from './late-record-sinks.ts'
import { planTableLoading, type TableLoadingPlan } from './table-loading.ts'
import {
  feedsBroadcast,
  isBroadcast,
  isFedOnOneSubtask,
  listBoundedNodes,
  listDataSources,
  listDownstreamEdges,
  listEventTimeSources,
  listRepartitionedInputs,
  listTimedDownstreamNodes,
} from './topology.ts'

/** What a subtask executes. Every decision that depends on the mode of execution is a property of a node or an edge. */
export interface ExecutionPlan {
  /** By index: the nodes of the logical graph, then the late-record sinks, then the repartition sources. */
  readonly nodes: readonly PlanNode[]
  /** By index. */
  readonly edges: readonly PlanEdge[]
  readonly sources: readonly PlanNode[]
  /** Decides which checkpoints are committed. If it is undefined, checkpoint storage does. */
  readonly commitLog: CommitLogProvider | undefined
  readonly tableLoading: TableLoadingPlan
  /** Undefined if a record that fails stops the job. */
  readonly deadLetterPolicy: DeadLetterPolicy | undefined
  /** The operators and sources that a `partitionedBy` concerns, each with that declaration. Undefined if there are none. */
  readonly partitionings: readonly string[] | undefined
  /** Equal for plans with the same node names, state names and inputs. */
  readonly signature: string
}

export interface PlanNode
  extends OperatorDefinition, Pick<LogicalNode, 'index' | 'name' | 'id' | 'kind' | 'connector'> {
  readonly inputs: readonly PlanEdge[]
  readonly outputs: readonly PlanEdge[]
  /** Whether it has keyed state or timers. */
  readonly isKeyed: boolean
  /** Whether its upstream node calls it directly. Any other node heads an operator chain. */
  readonly isChained: boolean
  /** Whether its records can reach a broadcast edge. Such a source is read first, and as subtask 0 of 1. */
  readonly feedsBroadcast: boolean
  /** Whether only subtask 0 receives records. The other subtasks do not open such a source. */
  readonly isFirstSubtaskOnly: boolean
  /** Whether every subtask saves its broadcast state, and not only subtask 0. */
  readonly savesBroadcastState: boolean
  /** Whether it is a source whose end the job waits for. */
  readonly isDataSource: boolean
  /** Whether its event time ends when the data sources do. */
  readonly isBounded: boolean
  /** Whether it is a source that generates watermarks. */
  readonly generatesWatermarks: boolean
  /** Whether it is a source that is read to its current end when the subtask drains. */
  readonly isReadWhenDraining: boolean
  /** Whether it is a repartition source that is still read after its awaited inputs have ended, for a table's changes. */
  readonly isReadAfterEnd?: boolean
  /** Whether it is a source that is not read, and whose subtasks each keep their saved state without redistribution. */
  readonly isBlocked: boolean
  /** The `partitionedBy` of one of its inputs, which determines its key groups. For a source, that of a consumer. */
  readonly keyPartitioning?: KeyPartitioning | undefined
  /** Whether its subtasks do not share event time, since a keyed input is local. For a source, that of a consumer. */
  readonly hasLocalWatermark?: boolean
  /**
   * Whether it only moves the records of a poll into batches, with no copy and no operator in between. The poll size then
   * bounds the time and memory, so its records skip the queue and the clock reads. The queue still takes restored records.
   */
  readonly isBoundedByPoll?: boolean
}

export interface PlanEdge extends Omit<NodeInput, 'from'> {
  /** The same on every subtask. */
  readonly index: number
  readonly from: PlanNode
  readonly to: PlanNode
  /** Whether its records stay on their subtask. */
  readonly isLocal: boolean
  /** Whether it is a keyed edge that has no repartition topic in a cluster. */
  readonly skipsRepartitionTopic?: boolean
  /** Whether all subtasks produce the same records for it, so that all but subtask 0 discard theirs. */
  readonly isFirstSubtaskOnly: boolean
  /** Whether the job waits for the end of its records. */
  readonly isAwaited: boolean
  /** Set if the edge is the only consumer of a source that can transfer ownership of a record, or if its records are immutable. Either saves their copy. */
  readonly ownership: Ownership | undefined
}

/** Returns `node`, or a copy of it with another connector or other states. */
export type NodeSubstitution = (node: LogicalNode) => LogicalNode

/** With no options, the plan is that of a job whose subtasks all run in one process. */
export interface PlanOptions {
  /** Replaces the late-record sink that the job's connectors offer. */
  readonly lateRecordSink?: LateRecordSinkFactory
  /** Applied in order to each node, including the late-record sinks. */
  readonly substitutions?: readonly NodeSubstitution[]
  /** Selects operators that discard their input and call no user code. They keep their states. */
  readonly isDisabled?: (node: LogicalNode) => boolean
  /** Set for one task of a cluster, which computes each broadcast for itself and checkpoints on its own. */
  readonly clusterTask?: ClusterTaskOptions
}

export interface ClusterTaskOptions {
  /** Whether the task only processes its in-flight and repartitioned records, and then ends. */
  readonly isDraining: boolean
  /** Describes the source that reads the repartition topic at `topicIndex`, which carries the records of `edges`. */
  readonly describeRepartitionSource: (topicIndex: number, edges: readonly PlanEdge[]) => SourceDescription
}

type Mutable<T> = { -readonly [Name in keyof T]: T[Name] }
type EdgeDraft = Mutable<PlanEdge>
type NodeDraft = Mutable<PlanNode> & { inputs: EdgeDraft[]; outputs: EdgeDraft[] }

/** Validates the states that `graph` declares, and plans its execution. It modifies no argument and does no I/O. */
export function createExecutionPlan(graph: LogicalGraph, options: PlanOptions = {}): ExecutionPlan {
  const { lateRecordSink, substitutions = [], isDisabled, clusterTask } = options
  const builder = new GraphBuilder(graph.nodes)
  addLateRecordSinks(builder, graph.jobName, lateRecordSink)
  builder.nodes.forEach(checkStates)

  const keyPartitionings = planKeyPartitioning(builder.nodes)
  // The watermarks of `assignTimestamps` depend on the progress that other subtasks send.
  const assignsTime = builder.nodes.some(({ kind }) => kind === 'assignTimestamps')

  const nodes: NodeDraft[] = []
  const edges: EdgeDraft[] = []
  for (const original of builder.nodes) {
    const logicalNode = substitutions.reduce((node, substitute) => substitute(node), original)
    const node = createNode(logicalNode)
    node.keyPartitioning = keyPartitionings.get(node.index)
    if (isDisabled?.(logicalNode)) node.createOperator = createDisabledOperator
    for (const input of logicalNode.inputs)
      edges.push(connectNodes(nodes[input.from.index]!, node, input, edges.length))
    nodes.push(node)
  }
  for (const edge of edges) edge.skipsRepartitionTopic = edge.partitionedBy !== undefined && !assignsTime
  if (clusterTask) nodes.push(...createRepartitionSources(builder, nodes, clusterTask))

  planAssignedTime(nodes)
  resolveNodeProperties(nodes, clusterTask)
  resolveEdgeProperties(nodes, edges, clusterTask)
  for (const node of nodes) node.isBoundedByPoll = isBoundedByPoll(node)
  const sources = nodes.filter(({ kind }) => kind === 'source')
  const partitionings = nodes.flatMap(({ id, kind, keyPartitioning }) =>
    keyPartitioning ? `${id ?? kind}: ${describeKeyPartitioning(keyPartitioning)}` : [],
  )
  return {
    nodes,
    edges,
    sources,
    commitLog: findCommitLog(nodes),
    deadLetterPolicy: graph.deadLetterPolicy,
    tableLoading: planTableLoading(nodes),
    partitionings: partitionings.length > 0 ? partitionings : undefined,
    signature: computeSignature(nodes),
  }
}

/** Returns a copy of a source or sink node whose connector has another `open` method. */
export function withConnectorOpen<Node extends Pick<LogicalNode, 'connector'>>(
  node: Node,
  open: (context: never) => unknown,
): Node {
  return { ...node, connector: { ...node.connector, open } }
}

function checkStates(node: LogicalNode): void {
  checkDescriptors(node.name, node.states ?? {})
  const requirement = describeKeyRequirement(defineOperator(node))
  if (requirement === undefined || node.inputs[0]?.partitioning === 'key') return
  throw new MillraceError(
    'INVALID_JOB',
    `'${node.name}' has ${requirement}, but its stream has no keys. Call keyBy before it`,
  )
}

/** Returns undefined if the operator needs no keyed input. */
function describeKeyRequirement({ descriptors, usesTimers }: OperatorDefinition): string | undefined {
  const keyedState = Object.entries(descriptors).find(([, { kind }]) => isKeyedKind(kind))?.[0]
  if (keyedState !== undefined) return `the keyed state '${keyedState}'`
  return usesTimers ? 'timers' : undefined
}

/** The properties that depend on other nodes start as false, and are set by `resolveNodeProperties`. */
function createNode(node: LogicalNode): NodeDraft {
  const { index, name, id, kind, connector, inputs } = node
  const definition = defineOperator(node)
  return {
    ...definition,
    index,
    name,
    id,
    kind,
    connector,
    inputs: [],
    outputs: [],
    isKeyed: describeKeyRequirement(definition) !== undefined,
    isChained: inputs.length === 1 && inputs[0]!.partitioning === 'forward',
    feedsBroadcast: false,
    isFirstSubtaskOnly: false,
    savesBroadcastState: false,
    isDataSource: false,
    isBounded: false,
    generatesWatermarks: false,
    isReadWhenDraining: false,
    isBlocked: false,
  }
}

function createDisabledOperator(): Operator {
  return { inputs: [() => {}, () => {}] }
}

function connectNodes(from: NodeDraft, to: NodeDraft, input: NodeInput, index: number): EdgeDraft {
  const unresolved = { isLocal: false, isFirstSubtaskOnly: false, isAwaited: false, ownership: undefined }
  const edge = { ...input, ...unresolved, index, from, to }
  const { keySelector, port } = input
  if (to.tableLookup && port === 0) edge.keySelector = (value) => encodeRowKey(keySelector!(value))
  from.outputs.push(edge)
  to.inputs.push(edge)
  return edge
}

/** A repartition source has no outputs and no watermark state: it delivers batches to the edges that its topic carries. */
function createRepartitionSources(
  builder: GraphBuilder,
  nodes: readonly PlanNode[],
  { describeRepartitionSource, isDraining }: ClusterTaskOptions,
): NodeDraft[] {
  const edgesByTopic = nodes.map(listRepartitionedInputs).filter((edges) => edges.length > 0)
  return edgesByTopic.map((edges, topicIndex) => {
    const node = builder.addNode(describeRepartitionSource(topicIndex, edges))
    return {
      ...createNode(node),
      descriptors: node.states ?? {},
      isReadWhenDraining: true,
      isReadAfterEnd: !isDraining,
    }
  })
}

function resolveNodeProperties(nodes: readonly NodeDraft[], clusterTask: ClusterTaskOptions | undefined): void {
  const dataSources = listDataSources(nodes)
  const boundedNodes = listBoundedNodes(nodes)
  const eventTimeSources = listEventTimeSources(nodes)
  for (const node of nodes) {
    node.feedsBroadcast = feedsBroadcast(node)
    node.isDataSource = dataSources.includes(node)
    node.isBounded = boundedNodes.includes(node)
    node.generatesWatermarks = eventTimeSources.includes(node)
    node.isFirstSubtaskOnly = !clusterTask && isFedOnOneSubtask(node)
    node.savesBroadcastState = node.inputs.some(({ from }) => isReplicated(from, clusterTask))
    node.hasLocalWatermark = clusterTask !== undefined && hasUnsharedTime(node)
    node.isBlocked =
      clusterTask?.isDraining === true && node.kind === 'source' && !node.feedsBroadcast && !node.isReadWhenDraining
    if (node.isBlocked) node.connector = createBlockedSource(node)
  }
}

function hasUnsharedTime(node: PlanNode): boolean {
  if (node.kind === 'source') return listTimedDownstreamNodes(node).some(hasUnsharedTime)
  return node.usesTimers === true && node.inputs.some((edge) => edge.skipsRepartitionTopic)
}

function resolveEdgeProperties(
  nodes: readonly PlanNode[],
  edges: readonly EdgeDraft[],
  clusterTask: ClusterTaskOptions | undefined,
): void {
  const dataSources = nodes.filter(({ isDataSource }) => isDataSource)
  const awaited = new Set(dataSources.flatMap((source) => listDownstreamEdges(source, (edge) => !isBroadcast(edge))))
  for (const edge of edges) {
    const { from, to } = edge
    const hasReplicatedSender = isReplicated(from, clusterTask)
    const isLocalKeyedEdge = clusterTask !== undefined && edge.skipsRepartitionTopic === true
    edge.isLocal = edge.partitioning === 'forward' || isLocalKeyedEdge || (isBroadcast(edge) && hasReplicatedSender)
    edge.isFirstSubtaskOnly = hasReplicatedSender && !isBroadcast(edge) && !isReplicated(to, clusterTask)
    edge.isAwaited = awaited.has(edge)
    edge.ownership = getOutputOwnership(from)
  }
}

/** The ownership of the node's inputs must have been resolved. */
function getOutputOwnership(node: PlanNode): Ownership | undefined {
  if (node.emitsImmutableRecords) return { isOwned: true }
  if (node.outputs.length !== 1) return undefined
  if (node.connector) return getSourceOwnership(node.connector)
  const ownsInput = (edge: PlanEdge): boolean => isBroadcast(edge) || (edge.from.kind === 'source' && !!edge.ownership)
  if (!node.transfersOwnership || !node.inputs.every(ownsInput)) return undefined
  // An exchange before the node copies each record that its source does not own, also if it forwards.
  return node.isChained ? node.inputs[0]!.ownership : { isOwned: true }
}

function isBoundedByPoll(node: PlanNode): boolean {
  return !node.feedsBroadcast && node.outputs.every(({ ownership, to }) => ownership !== undefined && !to.isChained)
}

/** Each task of a cluster runs the nodes that feed a broadcast on all of their records. */
function isReplicated(node: PlanNode, clusterTask: ClusterTaskOptions | undefined): boolean {
  return clusterTask !== undefined && node.feedsBroadcast
}

/**
 * A restored source is not opened, so its saved state stays unchanged. The job may have changed, and until the subtasks'
 * union lists are merged, one subtask could claim a partition that another has. A source that is new to the job is
 * opened, so that it fixes its start position.
 */
function createBlockedSource(node: PlanNode): PlanNode['connector'] {
  const source = node.connector as Source<unknown>
  const open: Source<unknown>['open'] = (context) =>
    context.isRestored ? { poll: () => 'waiting' } : source.open(context)
  return withConnectorOpen(node, open).connector
}

function computeSignature(nodes: readonly PlanNode[]): string {
  return JSON.stringify(
    nodes.map(({ name, descriptors, inputs }) => [
      name,
      Object.keys(descriptors),
      inputs.map((edge) => `${edge.partitioning} from ${edge.from.name}`),
    ]),
  )
}
