import { buildGraph } from '../core/api/job.ts'
import { validateClaim } from '../runtime/checkpoint/claim.ts'
import { JobRunner, type RunnerSetup } from '../runtime/checkpoint/job-runner.ts'
import { getMaxPauseMs } from '../runtime/checkpoint/schedule.ts'
import { Generations, getTaskName, type Generation } from '../runtime/cluster/generations.ts'
import type { Task } from '../runtime/cluster/task.ts'
import type { BackendDescriptor } from '../core/spi/backend.ts'
import type { CommitLogContext, CommitLogProvider } from '../core/spi/commit-log.ts'
import { mergeSettings } from '../core/util/settings.ts'
import { Host, type HostSetup } from '../runtime/task/host.ts'
import { startHosts } from './workers/threads.ts'
import { systemClock } from '../runtime/time/clock.ts'
import { CheckpointStore } from '../state/checkpoint-store/checkpoint-store.ts'
import { isMemoryStorage } from '../state/storage/memory.ts'
import { getChildStorage } from '../state/storage/open.ts'
import { openFormerCommitLog } from './commit-logs.ts'
import { openLocation } from './locations.ts'
import type { Resources } from './resources.ts'
import type { RunPlan } from './run-options.ts'
import { createExecutionPlan } from '../runtime/plan/execution-plan.ts'

/** What distinguishes the runners of a job: that of a single process, a cluster task or a reconfiguration. */
export interface RunnerOptions {
  readonly generations: Generations
  /** The generation whose checkpoints the runner claims. */
  readonly generation: Generation
  /** Set for a cluster task, which runs one subtask on this thread and checkpoints independently. */
  readonly task?: { readonly subtask: number; readonly build: () => Task }
  readonly commitLog: CommitLogProvider | undefined
  /** The backend of the trial that precedes a takeover. Undefined skips the trial. */
  readonly trialBackend: BackendDescriptor | undefined
  /** Set to process only the records that are already in flight, and then finish. */
  readonly isDraining?: boolean
  /** Throws if the checkpoints may no longer be claimed. Default: checks that `generation` is the newest. */
  readonly checkCurrent?: () => Promise<void>
  /** Throws if the job is running as a cluster on other checkpoint storage. */
  readonly checkClusterStopped?: () => Promise<void>
  /** Default: `CheckpointStore`. */
  readonly checkpointStoreClass?: typeof CheckpointStore
}

export interface AssembledRunner {
  readonly runner: JobRunner
  readonly checkpointStore: CheckpointStore
  /** Runs the checks that precede a takeover, without claiming the checkpoints. */
  readonly validateClaim: () => Promise<void>
}

/** Opens the commit log and the checkpoint store, adds them to `resources`, and creates a runner that has not started. */
export async function assembleRunner(
  plan: RunPlan,
  options: RunnerOptions,
  resources: Resources,
): Promise<AssembledRunner> {
  const { jobUrl, job, config, fromSavepoint, log, stop } = plan
  const { params, logLevel } = config
  const { generations, generation, task, trialBackend, isDraining } = options
  const executionPlan = task ? createExecutionPlan(buildGraph(job), task.build().planOptions) : plan.executionPlan
  const context = createCommitLogContext(plan, resources, task && getTaskName(generation, task.subtask))
  const commitLog = options.commitLog && {
    kind: options.commitLog.kind,
    log: resources.add(await options.commitLog.open(context)),
  }
  const checkpointStore = new (options.checkpointStoreClass ?? CheckpointStore)({
    ...config,
    ...generations.getLocation(generation, task?.subtask),
    jobName: job.name,
    commitLog,
    openFormerLog: (kind) => openFormerCommitLog(kind, context),
    fromSavepoint:
      fromSavepoint === undefined ? undefined : await openLocation(fromSavepoint, 'fromSavepoint', resources),
    checkCurrent: options.checkCurrent ?? (() => generations.checkNewest(generation)),
    checkClusterStopped: options.checkClusterStopped,
    heartbeatIntervalMs: getMaxPauseMs(config.timing),
    log,
  })
  const hostSetup = createHostSetup(plan)
  const setup: RunnerSetup = {
    layout: {
      ...config,
      executionPlan,
      namespace: job.name,
      clock: systemClock,
      clusterSubtask: task?.subtask,
      isDraining,
    },
    checkpointStore: resources.add(checkpointStore),
    commitLog: commitLog?.log,
    startHosts(coordinator) {
      if (!task) return startHosts({ ...hostSetup, coordinator }, config, { jobUrl, params, logLevel })
      const { planOptions, connect } = task.build()
      return [new Host({ ...hostSetup, coordinator, planOptions, connect, peers: [] })]
    },
    dryRunHost: hostSetup,
    trialBackend,
    drainsAtStop: isMemoryStorage(plan.checkpoints),
    timing: config.timing,
    log,
    stop,
  }
  return { runner: new JobRunner(setup), checkpointStore, validateClaim: () => validateClaim(setup, resources.signal) }
}

export async function openGenerations(plan: RunPlan, resources: Resources): Promise<Generations> {
  const { checkpoints, job } = plan
  const { settings, log } = createCommitLogContext(plan, resources)
  const root = await openLocation(checkpoints, 'checkpoints', resources, { settings, log })
  return new Generations({ storage: getChildStorage(root.storage, job.name), location: root.location })
}

export function createCommitLogContext(
  { job, config, log }: RunPlan,
  { signal }: Resources,
  unit?: string,
): CommitLogContext {
  const { interval, minPause, timeout } = config.timing
  const settings = mergeSettings(job.settings, config.settings)
  return { jobName: job.name, unit, settings, transactionTimeout: Math.max(interval, minPause) + timeout, log, signal }
}

function createHostSetup({ job, log }: RunPlan): Omit<HostSetup, 'peers' | 'coordinator'> {
  const built = { jobName: job.name, jobSettings: job.settings, buildGraph: () => buildGraph(job) }
  return { ...built, clock: systemClock, log }
}
