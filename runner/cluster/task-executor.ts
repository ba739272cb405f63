import { sleepWithBackoff, type BackoffPolicy } from '../../core/util/backoff.ts'
import type { JobRunner } from '../../runtime/checkpoint/job-runner.ts'
import type { ClusterGeneration, Generation, Generations } from '../../runtime/cluster/generations.ts'
import type { MemberAction } from '../../runtime/cluster/rebalance.ts'
import { hasCode, getErrorMessage } from '../../core/util/errors.ts'
import type { InspectionRequest, InspectionResult } from '../../runtime/task/inspection.ts'
import type { MetricsRequest, SubtaskMetrics } from '../../runtime/task/protocol.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import type { AssembledRunner } from '../assemble-runner.ts'
import { withResources, type Resources } from '../resources.ts'
import type { RunPlan } from '../run-options.ts'
import type { MemberApi, WorkerApi } from './worker-protocol.ts'
import { withReconfiguration } from './reconfiguration.ts'
import { prepareTask } from './tasks.ts'

const STATUS_INTERVAL_MS = 250
/** Each retry triggers a rebalance of the whole group, so even the first delay is long. */
const OUTAGE_BACKOFF: BackoffPolicy = { initialDelayMs: 1000 }

/** Runs on one worker thread of a member. It executes whole subtasks, and job-wide actions. */
export class TaskExecutor implements WorkerApi {
  private readonly stopControllers = new Map<number, AbortController>()
  private readonly runners = new Map<number, JobRunner>()
  private readonly failedWork = new Set<string>()
  private readonly taskResources = new Set<Resources>()
  private hasRun = false

  constructor(
    private readonly plan: RunPlan,
    private readonly generations: Generations,
    private readonly reportStatus: MemberApi['reportStatus'],
  ) {}

  async runTask(generation: ClusterGeneration, subtask: number): Promise<boolean> {
    const stop = new AbortController()
    this.stopControllers.set(subtask, stop)
    const log = createRelayLogger((level, fields, message) => this.plan.log[level]({ subtask, ...fields }, message))
    const { generations } = this
    const plan = { ...this.plan, log, stop: stop.signal }
    return withResources(async (resources) => {
      this.taskResources.add(resources)
      resources.add({ close: () => this.taskResources.delete(resources) })
      let task: AssembledRunner | undefined
      try {
        task = await prepareTask(plan, { generations, generation, subtask }, resources)
        return await this.runWithStatusReports(subtask, task.runner)
      } catch (error) {
        // A successor trims the repartition topics and deletes files, so a failure may only be a symptom of the
        // takeover.
        const checkSuperseded = async (): Promise<boolean> =>
          (await task?.checkpointStore.isReplaced()) || generations.isSuperseded(generation)
        await this.handleTaskFailure(error, `subtask ${subtask}`, checkSuperseded)
        return false
      }
    })
  }

  async validateTask(generation: ClusterGeneration, subtask: number): Promise<void> {
    const { generations } = this
    const options = { generations, generation, subtask, withTrial: true }
    try {
      await withResources(async (resources) => (await prepareTask(this.plan, options, resources)).validateClaim())
    } catch (error) {
      // A reconfiguration may have deleted the files that were being read.
      if (!(await generations.isSuperseded(generation))) throw error
    }
  }

  stopTask(subtask: number): void {
    this.stopControllers.get(subtask)?.abort()
  }

  abandonTask(subtask: number, reason: Error): void {
    this.runners.get(subtask)?.abandon(reason)
  }

  /** Stops all tasks where they are, as the termination of a worker thread does. */
  abandonAll(reason: Error): void {
    for (const stop of this.stopControllers.values()) stop.abort()
    for (const runner of this.runners.values()) runner.abandon(reason)
    for (const resources of this.taskResources) resources.abort(reason)
  }

  async getMetrics(subtask: number, request?: MetricsRequest): Promise<SubtaskMetrics[]> {
    return (await this.runners.get(subtask)?.getMetrics(request)) ?? []
  }

  async inspect(subtask: number, peek: InspectionRequest): Promise<InspectionResult[]> {
    return (await this.runners.get(subtask)?.inspect(peek)) ?? []
  }

  async perform(task: MemberAction, generation: Generation): Promise<void> {
    const { plan, generations } = this
    try {
      if (task === 'end') await generations.setPhase(generation, 'ended')
      else if (task === 'drain')
        await withReconfiguration(plan, generations, (reconfiguration) =>
          reconfiguration.drain(generation as ClusterGeneration),
        )
      else await withReconfiguration(plan, generations, (reconfiguration) => reconfiguration.toCluster(generation))
    } catch (error) {
      await this.handleTaskFailure(error, 'a reconfiguration', () => generations.isSuperseded(generation))
    }
  }

  private async runWithStatusReports(subtask: number, runner: JobRunner): Promise<boolean> {
    let lastSummary = ''
    const timer = setInterval(() => {
      const { phase, checkpoints, restored, recoveries } = runner
      const summary = [phase, checkpoints.at(-1)?.id, restored.groups].join()
      if (summary !== lastSummary) this.reportStatus(subtask, { phase, checkpoints, restored, recoveries })
      lastSummary = summary
      this.hasRun ||= checkpoints.length > 0
    }, STATUS_INTERVAL_MS)
    this.runners.set(subtask, runner)
    try {
      await runner.run()
      return runner.hasFinished
    } finally {
      clearInterval(timer)
      this.runners.delete(subtask)
    }
  }

  /** Rethrows `error` if it is fatal for the member. Otherwise the next rebalance reassigns the work. */
  private async handleTaskFailure(
    error: unknown,
    work: string,
    checkSuperseded: () => Promise<boolean>,
  ): Promise<void> {
    const { log } = this.plan
    const isSuperseded = await checkSuperseded().catch((failure: unknown) => {
      if (!hasCode(failure, 'UNREACHABLE')) throw failure
    })
    // The member reached checkpoint storage to join, so its address is right.
    const isStorageDown = isSuperseded === undefined
    const isFirstFailure = !this.failedWork.has(work)
    this.failedWork.add(work)
    if (isSuperseded || hasCode(error, 'FENCED')) return log.warn({}, `Another process has taken over ${work}`)
    // Before anything has run, a repeated failure is more likely a wrong address than an outage.
    if (!hasCode(error, 'UNREACHABLE') || !(this.hasRun || isStorageDown || isFirstFailure)) throw error
    log.warn({ code: error.code }, `Could not start ${work}, and will try again: ${getErrorMessage(error)}`)
    await sleepWithBackoff(0, OUTAGE_BACKOFF)
  }
}
