import type { OperatorSchema, OperatorStatePart, SubtaskSnapshot } from '../../state/snapshot.ts'
import type { BackendDescriptor, Rows } from '../../core/spi/backend.ts'
import type { OutputChunk } from '../../core/spi/commit-log.ts'
import type { ConnectorSettings } from '../../core/spi/settings.ts'
import type { OperatorTimes } from '../metrics/chain-profiler.ts'
import type { RecentDeadLetter, StatisticsSnapshot } from '../metrics/metric-registry.ts'
import type { WatermarkHolder } from '../time/progress.ts'
import type { WatermarkStall } from '../time/watermark-monitor.ts'
import type { InspectionRequest, InspectionResult } from './inspection.ts'

// The calls between the coordinator and the hosts that run subtasks. Arguments and results may cross threads.

/** The configuration and restored checkpoint that all subtasks of one attempt share. */
export interface Deployment {
  readonly parallelism: number
  readonly graphSignature: string
  readonly settings: ConnectorSettings
  readonly backend: BackendDescriptor
  readonly namespace: string
  /** Per subtask. */
  readonly cacheBytes: number
  readonly checkpointId: number
  readonly operators: readonly OperatorSchema[]
  readonly restoredOperators: readonly string[]
  readonly versions: readonly string[]
  readonly versionPrefix: string
  readonly hasKeyedRows: boolean
  /** Whether any subtask has in-flight records from before a rescale. */
  readonly hasRedistributedRecords?: boolean
  /** Whether sinks keep a sample of their records for `inspect`. */
  readonly keepsRecentOutput?: boolean
  /** See `RollbackMode`. */
  readonly strictModeMs?: number
}

export interface SubtaskAssignment {
  readonly subtask: number
  readonly parts: readonly OperatorStatePart[]
}

export interface Barrier {
  /** Absent if no snapshot is taken. */
  readonly checkpointId?: number
  /** Nothing is processed after the last barrier. */
  readonly last?: boolean
  /** Set to wait for all records before the barrier. Otherwise it may overtake all but broadcast input. */
  readonly drains?: boolean
}

/** Sent whenever it changes. */
export interface SubtaskStatus {
  /** How soon it needs a checkpoint. */
  readonly need: CheckpointNeed
  /** Whether a source has more to read right now. */
  readonly isBehind: boolean
  readonly isBootstrapped: boolean
  /** The tables whose backlog has reached all their joins on this subtask. */
  readonly loadedTables?: readonly string[]
  readonly isFinished: boolean
  /** The highest rank of a queue whose records its last snapshot stored. See `InFlightState`. */
  readonly storedRank?: number
}

export function isSameStatus(a: SubtaskStatus, b: SubtaskStatus): boolean {
  return (
    a.need === b.need &&
    a.isBehind === b.isBehind &&
    a.isBootstrapped === b.isBootstrapped &&
    a.isFinished === b.isFinished &&
    a.storedRank === b.storedRank &&
    a.loadedTables?.join() === b.loadedTables?.join()
  )
}

export const CheckpointNeed = { none: 0, atInterval: 1, whenCaughtUp: 2, now: 3 } as const
export type CheckpointNeed = (typeof CheckpointNeed)[keyof typeof CheckpointNeed]

/** Selects the metrics that have a cost. */
export interface MetricsRequest {
  /** Whether sources ask their systems for the current lag. */
  readonly measuresLag?: boolean
  readonly includesStatistics?: boolean
}

export interface OperatorMetrics extends OperatorTimes {
  readonly name: string
  /** The number of input records; for a source, the number of records read. */
  readonly records: number
  readonly counters: Record<string, number>
  readonly gauges: Record<string, number>
  readonly statistics: readonly StatisticsSnapshot[]
  /** The newest ones, oldest first. */
  readonly deadLetters: readonly RecentDeadLetter[]
  readonly watermark: number
  /** Set for an operator with timers. */
  readonly watermarkHolder: WatermarkHolder | undefined
  readonly watermarkStall: WatermarkStall | undefined
  readonly partitions: PartitionMetrics[]
}

export interface PartitionMetrics {
  readonly name: string
  readonly lag: number | undefined
  readonly caughtUp: boolean
  readonly paused: boolean
  /** Why the lag could not be measured. */
  readonly error?: string | undefined
}

export interface SubtaskMetrics {
  readonly subtask: number
  readonly threadId: number
  /** The `performance.now()` of that thread from which the totals count. A recovery changes it. */
  readonly createdAt: number
  /** The `performance.now()` of that thread at which the figures were read. */
  readonly monotonicTime: number
  readonly operators: OperatorMetrics[]
  readonly cachedKeys: number
  readonly changedKeys: number
}

/**
 * Which sources may read: those of broadcast inputs (the bootstrap); those and a cluster's repartition sources, with
 * timers paused; or all.
 */
export type ReadMode = 'broadcast' | 'repartition' | 'all'

export interface HostApi {
  /** Restores state and opens sources and sinks. Reads nothing yet. */
  open(deployment: Deployment, assignments: readonly SubtaskAssignment[]): Promise<void>
  /** Whatever leads to a join with one of `pendingTables` waits for a later call that omits that table. */
  startReading(sources: ReadMode, pendingTables?: readonly string[]): Promise<void>
  /** Resolves when the barrier has passed all operators here, with a snapshot per subtask if it is a checkpoint's. */
  triggerBarrier(barrier: Barrier): Promise<SubtaskSnapshot[]>
  /**
   * Applies the checkpoint's changes to the store and notifies sources and sinks. `storedRank` is the highest reported.
   */
  notifyCheckpointCommitted(checkpointId: number, storedRank: number): Promise<void>
  getMetrics(request?: MetricsRequest): Promise<SubtaskMetrics[]>
  /** Returns how many records the `operatorName` of a `FailureReport` has processed, including those that failed. */
  countRecords(operatorName: string): Promise<number>
  /** Read-only, so it may be called at any time. */
  inspect(request: InspectionRequest): Promise<InspectionResult[]>
  close(): Promise<void>
}

/** A record that failed on a subtask, in a job with `onError: 'dead-letter'`. */
export interface FailureReport {
  /** The same for all failures that stem from one source record. */
  readonly recordId: string
  /** Such as `readings-3, offset 41`. */
  readonly position: string
  /** Where it failed. */
  readonly operatorName: string
  readonly reason: string
  /** Set if it failed on another task of a cluster, towards whose failure rate it counts. */
  readonly isRelayed?: boolean
}

export interface CoordinatorApi {
  /**
   * Returns for each report whether its record still needs a dead letter, which `checkpointId` will commit. Rejects if
   * the failure rate is exceeded.
   */
  reportFailures(checkpointId: number, reports: readonly FailureReport[]): Promise<boolean[]>
  /** Resolves when the commit log has acknowledged the chunk. */
  write(checkpointId: number, chunk: OutputChunk): Promise<void>
  readGroup(group: number, sinceCheckpoint?: number): Promise<{ rows: Rows; whole: boolean }>
  reportStatus(subtask: number, status: SubtaskStatus): void
  fail(error: unknown): void
}
