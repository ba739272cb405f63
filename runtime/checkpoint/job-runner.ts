import { sleepWithBackoff, type BackoffPolicy } from '../../core/util/backoff.ts'
import { hasCode, getErrorMessage, type MillraceError } from '../../core/util/errors.ts'
import type { Logger } from '../../core/spi/logger.ts'
import { StrictModeSchedule } from '../failures/rollback-mode.ts'
import { logLoadProgress } from '../tables/load-progress.ts'
import type { InspectionRequest, InspectionResult } from '../task/inspection.ts'
import type { MetricsRequest, ReadMode, SubtaskMetrics, SubtaskStatus } from '../task/protocol.ts'
import { listSubtasks } from './claim.ts'
import { Coordinator, type CheckpointSummary, type CoordinatorSetup, type RestoreProgress } from './coordinator.ts'
import { getNextCheckpointTime, type CheckpointTiming } from './schedule.ts'

/** The maximum number of consecutive recoveries without a periodic checkpoint in between. Outages do not count. */
const MAX_FAILED_RECOVERIES = 5
const RECOVERY_BACKOFF: BackoffPolicy = { initialDelayMs: 200 }
const LOAD_PROGRESS_INTERVAL_MS = 5000
const MAX_CHECKPOINT_HISTORY = 100
const MAX_TIMER_MS = 2 ** 31 - 1

/** `reading rules` is the documented name of the bootstrap of broadcast inputs. */
export type JobPhase = 'restoring' | 'reading rules' | 'loading tables' | 'running' | 'stopped'

export interface RunnerSetup extends Omit<CoordinatorSetup, 'checkpointTimeout'> {
  readonly timing: CheckpointTiming
  readonly log: Logger
  /** Aborting it ends the job after a final checkpoint. */
  readonly stop: AbortSignal
}

/**
 * Runs a job to completion: bootstraps the broadcast inputs, loads the tables, schedules checkpoints, and recovers from recoverable
 * errors.
 */
export class JobRunner {
  phase: JobPhase = 'restoring'
  /** Whether the last checkpoint came after the end of the input. */
  hasFinished = false
  /** The newest ones, oldest first. */
  readonly checkpoints: CheckpointSummary[] = []
  recoveries = 0
  private coordinator: Coordinator | undefined
  private consecutiveRecoveries = 0
  /** The consecutive recoveries that no outage caused. */
  private failedRecoveries = 0
  private abandonReason: Error | undefined
  private readonly strictMode = new StrictModeSchedule()

  constructor(private readonly setup: RunnerSetup) {}

  async run(): Promise<void> {
    const { stop, timing } = this.setup
    const notify = (): void => this.coordinator?.statusChanged.notify()
    stop.addEventListener('abort', notify)
    try {
      for (;;) {
        if (this.abandonReason) throw this.abandonReason
        const options = { checkpointTimeout: timing.timeout, strictModeMs: this.strictMode.strictModeMs }
        const coordinator = (this.coordinator = new Coordinator({ ...this.setup, ...options }))
        try {
          return await this.runAttempt(coordinator)
        } catch (error) {
          this.prepareRecovery(error)
        } finally {
          await coordinator.close()
        }
        await sleepWithBackoff(this.consecutiveRecoveries++, RECOVERY_BACKOFF)
      }
    } finally {
      this.phase = 'stopped'
      stop.removeEventListener('abort', notify)
    }
  }

  /** Stops the subtasks where they are, with no last checkpoint. `run` then rejects. */
  abandon(reason: Error): void {
    this.abandonReason = reason
    this.coordinator?.fail(reason)
  }

  get restored(): RestoreProgress {
    return this.coordinator?.restored ?? { groups: 0, bytes: 0 }
  }

  /** Empty while no subtasks are running. */
  async getMetrics(request?: MetricsRequest): Promise<SubtaskMetrics[]> {
    return (await this.coordinator?.metrics(request).catch(() => undefined)) ?? []
  }

  /** Empty while the job restores. */
  async inspect(request: InspectionRequest): Promise<InspectionResult[]> {
    return this.phase === 'restoring' || this.phase === 'stopped' ? [] : this.coordinator!.inspect(request)
  }

