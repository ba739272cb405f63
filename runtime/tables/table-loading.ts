import { randomInt } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import type { Channel } from '../exchange/network.ts'
import type { PlanEdge, PlanNode } from '../plan/execution-plan.ts'
import type { TableLoadingPlan } from '../plan/table-loading.ts'
import { isTableLookupInput } from '../plan/topology.ts'
import type { ConfirmedIds, LoadProgress, Progress } from '../time/progress.ts'

// A table has loaded when its source has read its backlog on every subtask, and the resulting changes have reached the
// joins. Each source reports this in the `Progress` of its batches, which follows its records through every operator and
// repartition topic.
//
// A repartition topic also holds the reports of earlier runs, and the subtasks of a cluster start at different times. So
// each run of a subtask has a random request id, which its table sources send to all others. A source that has read its
// backlog confirms the current request of each sender, and a join waits for the confirmation of its own subtask's.

const NO_REQUEST = 0
const NO_IDS: ConfirmedIds = new Set()

/** The loading of tables on one subtask. */
export class TableLoading {
  /** The tables that have not yet loaded on all subtasks. The coordinator decides this. */
  pendingTables: readonly string[] = []
  readonly requestId = randomInt(NO_REQUEST + 1, 2 ** 48)
  /** The latest request on each input channel. */
  private readonly requestIdByChannel = new Map<Channel, number>()
  private currentIds: ConfirmedIds = new Set([this.requestId])
  private readonly joinTrackers: LoadTracker[] = []
  private readonly sourceReports = new Map<PlanNode, LoadProgress>()

  constructor(private readonly plan: TableLoadingPlan) {}

  /** The tables whose load has reached all joins of this subtask. */
  get loadedTables(): string[] {
    return this.plan.tables.filter((table) => this.joinTrackers.every((tracker) => tracker.hasLoaded(table)))
  }

  /** Whether `node` must not yet read, fire timers or process restored records. */
  isWaiting(node: PlanNode): boolean {
    return this.pendingTables.some((table) => this.plan.awaitedTablesByNode.get(node)?.has(table))
  }

  /** Whether `node` is a join whose own table is loading. It processes its input meanwhile, but fires no timers. */
  isJoinWaiting(node: PlanNode): boolean {
    return this.pendingTables.some((table) => this.plan.awaitedTablesByJoin.get(node)?.includes(table))
  }

  /** Whether `source` is that of a table that other nodes wait for. */
  isAwaited(source: PlanNode): boolean {
    return this.plan.tables.includes(source.name)
  }

  /** Adds the report of `source` to its `progress`. */
  addSourceReport(source: PlanNode, progress: Progress, hasReadBacklog: boolean): Progress {
    if (!this.isAwaited(source)) return progress
    const ids = hasReadBacklog ? this.currentIds : NO_IDS
    let loads = this.sourceReports.get(source)
    // Reports are compared by identity, so an unchanged one must stay the same object.
    if (loads?.confirmedIds.get(source.name) !== ids) {
      loads = { requestId: this.requestId, confirmedIds: new Map([[source.name, ids]]) }
      this.sourceReports.set(source, loads)
    }
    return { ...progress, loads }
  }

  addRequest(channel: Channel, requestId: number): void {
    if (requestId === NO_REQUEST || this.requestIdByChannel.get(channel) === requestId) return
    this.requestIdByChannel.set(channel, requestId)
    this.currentIds = new Set([this.requestId, ...this.requestIdByChannel.values()])
  }

  /** Returns the tracker for the chain that `head` heads, or undefined if no load passes it. */
  createTracker(head: PlanNode, listChannels: (edge: PlanEdge) => Channel[]): LoadTracker | undefined {
    const channels = head.inputs.flatMap((edge) => {
      const tables = this.plan.tablesByEdge.get(edge)?.filter((table) => this.plan.tables.includes(table)) ?? []
      const isJoinInput = isTableLookupInput(edge)
      return tables.length === 0 ? [] : listChannels(edge).map((channel) => ({ channel, tables, isJoinInput }))
    })
    if (channels.length === 0) return undefined
    const tracker = new LoadTracker(this, channels)
    if (head.tableLookup) this.joinTrackers.push(tracker)
    return tracker
  }
}

interface TrackedChannel {
  readonly channel: Channel
  /** The tables whose reports it carries. */
  readonly tables: readonly string[]
  /** Whether it is the table input of a join. Its reports end there. */
  readonly isJoinInput: boolean
  hasEnded?: boolean
  loads?: LoadProgress | undefined
}

/** Merges the reports that the input channels of one chain carry. */
export class LoadTracker {
  /** What the chain may report once it has emitted all results of its input so far. */
  output: LoadProgress | undefined
  private joinIds: ReadonlyMap<string, ConfirmedIds>
  private hasStreamEnded = false

  constructor(
    private readonly loading: TableLoading,
    private readonly channels: readonly TrackedChannel[],
  ) {
    this.joinIds = this.mergeIds(true)
  }

  /** Call after each batch. `hasStreamEnded` is whether no record remains that needs the table. */
  advance({ edge, sender }: Channel, progress: Progress, hasStreamEnded: boolean): void {
    // The other subtasks of a cluster may have finished, and would confirm nothing.
    this.hasStreamEnded = hasStreamEnded
    const tracked = this.channels.find(({ channel }) => channel.edge === edge && channel.sender === sender)
    if (tracked === undefined) return
    const hasEnded = progress.watermark === Infinity
    if (hasEnded === tracked.hasEnded && isDeepStrictEqual(progress.loads, tracked.loads)) return
    tracked.hasEnded = hasEnded
    tracked.loads = progress.loads
    this.loading.addRequest(tracked.channel, progress.loads?.requestId ?? NO_REQUEST)
    this.joinIds = this.mergeIds(true)
    const output = { requestId: NO_REQUEST, confirmedIds: this.mergeIds(false) }
    if (!isDeepStrictEqual(output, this.output)) this.output = output
  }

  /** True also for a table that the chain does not join. */
  hasLoaded(table: string): boolean {
    const ids = this.joinIds.get(table) ?? 'all'
    return this.hasStreamEnded || ids === 'all' || ids.has(this.loading.requestId)
  }

  /** Returns the requests that all channels of each table have confirmed. */
  private mergeIds(ofJoinInput: boolean): Map<string, ConfirmedIds> {
    const idsByTable = new Map<string, ConfirmedIds>()
    for (const { tables, isJoinInput, hasEnded, loads } of this.channels) {
      if (isJoinInput !== ofJoinInput) continue
      for (const table of tables) {
        const ids = hasEnded ? 'all' : (loads?.confirmedIds.get(table) ?? NO_IDS)
        idsByTable.set(table, intersectIds(ids, idsByTable.get(table) ?? 'all'))
      }
    }
    return idsByTable
  }
}

function intersectIds(a: ConfirmedIds, b: ConfirmedIds): ConfirmedIds {
  if (a === 'all') return b
  return b === 'all' ? a : a.intersection(b)
}
