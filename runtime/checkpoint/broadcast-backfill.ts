import { describeState } from '../../state/labels.ts'
import type { OperatorStatePart, SavedState } from '../../state/snapshot.ts'
import type { PollResult, Source, SourceContext, SourcePartition, SourceReader } from '../../core/spi/source.ts'
import type { LogicalNode } from '../../core/graph/node.ts'
import { isBroadcast } from '../plan/topology.ts'
import { createAssignments, type JobLayout } from './deployment.ts'
import { DryRun, openNoOpConnector, type DryRunSetup } from './dry-run.ts'
import { createExecutionPlan, withConnectorOpen, type PlanNode } from '../plan/execution-plan.ts'

// Broadcast state that is added to a job lacks the records that its sources have already read. They are read again in a
// dry run, of which only the added state is kept, and the sources then resume where they were. So each state gets each
// record once. A source's saved positions are opaque, but the first record that it emits after a restore reveals them.

/** Record positions, by source id and partition name. */
type Positions = Map<string, number>

interface AddedState {
  readonly node: PlanNode
  readonly name: string
}

/** Returns the parts of the broadcast states that `setup.saved` lacks. */
export async function backfillBroadcastState(setup: DryRunSetup): Promise<OperatorStatePart[]> {
  const { saved, layout, host } = setup
  const added = saved ? findAddedStates(layout.executionPlan.nodes, saved) : []
  if (added.length === 0) return []
  // The layout's execution plan may have other connectors, as in the test driver.
  const { nodes } = createExecutionPlan(host.buildGraph(), host.planOptions)
  const upstream = findUpstreamNodes(added).map(({ index }) => nodes[index]!)
  const sources = upstream.filter(({ kind, id }) => kind === 'source' && saved!.operators.some((old) => old.id === id))
  if (sources.length === 0) return []

  const label = added.map(({ node, name }) => describeState(node.name, name)).join(', ')
  const sourceNames = sources.map(({ name }) => name)
  host.log.info({ sources: sourceNames }, `${label} is new, and gets the records that were broadcast before`)
  const replayable = sources.filter(({ connector }) => Object.keys(connector!.state ?? {}).length > 0)
  const backfill = new Backfill(setup, replayable, [...upstream, ...added.map(({ node }) => node)])
  const { parts, recordCount } = await backfill.run()
  if (recordCount === 0) {
    host.log.warn({ sources: sourceNames }, `${label} starts empty, since its sources replayed no earlier record`)
  }
  return parts
    .filter((part) => added.some(({ node, name }) => part.operatorId === node.id && part.name === name))
    .map((part) => ({ ...part, subtask: layout.clusterSubtask ?? 0 }))
}

function findAddedStates(nodes: readonly PlanNode[], saved: SavedState): AddedState[] {
  return nodes.flatMap((node) => {
    const states = saved.operators.find(({ id }) => id === node.id)?.states ?? []
    const isInCheckpoint = (name: string): boolean =>
      states.some((state) => state.name === name && state.kind === 'broadcast')
    return Object.entries(node.descriptors).flatMap(([name, { kind }]) =>
      kind === 'broadcast' && !isInCheckpoint(name) ? { node, name } : [],
    )
  })
}

function findUpstreamNodes(added: readonly AddedState[]): PlanNode[] {
  const nodes = new Set(added.flatMap(({ node }) => node.inputs.filter(isBroadcast).map(({ from }) => from)))
  for (const node of nodes) for (const { from } of node.inputs) nodes.add(from)
  return [...nodes]
}

class Backfill {
  constructor(
    private readonly setup: DryRunSetup,
    private readonly sources: readonly PlanNode[],
    /** The operators that process the replayed records. All others are disabled. */
    private readonly operators: readonly PlanNode[],
  ) {}

