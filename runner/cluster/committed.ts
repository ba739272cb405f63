import { GroupMembership } from '../../runtime/cluster/group-membership.ts'
import { findOperatorWithBacklog } from '../../runtime/cluster/backlog.ts'
import {
  isCluster,
  listGenerationSubtasks,
  getTaskName,
  type ClusterGeneration,
  type Generations,
} from '../../runtime/cluster/generations.ts'
import type { Assignment, Subscription } from '../../runtime/cluster/rebalance.ts'
import { mergeCheckpoints } from '../../runtime/cluster/subtask-checkpoints.ts'
import type { ClusterServices, ClusterServicesContext } from '../../core/spi/cluster.ts'
import { checkNoMissedSweeps } from '../../state/sweeps/missed-sweeps.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { CheckpointStorage } from '../../core/spi/storage.ts'
import {
  openCommitted,
  readCommitted,
  type CheckpointView,
  type CommittedOptions,
} from '../../state/checkpoint-store/committed.ts'
import type { StorageLocation } from '../../state/checkpoint-store/files/location.ts'
import { retryWithReadLease } from '../../state/checkpoint-store/ownership/lease.ts'
import { DEFAULT_SESSION_TIMEOUT_MS } from '../run-options.ts'

export interface ClusterSource {
  readonly generations: Generations
  readonly context: ClusterServicesContext
  readonly getOptions: (location: StorageLocation, unit?: string) => CommittedOptions
}

interface PausableClusterSource extends ClusterSource {
  readonly clusterServices: ClusterServices
}

type ViewCallback<T> = (view: CheckpointView) => Promise<T>

/** Merges the newest checkpoint of each subtask into one view, without pausing the cluster. */
export function readCluster<T>(source: ClusterSource, use: ViewCallback<T>): Promise<T> {
  return readSubtaskCheckpoints(source, use, async () => {})
}

/** Makes the members drain the job and stay paused while `use` runs. If this process dies, they resume. */
export async function readPausedCluster<T>(source: PausableClusterSource, use: ViewCallback<T>): Promise<T> {
  const group = await source.clusterServices.openGroup<Subscription, Assignment>(
    source.context,
    DEFAULT_SESSION_TIMEOUT_MS,
  )
  const membership = new GroupMembership(group, source.generations, () => ({ wantsPause: true }))
  try {
    await new Promise<void>((resolve, reject) => {
      membership
        .run(({ members, generation }) => (members === 0 || generation.phase === 'drained') && resolve())
        .catch(reject)
    })
    return await readSubtaskCheckpoints(source, use, (generation, checkpoints) =>
      checkConsistent(source, generation, checkpoints),
    )
  } finally {
    await membership.leave()
  }
}

async function readSubtaskCheckpoints<T>(
  source: ClusterSource,
  use: ViewCallback<T>,
  check: (generation: ClusterGeneration, checkpoints: CheckpointView[]) => Promise<void>,
): Promise<T> {
  const { generations, getOptions } = source
  const generation = await generations.readNewest()
  if (!isCluster(generation)) return readCommitted(getOptions(generations.getLocation(generation)), use)
  const storages = listGenerationSubtasks(generation).map(
    (subtask) => generations.getLocation(generation, subtask).storage,
  )
  return retryWithReadLease(createFanOutStorage(storages), async () => {
    const checkpoints = await openSubtaskCheckpoints(source, generation)
    await check(generation, checkpoints)
    return use(mergeCheckpoints(checkpoints, generation.dataflow))
  })
}

export function openSubtaskCheckpoints(
  { generations, getOptions }: ClusterSource,
  generation: ClusterGeneration,
): Promise<CheckpointView[]> {
  return Promise.all(
    listGenerationSubtasks(generation).map((subtask) =>
      openCommitted(getOptions(generations.getLocation(generation, subtask), getTaskName(generation, subtask))),
    ),
  )
}

/** Throws unless the subtasks' checkpoints together are a checkpoint of the whole job. */
async function checkConsistent(
  source: PausableClusterSource,
  generation: ClusterGeneration,
  checkpoints: CheckpointView[],
): Promise<void> {
  const operatorId = await findOperatorWithBacklog(generation, checkpoints, () =>
    source.clusterServices.openRepartitionTopics(source.context),
  )
  if (operatorId !== undefined) {
    throw new MillraceError(
      'INCOMPATIBLE_STATE',
      `The cluster stopped with in-flight records for '${operatorId}', which a savepoint would lose. Start the job, ` +
        'and take the savepoint while it runs',
    )
  }
  if (generation.phase !== 'drained')
    checkNoMissedSweeps(checkpoints, 'Start the job, and take the savepoint while it runs')
  const reopened = await openSubtaskCheckpoints(source, generation)
  if (reopened.every(({ info }, subtask) => info.id === checkpoints[subtask]!.info.id)) return
  throw new MillraceError('FENCED', 'A member of the cluster took a checkpoint while the cluster was paused. Try again')
}

/** Returns a storage that writes to all of `storages`, so that one lease defers the deletions of every subtask. */
function createFanOutStorage(storages: readonly CheckpointStorage[]): CheckpointStorage {
  return {
    ...storages[0]!,
    create: async (name, bytes) =>
      (await Promise.all(storages.map((storage) => storage.create(name, bytes)))).every(Boolean),
    async delete(name) {
      await Promise.all(storages.map((storage) => storage.delete(name)))
    },
  }
}
