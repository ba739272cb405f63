import { getErrorMessage } from '../../core/util/errors.ts'
import { listGenerationSubtasks, getTaskName, type ClusterGeneration } from '../../runtime/cluster/generations.ts'
import { mergeCheckpoints } from '../../runtime/cluster/subtask-checkpoints.ts'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { importCheckpoint } from '../../state/checkpoint-store/copy.ts'
import { createNonce } from '../../state/checkpoint-store/files/names.ts'
import { mergeRows, withoutTombstones } from '../../state/checkpoint-store/layers/merge.ts'
import { getSubtaskIndex } from '../../state/key-groups.ts'
import { openSubtaskCheckpoints } from '../cluster/committed.ts'
import { countMembers } from '../cluster/count-members.ts'
import { resolveToolClusterProvider } from '../commit-logs.ts'
import { withResources } from '../resources.ts'
import { DEFAULT_SESSION_TIMEOUT_MS } from '../run-options.ts'
import type { CheckpointEdit, PlanEdit } from './checkpoint-edit.ts'
import { createEditRefusal, STARTED_DURING_EDIT, type EditOutcome, type EditSetup } from './edit-setup.ts'

/**
 * Copies the subtasks' checkpoints, edited, to a new directory, and commits them all by one generation record. The
 * generation keeps its id, so the records in its repartition topics stay valid, and none of the job's code has to run.
 */
export async function editCluster<Report>(
  setup: EditSetup,
  generation: ClusterGeneration,
  plan: PlanEdit<Report>,
): Promise<EditOutcome<Report>> {
  const { jobLocation, generations, context, dryRun } = setup
  if (!dryRun) await checkStopped(setup, generation)
  const checkpoints = await openSubtaskCheckpoints(setup, generation)
  const { saved, readGroup } = mergeCheckpoints(checkpoints, generation.dataflow)
  const { edit, report } = await plan({ jobLocation, context, saved, readGroup, cluster: { generation, checkpoints } })
  if (dryRun || !edit) return { report }

  // Checked before sealing so as not to disturb a member that has just started, and again once none can commit.
  await checkUnchanged(setup, generation, checkpoints)
  const sealed = await generations.setPhase(generation, 'sealed')
  await fenceSubtasks(setup, sealed)
  await checkUnchanged(setup, sealed, checkpoints)
  const next = { ...generation, directoryId: createNonce() }
  try {
    for (const [subtask, checkpoint] of checkpoints.entries()) {
      const edited = applyEdit(checkpoint, edit, subtask, generation.dataflow.parallelism)
      await importCheckpoint(edited, generations.getLocation(next, subtask), setup.compression)
    }
  } catch (error) {
    await generations.deleteFiles(next).catch(() => {})
    throw error
  }
  await generations.append(sealed, next)
  await generations
    .deleteFiles(generation)
    .catch((error: unknown) =>
      context.log.warn({ reason: getErrorMessage(error) }, 'Could not delete the checkpoints from before the edit'),
    )
  return { report, checkpointId: Math.max(...checkpoints.map(({ info }) => info.id)) + 1 }
}

async function checkStopped(setup: EditSetup, generation: ClusterGeneration): Promise<void> {
  const { jobLocation, generations, context, onProgress } = setup
  const { clusterServices } = await resolveToolClusterProvider(generation, jobLocation)
  onProgress("Checking that the cluster's members have stopped")
  const memberCount = await countMembers(clusterServices, context, generations, DEFAULT_SESSION_TIMEOUT_MS)
  if (memberCount > 0) throw createEditRefusal(jobLocation, 'as a cluster')
}

async function checkUnchanged(
  setup: EditSetup,
  generation: ClusterGeneration,
  checkpoints: readonly CheckpointView[],
): Promise<void> {
  const reopened = await openSubtaskCheckpoints(setup, generation)
  if (reopened.some(({ info }, subtask) => info.id !== checkpoints[subtask]!.info.id))
    throw createEditRefusal(setup.jobLocation, STARTED_DURING_EDIT)
}

async function fenceSubtasks({ jobLocation, context }: EditSetup, generation: ClusterGeneration): Promise<void> {
  const provider = await resolveToolClusterProvider(generation, jobLocation)
  const fence = (subtask: number): Promise<unknown> =>
    withResources(async (resources) => {
      const unit = getTaskName(generation, subtask)
      return resources.add(await provider.open({ ...context, unit, signal: resources.signal })).recover()
    })
  await Promise.all(listGenerationSubtasks(generation).map(fence))
}

/** Only the edited key groups get a new version, so a state store stays valid for the others. */
function applyEdit(
  checkpoint: CheckpointView,
  { editSaved = (saved) => saved, groups, editGroup }: CheckpointEdit,
  subtask: number,
  parallelism: number,
): CheckpointView {
  const { info, saved, versions } = checkpoint
  const isEdited = (group: number): boolean =>
    groups?.has(group) === true && getSubtaskIndex(group, parallelism) === subtask
  return {
    ...checkpoint,
    saved: editSaved(saved, subtask),
    versions: {
      changedAt: versions.changedAt.map((id, group) => (isEdited(group) ? info.id + 1 : id)),
      changedBy: versions.changedBy,
    },
    async readGroup(group) {
      const content = await checkpoint.readGroup(group)
      if (!isEdited(group)) return content
      return { rows: withoutTombstones(mergeRows([editGroup!(group, content.rows), content.rows])), whole: true }
    },
  }
}
