import type { ClusterGeneration, Generation, Generations } from '../../runtime/cluster/generations.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import { createRunningError } from '../../state/checkpoint-store/ownership/liveness.ts'
import { checkGenerationCommitLog, resolveClusterProvider } from '../commit-logs.ts'
import { withResources } from '../resources.ts'
import type { RunPlan } from '../run-options.ts'
import { createCommitLogContext } from '../assemble-runner.ts'
import { countMembers } from './count-members.ts'
import { withReconfiguration } from './reconfiguration.ts'

/** Merges the state of a stopped cluster into a generation from which a single process can resume. */
export async function leaveCluster(
  plan: RunPlan,
  generations: Generations,
  generation: ClusterGeneration,
): Promise<Generation> {
  checkGenerationCommitLog(generation, plan.executionPlan)
  plan.log.info({}, 'The job last ran as a cluster. Checking that its members have stopped')
  if ((await countJobMembers(plan, generations)) === 0)
    return withReconfiguration(plan, generations, (reconfiguration) => reconfiguration.toSingleProcess(generation))
  throw new MillraceError(
    'CLUSTER_MISMATCH',
    `The job '${plan.job.name}' is running as a cluster. Pass --cluster to join it, or stop its members first`,
  )
}

/** Throws `ALREADY_RUNNING` if the job has members, which then use other checkpoint storage. */
export async function checkClusterStopped(plan: RunPlan, generations: Generations): Promise<void> {
  if (!plan.executionPlan.commitLog?.clusterServices) return
  try {
    if ((await countJobMembers(plan, generations)) === 0) return
  } catch (error) {
    // A single process needs no access to the group, and a job that has none cannot run as a cluster.
    if (hasCode(error, 'ACCESS_DENIED')) return
    if (!hasCode(error, 'CLUSTER_MISMATCH')) throw error
  }
  throw createRunningError(plan.job.name, 'as a cluster')
}

async function countJobMembers(plan: RunPlan, generations: Generations): Promise<number> {
  const { clusterServices } = await resolveClusterProvider(plan.executionPlan)
  return withResources((resources) =>
    countMembers(clusterServices, createCommitLogContext(plan, resources), generations, plan.config.sessionTimeoutMs),
  )
}
