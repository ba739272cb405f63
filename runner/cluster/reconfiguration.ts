import { Reconfiguration, type ReconfigurationSetup } from '../../runtime/cluster/reconfiguration.ts'
import { describeDataflow } from '../../runtime/cluster/dataflow.ts'
import { isCluster, getTaskName, type Generation, type Generations } from '../../runtime/cluster/generations.ts'
import { KeylessCheckpointStore } from '../../runtime/cluster/keyless-checkpoint-store.ts'
import type { CommitLog } from '../../core/spi/commit-log.ts'
import { hasCode } from '../../core/util/errors.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import { heapBackend } from '../../state/backends/heap.ts'
import { openCommitted } from '../../state/checkpoint-store/committed.ts'
import { openLocation } from '../locations.ts'
import { withResources, type Resources } from '../resources.ts'
import type { RunPlan } from '../run-options.ts'
import { assembleRunner, createCommitLogContext, type RunnerOptions } from '../assemble-runner.ts'
import { getGenerationCommitLogKind, resolveClusterProvider } from '../commit-logs.ts'
import { prepareTask } from './tasks.ts'

/** Calls `use` with a `Reconfiguration` that runs the job's code on this thread. */
export async function withReconfiguration<T>(
  plan: RunPlan,
  generations: Generations,
  use: (reconfiguration: Reconfiguration) => Promise<T>,
): Promise<T> {
  const commitLog = await resolveClusterProvider(plan.executionPlan)
  // The short runs within a reconfiguration must not be logged as starts of the job, and ignore the stop signal.
  const internalPlan = { ...plan, log: demoteInfoLogs(plan), stop: new AbortController().signal }
  const withCommitLog = <Result>(
    generation: Generation,
    subtask: number | undefined,
    action: (log: CommitLog) => Promise<Result>,
  ): Promise<Result> =>
    withResources(async (resources) => {
      const taskName = subtask === undefined ? undefined : getTaskName(generation, subtask)
      return action(resources.add(await commitLog.open(createCommitLogContext(plan, resources, taskName))))
    })
  return withResources(async (resources) => {
    const setup: ReconfigurationSetup = {
      generations,
      dataflow: describeDataflow(plan.executionPlan, plan.config.parallelism),
      savepoint: await openSavepoint(plan, generations, resources),
      commitLogKind: getGenerationCommitLogKind(plan.executionPlan),
      compression: plan.config.compression,
      log: plan.log,
      openTopics: () => commitLog.clusterServices.openRepartitionTopics(createCommitLogContext(plan, resources)),
      fence: (generation, subtask) => withCommitLog(generation, subtask, (log) => log.recover()),
      drain: (generation, subtask) =>
        withResources(async (taskResources) =>
          (
            await prepareTask(internalPlan, { generations, generation, subtask, isDraining: true }, taskResources)
          ).runner.run(),
        ),
      upgradeCheckpoint: (generation, checkCurrent) =>
        upgradeCheckpoint(internalPlan, { generations, generation, commitLog, checkCurrent }),
      drainSingleProcess: (generation, checkCurrent) =>
        drainSingleProcess(internalPlan, { generations, generation, commitLog, checkCurrent }),
      openCommitted: (generation, subtask) =>
        openCommitted({
          ...generations.getLocation(generation, subtask),
          peek: () => withCommitLog(generation, subtask, (log) => log.peek()),
        }),
    }
    return use(new Reconfiguration(setup))
  })
}

/** Returns undefined if `fromSavepoint` is unset, or if the savepoint may have been restored and then deleted. */
export async function openSavepoint(
  { fromSavepoint }: RunPlan,
  generations: Generations,
  resources: Resources,
): Promise<ReconfigurationSetup['savepoint']> {
  if (fromSavepoint === undefined) return undefined
  const savepoint = await openLocation(fromSavepoint, 'fromSavepoint', resources)
  try {
    return { view: await openCommitted(savepoint), location: savepoint.location }
  } catch (error) {
    const newest = await generations.readNewest()
    // A single process's checkpoint store makes the same check itself.
    const mayBeRestored = !isCluster(newest) || newest.lineage.savepoint?.location === savepoint.location
    if (hasCode(error, 'NOT_FOUND') && mayBeRestored) return undefined
    throw error
  }
}

type SingleProcessOptions = Pick<RunnerOptions, 'generations' | 'generation' | 'commitLog' | 'checkCurrent'>

/** Always commits through the commit log, whose marker shows that the job has run even if its storage is lost. */
function upgradeCheckpoint(plan: RunPlan, options: SingleProcessOptions): Promise<void> {
  const config = { ...plan.config, threads: 1, backend: heapBackend() }
  return runToCompletion(
    { ...plan, config, stop: AbortSignal.abort() },
    { ...options, trialBackend: plan.config.backend, checkpointStoreClass: KeylessCheckpointStore },
  )
}

/** Runs after `upgradeCheckpoint`, which has already applied `fromSavepoint` and `startFresh`. */
function drainSingleProcess(plan: RunPlan, options: SingleProcessOptions): Promise<void> {
  const config = { ...plan.config, threads: 1, startFresh: false }
  return runToCompletion(
    { ...plan, config, fromSavepoint: undefined },
    { ...options, trialBackend: undefined, isDraining: true },
  )
}

function runToCompletion(plan: RunPlan, options: RunnerOptions): Promise<void> {
  return withResources(async (resources) => (await assembleRunner(plan, options, resources)).runner.run())
}

function demoteInfoLogs({ log }: RunPlan): RunPlan['log'] {
  return createRelayLogger((level, fields, message) => log[level === 'info' ? 'debug' : level](fields, message))
}
