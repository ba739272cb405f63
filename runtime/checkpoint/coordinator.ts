import { setMaxListeners } from 'node:events'
import type { OperatorSchema, SubtaskSnapshot } from '../../state/snapshot.ts'
import { raceWithSignal } from '../../core/util/abortable.ts'
import type { Rows } from '../../core/spi/backend.ts'
import type { CommitLog, OutputChunk } from '../../core/spi/commit-log.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { writeFailureHistory } from '../failures/failure-history.ts'
import { FailureTracker } from '../failures/failure-tracker.ts'
import { NO_RANK } from '../in-flight/in-flight-state.ts'
import { getThreadIndex } from '../exchange/network.ts'
import type { InspectionRequest, InspectionResult } from '../task/inspection.ts'
import type {
  Barrier,
  CoordinatorApi,
  FailureReport,
  HostApi,
  MetricsRequest,
  ReadMode,
  SubtaskMetrics,
  SubtaskStatus,
} from '../task/protocol.ts'
import { Wakeup } from '../../core/util/wakeup.ts'
import { claimJob, type ClaimSetup } from './claim.ts'

export interface CoordinatorSetup extends ClaimSetup {
  readonly commitLog: CommitLog | undefined
  /** Milliseconds that a barrier may take to pass all subtasks. */
  readonly checkpointTimeout: number
  /** Set to have checkpoints store no in-flight records, so that their content does not depend on elapsed time. */
  readonly alwaysDrains?: boolean
  /** Set if checkpoints end with the process, so that records stored in the last one would be lost. */
  readonly drainsAtStop?: boolean
  /** See `RollbackMode`. */
  readonly strictModeMs?: number
  readonly startHosts: (coordinator: CoordinatorApi) => HostApi[]
}

export interface CheckpointSummary {
  readonly id: number
  /** When it began, in epoch milliseconds. */
  readonly time: number
  /** The same moment by `performance.now()`, which only the coordinator's thread can compare with. */
  readonly monotonicTime: number
  readonly duration: number
  /** The part of `duration` during which the barrier blocked the subtasks. */
  readonly barrierDuration: number
  readonly bytes: number
}

/** How much keyed state has been read back from the checkpoint. */
export interface RestoreProgress {
  groups: number
  bytes: number
}

/**
 * The checkpoint protocol, for one attempt at running a job. Its owner makes one call at a time; after any failure it
 * closes this coordinator and recovers by opening a new one.
 */
export class Coordinator implements CoordinatorApi {
  /** The newest status of each subtask that has reported. */
  readonly statuses = new Map<number, SubtaskStatus>()
  /** Notified on a new status and on failure. */
  readonly statusChanged = new Wakeup()
  readonly restored: RestoreProgress = { groups: 0, bytes: 0 }
  private readonly failure = new AbortController()
  private hosts: HostApi[] = []
  private committedId = 0
  private failureTracker: FailureTracker | undefined
  private operators: readonly OperatorSchema[] = []
  /** State that the first checkpoint includes in addition to the subtasks' snapshots. */
  private readonly inheritedSnapshots: SubtaskSnapshot[] = []
  /** Output that follows the barrier in flight. It joins the next transaction, so it waits for this one to end. */
  private readonly deferredWrites: (() => void)[] = []

  constructor(private readonly setup: CoordinatorSetup) {
    setMaxListeners(0, this.failure.signal)
  }

  /** Fences earlier owners, and restores the subtasks from the newest committed checkpoint. */
  async open(): Promise<{ checkpointId: number; isRestored: boolean }> {
    this.hosts = this.setup.startHosts(this)
    const { deployment, assignments, foreignParts, operators, isRestored, failureHistory } = await claimJob(
      { ...this.setup, waitForHosts: () => this.metrics() },
      this.failure.signal,
    )
    const { deadLetterPolicy } = this.setup.layout.executionPlan
    this.failureTracker =
      deadLetterPolicy && new FailureTracker(deadLetterPolicy, failureHistory, (name) => this.countRecords(name))
    this.operators = operators
    this.committedId = deployment.checkpointId
    this.inheritedSnapshots.push({ parts: foreignParts, changes: [] })
    await this.callHosts((host, thread) =>
      host.open(
        { ...deployment, strictModeMs: this.setup.strictModeMs },
        assignments.filter(({ subtask }) => getThreadIndex(subtask, this.hosts.length) === thread),
      ),
    )
    return { checkpointId: deployment.checkpointId, isRestored }
  }

  async read(sources: ReadMode, pendingTables: readonly string[] = []): Promise<void> {
    await this.callHosts((host) => host.startReading(sources, pendingTables))
  }

  /** Resolves when all that the sources have read has been processed. */
  async drain(): Promise<void> {
    await this.passBarrier({ drains: true })
  }

  /** Resolves when all broadcast input that the sources have read has been processed. */
  async drainBroadcastInput(): Promise<void> {
    await this.passBarrier({})
  }

