import { Backoff } from '../../core/util/backoff.ts'
import { canResumeIn } from '../../runtime/cluster/reconfiguration.ts'
import { describeDataflow, checkClusterCompatibility } from '../../runtime/cluster/dataflow.ts'
import { isCluster } from '../../runtime/cluster/generations.ts'
import { Member } from '../../runtime/cluster/member.ts'
import type { Assignment, Subscription } from '../../runtime/cluster/rebalance.ts'
import type { StorageDescriptor } from '../../core/spi/storage.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { getSavepointId } from '../../state/checkpoint-store/origin.ts'
import { mayOwnerBeRunning } from '../../state/checkpoint-store/ownership/liveness.ts'
import { isMemoryStorage } from '../../state/storage/memory.ts'
import { checkGenerationCommitLog, resolveClusterProvider } from '../commit-logs.ts'
import type { Execution } from '../monitor/monitored-job.ts'
import type { Resources } from '../resources.ts'
import type { RunPlan } from '../run-options.ts'
import { createCommitLogContext, openGenerations } from '../assemble-runner.ts'
import { openSavepoint } from './reconfiguration.ts'
import { RemoteSubtaskReader } from './remote-subtasks.ts'
import { ThreadWorkerPool } from './worker-pool.ts'

/** Creates one member of a cluster. This thread maintains the group membership, and worker threads run the subtasks. */
export async function prepareMember(plan: RunPlan, resources: Resources): Promise<Execution> {
  const { executionPlan, config, checkpoints, log, stop } = plan
  checkClusterCompatibility(executionPlan)
  const { clusterServices } = await resolveClusterProvider(executionPlan)
  if (isMemoryStorage(checkpoints)) {
    throw new MillraceError(
      'INVALID_OPTION',
      'A cluster cannot keep its checkpoints in memory. Give all members the same --checkpoints: kafka, a volume or a bucket',
    )
  }
  checkDescriptorCloneable(checkpoints)
  const generations = await openGenerations(plan, resources)
  const workerPool = resources.add(new ThreadWorkerPool(plan, generations))
  resources.signal.addEventListener('abort', () => void workerPool.close())
  const savepoint = await openSavepoint(plan, generations, resources)
  const savepointId = savepoint && getSavepointId(savepoint.view.info)
  const dataflow = describeDataflow(executionPlan, config.parallelism)
  const generation = await generations.readNewest()
  checkGenerationCommitLog(generation, executionPlan)
  // A member that cannot run one subtask must not be given those of healthy members.
  const isJoining = isCluster(generation) && canResumeIn(generation, dataflow, savepointId)
  if (isJoining && (await mayOwnerBeRunning(generations.getLocation(generation, 0))))
    await workerPool.validateTask(generation, 0)
  const member = new Member({
    group: await clusterServices.openGroup<Subscription, Assignment>(
      createCommitLogContext(plan, resources),
      config.sessionTimeoutMs,
    ),
    generations,
    workerPool,
    dataflow,
    savepointId,
    storageBackoff: new Backoff({ log, signal: resources.signal }, 'checkpoint storage, to join a rebalance'),
    log,
    stop,
  })
  const remoteSubtasks = new RemoteSubtaskReader(
    plan,
    generations,
    (subtask) => workerPool.runners.has(subtask),
    resources.signal,
  )
  return {
    runners: () => [...workerPool.runners.values()],
    hasAssignment: () => member.hasAssignment,
    run: () => member.run(),
    readRemoteSubtasks: () => remoteSubtasks.read(),
  }
}

/** The error of a failed clone would quote a function's source, which may hold credentials. */
function checkDescriptorCloneable({ options, description }: StorageDescriptor): void {
  try {
    structuredClone(options)
  } catch {
    throw new MillraceError(
      'INVALID_OPTION',
      `The options of the checkpoint storage '${description}' hold a function, which cannot be copied to a cluster's ` +
        "worker threads. Use plain data, or give Kafka's settings to defineJob and pass --checkpoints kafka",
    )
  }
}