  private async runAttempt(coordinator: Coordinator): Promise<void> {
    const { stop, timing, log, layout } = this.setup
    const everySubtask = (predicate: (status: SubtaskStatus) => boolean): boolean =>
      [...coordinator.statuses.values()].filter(predicate).length === listSubtasks(layout).length

    const { checkpointId, isRestored } = await coordinator.open()
    this.strictMode.onAttemptOpened()
    // Fixes where the sources start, such as "latest", before anything is read.
    this.recordCheckpoint(await coordinator.checkpoint())
    log.info(
      { checkpoint: checkpointId, parallelism: layout.parallelism },
      isRestored ? 'Resumed with saved state' : 'Started with empty state',
    )
    this.phase = 'reading rules'
    let pendingTables = layout.isDraining ? [] : layout.executionPlan.tableLoading.tables
    const read = async (sources: ReadMode): Promise<void> => {
      await coordinator.read(sources, pendingTables)
      if (sources !== 'broadcast') this.phase = pendingTables.length > 0 ? 'loading tables' : 'running'
    }
    const logProgress = async (): Promise<void> =>
      logLoadProgress(log, pendingTables, await this.getMetrics({ measuresLag: true }))
    using progressTimer =
      pendingTables.length > 0 ? setInterval(() => void logProgress(), LOAD_PROGRESS_INTERVAL_MS) : undefined
    if (!stop.aborted) await read('broadcast')

    while (!stop.aborted && !everySubtask((status) => status.isFinished)) {
      coordinator.throwIfFailed()
      const dueTime = getNextCheckpointTime([...coordinator.statuses.values()], this.checkpoints.at(-1)!, timing)
      const delayMs = dueTime - performance.now()
      const loadedTable = pendingTables.find((table) => everySubtask((status) => status.loadedTables!.includes(table)))
      if (loadedTable !== undefined) {
        log.info({ table: loadedTable }, `Table '${loadedTable}' is loaded`)
        pendingTables = pendingTables.filter((table) => table !== loadedTable)
        if (pendingTables.length === 0) clearInterval(progressTimer)
        await read(this.phase === 'reading rules' ? 'broadcast' : 'all')
      } else if (this.phase === 'reading rules' && everySubtask((status) => status.isBootstrapped)) {
        await coordinator.drainBroadcastInput()
        await read(layout.isDraining ? 'repartition' : 'all')
      } else if (delayMs <= 0) {
        this.recordCheckpoint(await coordinator.checkpoint())
        this.consecutiveRecoveries = this.failedRecoveries = 0
      } else {
        const timer = setTimeout(coordinator.statusChanged.notify, Math.min(delayMs, MAX_TIMER_MS))
        await coordinator.statusChanged.wait()
        clearTimeout(timer)
      }
    }
    const isAtEnd = everySubtask((status) => status.isFinished)
    if (layout.executionPlan.nodes.some(({ connector }) => connector?.deliversAfterCommit))
      this.recordCheckpoint(await coordinator.checkpoint(false, true))
    this.recordCheckpoint(await coordinator.checkpoint(true))
    this.hasFinished = isAtEnd
  }

  private prepareRecovery(error: unknown): void {
    // After the first checkpoint, `UNREACHABLE` is retried indefinitely. Before it, a wrong address is more likely.
    const isOutage = hasCode(error, 'UNREACHABLE') && this.checkpoints.length > 0 && !this.setup.stop.aborted
    const isRecoverable = hasCode(error, 'STALE_STATE', 'TRANSACTION_ABORTED', 'CHECKPOINT_TIMEOUT')
    const isReplay = this.setup.layout.executionPlan.deadLetterPolicy && this.strictMode.requestReplay(error)
    if (!isOutage && !isReplay && (!isRecoverable || ++this.failedRecoveries > MAX_FAILED_RECOVERIES)) throw error
    this.phase = 'restoring'
    this.recoveries++
    this.setup.log.warn(
      { code: (error as MillraceError).code },
      `Going back to the last checkpoint: ${getErrorMessage(error)}`,
    )
  }

  private recordCheckpoint(checkpoint: CheckpointSummary): void {
    if (this.checkpoints.push(checkpoint) > MAX_CHECKPOINT_HISTORY) this.checkpoints.shift()
  }
}
