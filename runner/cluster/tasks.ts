import { listRepartitionTopics } from '../../runtime/cluster/dataflow.ts'
import type { ClusterGeneration } from '../../runtime/cluster/generations.ts'
import { Task } from '../../runtime/cluster/task.ts'
import { assembleRunner, type AssembledRunner, type RunnerOptions } from '../assemble-runner.ts'
import { resolveClusterProvider } from '../commit-logs.ts'
import type { Resources } from '../resources.ts'
import type { RunPlan } from '../run-options.ts'

export interface TaskOptions extends Pick<RunnerOptions, 'generations' | 'isDraining'> {
  readonly generation: ClusterGeneration
  readonly subtask: number
  /** Set only to validate a member before it joins. A trial at each handover would prolong it. */
  readonly withTrial?: boolean
}

/** Calls `assembleRunner` for one subtask of a cluster. */
export async function prepareTask(plan: RunPlan, options: TaskOptions, resources: Resources): Promise<AssembledRunner> {
  const { generations, generation, subtask, isDraining = false, withTrial } = options
  const { id, dataflow } = generation
  const commitLog = await resolveClusterProvider(plan.executionPlan)
  const build = (): Task =>
    new Task({
      subtask,
      isDraining,
      topics: listRepartitionTopics(dataflow, id),
      openTopics: (context) => commitLog.clusterServices.openRepartitionTopics(context),
    })
  // The reconfiguration that split the state has already applied `startFresh` and `fromSavepoint`.
  const config = { ...plan.config, parallelism: dataflow.parallelism, startFresh: false }
  const trialBackend = withTrial ? config.backend : undefined
  return assembleRunner(
    { ...plan, config, fromSavepoint: undefined },
    { generations, generation, task: { subtask, build }, commitLog, trialBackend, isDraining },
    resources,
  )
}
