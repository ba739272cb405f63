import { buildGraph } from '../core/api/job.ts'
import { raceWithSignal } from '../core/util/abortable.ts'
import type { Logger } from '../core/spi/logger.ts'
import { createRelayLogger } from '../core/util/relay-logger.ts'
import { checkCodeGeneration } from '../core/util/generate.ts'
import { getMaxPauseMs } from '../runtime/checkpoint/schedule.ts'
import { createExecutionPlan, type ExecutionPlan } from '../runtime/plan/execution-plan.ts'
import { prepareJob, type JobOrUrl, type PreparedJob } from './loading/prepare-job.ts'
import { guardAgainstExit } from './exit-guard.ts'
import { DEFAULT_CHECKPOINTS, resolveStorage } from './locations.ts'
import { Monitor } from './monitor/monitor.ts'
import { getRunners, type Execution, type MonitoredJob } from './monitor/monitored-job.ts'
import { Resources, withResources } from './resources.ts'
import { checkRunOptionNames, resolveRunOptions, type RunConfig, type RunOptions, type RunPlan } from './run-options.ts'
import { stopOnSignals } from './signals.ts'
import { prepareSingleProcess } from './single-process.ts'
import { enforceStopTimeout } from './stopping.ts'

/** The entry point that runs a job. With `run` and `start`, the process belongs to another program. */
export type Caller = 'command line' | 'run' | 'start'

export interface LaunchedJob {
  readonly plan: RunPlan
  readonly monitoredJob: MonitoredJob
}

interface Launch {
  readonly caller: Caller
  readonly stop: AbortSignal
  /** Called once the job is loaded and planned, before it connects to anything. */
  readonly onLaunch?: (job: LaunchedJob) => void
  /** Awaited before the job connects, once its probes are served. It must settle when `stop` aborts. */
  readonly beforeStart?: (plan: RunPlan) => Promise<void>
}

export function run(jobOrUrl: JobOrUrl, options: RunOptions = {}, caller: Caller = 'command line'): Promise<void> {
  return withResources(async (resources) => {
    const stop = options.signal ?? resources.add(stopOnSignals({ ownsProcess: false })).signal
    using _guard = guardAgainstExit(stop, { ownsProcess: false })
    await runJob(jobOrUrl, options, { caller, stop })
  })
}

/** Runs a job until it ends or `launch.stop` aborts. It installs no signal or exit handler. */
export function runJob(jobOrUrl: JobOrUrl, options: RunOptions, launch: Launch): Promise<void> {
  const { caller, stop } = launch
  return withResources(async (resources) => {
    checkCodeGeneration()
    checkRunOptionNames(options, caller === 'start' ? 'start' : 'run')
    const loaded = await raceWithSignal(load(jobOrUrl, options, caller), stop).catch((error: unknown) => {
      if (!stop.aborted) throw error
    })
    if (!loaded) return
    const [{ job, jobUrl, warning }, config, monitor] = loaded
    // A process may start several jobs, whose logs are then interleaved.
    const log = caller === 'start' ? addJobName(monitor.log, job.name) : monitor.log
    if (warning !== undefined) log.warn({}, warning)
    const executionPlan = createExecutionPlan(buildGraph(job))
    const checkpoints = await resolveStorage(
      options.checkpoints ?? getDefaultCheckpoints(executionPlan, options),
      'checkpoints',
    )
    const { fromSavepoint } = options
    const plan = { jobUrl, job, executionPlan, config, checkpoints, fromSavepoint, log, stop }
    await executeJob(plan, monitor, resources, launch)
  })
}

/** The job is loaded first, so that no module that Millrace loads is taken for one of the embedding program's. */
async function load(
  jobOrUrl: JobOrUrl,
  options: RunOptions,
  caller: Caller,
): Promise<[PreparedJob, RunConfig, Monitor]> {
  const prepared = await prepareJob(jobOrUrl, options, caller !== 'command line')
  const [config, monitor] = await Promise.all([
    resolveRunOptions(options, prepared.jobUrl !== undefined),
    Monitor.create(options, { mayShowStatusLine: caller !== 'start' }),
  ])
  return [prepared, config, monitor]
}

function addJobName(log: Logger, job: string): Logger {
  return createRelayLogger((level, fields, message) => log[level]({ job, ...fields }, message))
}

async function executeJob(
  plan: RunPlan,
  monitor: Monitor,
  monitorResources: Resources,
  { onLaunch, beforeStart }: Launch,
): Promise<void> {
  const { job, executionPlan, config, log, stop } = plan
  let execution: Execution | undefined
  const summary = { parallelism: config.parallelism, backend: config.backend.description }
  const checkpoints = plan.checkpoints.description
  const monitoredJob: MonitoredJob = {
    ...summary,
    name: job.name,
    executionPlan,
    checkpoints,
    maxCheckpointPauseMs: getMaxPauseMs(config.timing),
    problems: monitor.problems,
    execution: () => execution,
  }
  onLaunch?.({ plan, monitoredJob })
  await monitor.start(monitoredJob, monitorResources)
  log.info({ job: job.name, ...summary }, `Starting. Checkpoints go to ${checkpoints}`)
  await beforeStart?.(plan).catch((error: unknown) => {
    if (!stop.aborted) throw error
  })
  if (beforeStart && stop.aborted) return

  const resources = new Resources()
  const execute = async (): Promise<void> => {
    await using _resources = resources
    const prepare = config.cluster ? (await import('./cluster/member.ts')).prepareMember : prepareSingleProcess
    execution = await prepare(plan, resources)
    resources.signal.throwIfAborted()
    await execution.run()
  }
  await enforceStopTimeout(execute(), {
    stop,
    timeoutMs: config.stopTimeoutMs,
    runners: () => getRunners(monitoredJob),
    resources,
    log,
  })
}

/** A job whose connectors are all rerunnable defaults to `memory`, so that every run prints its whole output. */
export function getDefaultCheckpoints(
  executionPlan: ExecutionPlan,
  { state = 'heap', fromSavepoint, cluster }: RunOptions,
): string {
  const isRerunnable =
    state === 'heap' &&
    !fromSavepoint &&
    !cluster &&
    executionPlan.nodes.every(({ connector }) => connector?.rerunnable ?? !connector)
  return isRerunnable ? 'memory' : DEFAULT_CHECKPOINTS
}
