import { isCluster, type Generation, type Generations } from '../runtime/cluster/generations.ts'
import type { Execution } from './monitor/monitored-job.ts'
import type { Resources } from './resources.ts'
import type { RunPlan } from './run-options.ts'
import { assembleRunner, openGenerations } from './assemble-runner.ts'

/** Creates the execution of a job whose subtasks all run in this process, and checkpoint together. */
export async function prepareSingleProcess(plan: RunPlan, resources: Resources): Promise<Execution> {
  const generations = await openGenerations(plan, resources)
  const generation = await openSingleProcessGeneration(plan, generations)
  const options = {
    generations,
    generation,
    commitLog: plan.executionPlan.commitLog,
    trialBackend: plan.config.backend,
    checkClusterStopped: async () =>
      (await import('./cluster/leave-cluster.ts')).checkClusterStopped(plan, generations),
  }
  const { runner } = await assembleRunner(plan, options, resources)
  return { runners: () => [runner], run: () => runner.run() }
}

/**
 * Returns an open single-process generation. The newest one may be a cluster's, or sealed by an unfinished
 * reconfiguration.
 */
async function openSingleProcessGeneration(plan: RunPlan, generations: Generations): Promise<Generation> {
  const newest = await generations.readNewest()
  if (isCluster(newest)) return (await import('./cluster/leave-cluster.ts')).leaveCluster(plan, generations, newest)
  return newest.phase === 'open' ? newest : generations.setPhase(newest, 'open')
}