  async run(): Promise<{ parts: OperatorStatePart[]; recordCount: number }> {
    for (let limits = await this.findResumePositions(); ;) {
      const { parts, recordCount, lastPositions } = await this.replay(limits)
      const resumePositions = await this.findResumePositions()
      // A partition that had nothing unread had no limit, and may have been written to since.
      if (resumePositions.entries().every(([key, position]) => position > (lastPositions.get(key) ?? -Infinity))) {
        return { parts, recordCount }
      }
      limits = new Map([...limits, ...resumePositions])
    }
  }

  /** The position of each partition's first unread record, where it has one. */
  private async findResumePositions(): Promise<Positions> {
    const { layout, state, saved } = this.setup
    const positions: Positions = new Map()
    const parts = createAssignments(layout, state)[0]!
      .parts.filter(({ operatorId }) => this.sources.some(({ id }) => id === operatorId))
      .map((part) => ({ ...part, subtask: 0 }))
    await this.runBootstrap({ saved, parts, operators: [] }, (key, position) => {
      if (!positions.has(key)) positions.set(key, position)
      return false
    })
    return positions
  }

  private async replay(
    limits: Positions,
  ): Promise<{ parts: OperatorStatePart[]; recordCount: number; lastPositions: Positions }> {
    const lastPositions: Positions = new Map()
    let recordCount = 0
    const parts = await this.runBootstrap(
      { saved: undefined, parts: [], operators: this.operators },
      (key, position) => {
        if (position >= (limits.get(key) ?? Infinity)) return false
        lastPositions.set(key, position)
        recordCount++
        return true
      },
    )
    return { parts, recordCount, lastPositions }
  }

  private async runBootstrap(
    {
      saved,
      parts,
      operators,
    }: Pick<DryRunSetup, 'saved'> & { parts: OperatorStatePart[]; operators: readonly PlanNode[] },
    admitRecord: AdmitRecord,
  ): Promise<OperatorStatePart[]> {
    const layout: JobLayout = { ...this.setup.layout, parallelism: 1, clusterSubtask: undefined }
    const substituteConnector = (node: LogicalNode): LogicalNode => {
      const source = node.connector as Source<unknown> | undefined
      if (!source) return node
      if (!includesNode(this.sources, node)) return withConnectorOpen(node, openNoOpConnector)
      return withConnectorOpen(node, (context) => openFiltered(source, context, admitRecord))
    }
    await using dryRun = new DryRun(
      { ...this.setup, layout, saved },
      { substitutions: [substituteConnector], isDisabled: (node) => !node.connector && !includesNode(operators, node) },
    )
    await dryRun.open([{ subtask: 0, parts }])
    return await dryRun.bootstrap()
  }
}

function includesNode(nodes: readonly PlanNode[], node: LogicalNode): boolean {
  return nodes.some(({ index }) => index === node.index)
}

/** Returns whether to emit a record. A partition counts as finished at the first record that is rejected. */
type AdmitRecord = (partitionKey: string, position: number) => boolean

async function openFiltered(
  source: Source<unknown>,
  context: SourceContext<unknown>,
  admitRecord: AdmitRecord,
): Promise<SourceReader> {
  const unfinished = new Set<string>()
  let hasEndedEarly = false
  const addPartition: typeof context.addPartition = (name, ...options) => {
    const partition: SourcePartition<unknown> = context.addPartition(name, ...options)
    const emit = partition.emit.bind(partition)
    const key = JSON.stringify([context.operatorId, name])
    unfinished.add(key)
    partition.emit = (value, position, ...details) => {
      if (admitRecord(key, position)) return emit(value, position, ...details)
      unfinished.delete(key)
      hasEndedEarly = unfinished.size === 0
    }
    return partition
  }
  const reader = await source.open({ ...context, addPartition })
  let lastResult: PollResult = 'more'
  return {
    poll: (maxRecords) => (lastResult = reader.poll(maxRecords)),
    hasReadBacklog: () => hasEndedEarly || (reader.hasReadBacklog?.() ?? lastResult !== 'more'),
    reject: reader.reject?.bind(reader),
    close: () => reader.close?.(),
  }
}