  /** After `isLastBarrier` no record is processed. Only the checkpoint with `isFinal` may follow. */
  async checkpoint(isFinal = false, isLastBarrier = isFinal): Promise<CheckpointSummary> {
    const { checkpointStore } = this.setup
    const id = this.committedId + 1
    const time = Date.now()
    const monotonicTime = performance.now()
    const getElapsedMs = (): number => Math.round(performance.now() - monotonicTime)

    // 1. Each subtask hands over its changes. All its output from before the barrier has reached `write` by then.
    const isAtEnd =
      isLastBarrier && this.statuses.size > 0 && this.statuses.values().every((status) => status.isFinished)
    const drains = isAtEnd || this.setup.alwaysDrains || (isLastBarrier && this.setup.drainsAtStop)
    const snapshots = await this.passBarrier({ checkpointId: id, last: isLastBarrier, drains })
    const barrierDuration = getElapsedMs()
    // A task cannot know which records are in flight on the other tasks of its cluster.
    const mayHaveInFlightRecords = this.storedRank !== NO_RANK || this.setup.layout.clusterSubtask !== undefined
    const history = this.failureTracker && (await this.failureTracker.snapshot(id, mayHaveInFlightRecords))
    if (history)
      snapshots.push({ parts: [writeFailureHistory(history, this.setup.layout.clusterSubtask ?? 0)], changes: [] })

    // 2. The one commit point: the files are stored, and the output and a marker that names them commit together.
    //    A failure elsewhere does not cut this short, or recovery could start with its outcome still open.
    const { bytes } = await checkpointStore.commit(id, [...this.inheritedSnapshots.splice(0), ...snapshots], {
      operators: this.operators,
      isFinal,
    })
    this.committedId = id
    for (const release of this.deferredWrites.splice(0)) release()

    // 3. The rest can be done again after a crash: update the store and other sinks, then delete what is superseded.
    const { storedRank } = this
    await this.callHosts((host) => host.notifyCheckpointCommitted(id, storedRank))
    checkpointStore.markApplied(id)
    return { id, time, monotonicTime, duration: getElapsedMs(), barrierDuration, bytes }
  }

  async metrics(request?: MetricsRequest): Promise<SubtaskMetrics[]> {
    return (await this.callHosts((host) => host.getMetrics(request))).flat().toSorted((a, b) => a.subtask - b.subtask)
  }

  async inspect(request: InspectionRequest): Promise<InspectionResult[]> {
    return (await this.callHosts((host) => host.inspect(request))).flat()
  }

  throwIfFailed(): void {
    this.failure.signal.throwIfAborted()
  }

  /** Stops the subtasks where they are, as a crash would. */
  async close(): Promise<void> {
    this.fail(new MillraceError('INVALID_JOB', 'The job has been closed'))
    await Promise.allSettled(this.hosts.splice(0).map((host) => host.close()))
  }

  async write(checkpointId: number, chunk: OutputChunk): Promise<void> {
    const { commitLog } = this.setup
    if (!commitLog)
      throw new MillraceError('INVALID_JOB', 'A connector wrote to the transaction, but names no commitLog')
    const send = async (): Promise<void> => {
      this.throwIfFailed()
      return commitLog.write(chunk)
    }
    if (checkpointId === this.committedId + 1) return send()
    // Sent from within the release, not after an await, so that newer output cannot overtake it.
    return new Promise((resolve) => this.deferredWrites.push(() => resolve(send())))
  }

  reportFailures(checkpointId: number, reports: readonly FailureReport[]): Promise<boolean[]> {
    return this.failureTracker!.addFailures(checkpointId, reports)
  }

  async readGroup(group: number, sinceCheckpoint?: number): Promise<{ rows: Rows; whole: boolean }> {
    const content = await this.setup.checkpointStore.readGroup(group, sinceCheckpoint)
    this.restored.groups++
    this.restored.bytes += content.rows.length
    return content
  }

  reportStatus(subtask: number, status: SubtaskStatus): void {
    this.statuses.set(subtask, status)
    this.statusChanged.notify()
  }

  fail(error: unknown): void {
    this.failure.abort(error)
    this.statusChanged.notify()
  }

  /** The highest of the subtasks' last snapshots. */
  private get storedRank(): number {
    return Math.max(...this.statuses.values().map((status) => status.storedRank ?? NO_RANK))
  }

  private async countRecords(operatorName: string): Promise<number> {
    return (await this.callHosts((host) => host.countRecords(operatorName))).reduce((sum, count) => sum + count)
  }

  private async passBarrier(barrier: Barrier): Promise<SubtaskSnapshot[]> {
    const { checkpointTimeout } = this.setup
    const timer = setTimeout(() => {
      const message = `A checkpoint's barrier did not pass within ${checkpointTimeout} ms. An operator or a sink is blocked, or needs a longer --checkpoint-timeout`
      this.fail(new MillraceError('CHECKPOINT_TIMEOUT', message))
    }, checkpointTimeout)
    try {
      return (await this.callHosts((host) => host.triggerBarrier(barrier))).flat()
    } finally {
      clearTimeout(timer)
    }
  }

  private async callHosts<Result>(action: (host: HostApi, thread: number) => Promise<Result>): Promise<Result[]> {
    this.throwIfFailed()
    return raceWithSignal(Promise.all(this.hosts.map(action)), this.failure.signal)
  }
}
