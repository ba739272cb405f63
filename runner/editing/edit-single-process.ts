import { isDeepStrictEqual } from 'node:util'
import { buildGraph } from '../../core/api/job.ts'
import { createExecutionPlan } from '../../runtime/plan/execution-plan.ts'
import { getDefaultCheckpoints } from '../run.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import type { Generation } from '../../runtime/cluster/generations.ts'
import { CheckpointStore } from '../../state/checkpoint-store/checkpoint-store.ts'
import { openCommitted, type CheckpointView } from '../../state/checkpoint-store/committed.ts'
import type { StorageLocation } from '../../state/checkpoint-store/files/location.ts'
import { findLocalOwnerPid, findRunningOwner } from '../../state/checkpoint-store/ownership/liveness.ts'
import { listOwners } from '../../state/checkpoint-store/ownership/owners.ts'
import type { SavedState } from '../../state/snapshot.ts'
import { openToolCommitLog, peekNewJobMarker } from '../commit-logs.ts'
import type { CheckpointEdit, PlanEdit } from './checkpoint-edit.ts'
import { createEditRefusal, STARTED_DURING_EDIT, type EditOutcome, type EditSetup } from './edit-setup.ts'

/** Claims the job as a starting process does, with the edit in place of an upgrade. The claim's checkpoint commits it. */
export async function editSingleProcess<Report>(
  setup: EditSetup,
  generation: Generation,
  plan: PlanEdit<Report>,
): Promise<EditOutcome<Report>> {
  const { jobLocation, generations, context, dryRun } = setup
  const location = generations.getLocation(generation)
  const { newest: owner } = await listOwners(location.storage)
  if (!dryRun) await checkStopped(setup, location)
  const view = await openNewest(setup, location)
  const saved = getEditableState(view)
  const readGroup = view?.readGroup ?? (async () => ({ rows: Buffer.alloc(0), whole: true }))
  const { edit, report } = await plan({ jobLocation, context, saved, readGroup })
  if (dryRun || !edit) return { report }
  if ((await listOwners(location.storage)).newest !== owner) throw createEditRefusal(jobLocation, STARTED_DURING_EDIT)
  // A reconfiguration that has sealed the generation would copy the checkpoint without the edit.
  const current = generation.phase === 'open' ? generation : await generations.setPhase(generation, 'open')
  return { report, checkpointId: await commitEdit(setup, current, view, edit) }
}

async function checkStopped({ jobLocation, force, onProgress }: EditSetup, location: StorageLocation): Promise<void> {
  // A process that a handler blocks shows no other sign of life.
  const pid = force ? undefined : await findLocalOwnerPid(location)
  if (pid !== undefined) {
    const { code, message } = createEditRefusal(jobLocation, `on this machine (pid ${pid})`)
    throw new MillraceError(code, `${message}. If that process no longer runs the job, pass --force`)
  }
  const where = await findRunningOwner({ ...location, commitLog: undefined }, undefined, (timeoutMs) =>
    onProgress(`Checking that the job has stopped, which takes up to ${Math.ceil(timeoutMs / 1000)} s`),
  )
  if (where !== undefined) throw createEditRefusal(jobLocation, where)
}

/** Returns undefined for a job that has never run. */
async function openNewest(setup: EditSetup, location: StorageLocation): Promise<CheckpointView | undefined> {
  const { jobLocation, context, getOptions, onProgress } = setup
  try {
    return await openCommitted(getOptions(location))
  } catch (error) {
    if (!hasCode(error, 'NOT_FOUND') || !jobLocation.job) throw error
  }
  if (
    setup.isDefaultLocation &&
    getDefaultCheckpoints(createExecutionPlan(buildGraph(jobLocation.job)), {}) === 'memory'
  ) {
    throw new MillraceError(
      'INVALID_OPTION',
      `The job '${jobLocation.jobName}' keeps its checkpoints in memory by default, so it would not read this edit. Pass --checkpoints DIRECTORY, here and to run`,
    )
  }
  // A first checkpoint would hide from the job's next start that its real ones are elsewhere.
  if ((await peekNewJobMarker(jobLocation.job, context)) !== undefined) {
    throw new MillraceError(
      'CHECKPOINT_MISSING',
      `The job '${jobLocation.jobName}' has run before, but its checkpoints are not in ${location.location}. Pass the --checkpoints that it ran with`,
    )
  }
  onProgress(`The job has no checkpoint in ${location.location} yet`)
  return undefined
}

/** Until a job has passed a barrier its sources have no position. They are left out, so that they still start as configured. */
function getEditableState(view: CheckpointView | undefined): SavedState {
  if (view?.info.hasState) return view.saved
  return { parallelism: 1, operators: view?.saved.operators.filter(({ keyed }) => keyed) ?? [], parts: [] }
}

async function commitEdit(
  { jobLocation, generations, context, compression }: EditSetup,
  generation: Generation,
  view: CheckpointView | undefined,
  { editSaved = (saved) => saved, groups = new Set(), editGroup }: CheckpointEdit,
): Promise<number> {
  const store = new CheckpointStore({
    ...generations.getLocation(generation),
    jobName: jobLocation.jobName,
    commitLog: undefined,
    openFormerLog: (kind) => openToolCommitLog(kind, jobLocation, context),
    fromSavepoint: undefined,
    startFresh: false,
    // Keeps the checkpoint before the edit, and those that it retains, until the job's next start.
    retained: (view?.info.retained.length ?? 0) + 2,
    compression,
    log: context.log,
    // Marks the commit as final, so that neither the job nor the next edit waits for this process.
    heartbeatIntervalMs: 0,
    checkCurrent: () => generations.checkNewest(generation),
  })
  try {
    const { checkpointId } = await store.claim((saved) => {
      if (!isDeepStrictEqual(saved, view?.info.hasState ? view.saved : undefined))
        throw createEditRefusal(jobLocation, STARTED_DURING_EDIT)
      return { ...editSaved(getEditableState(view)), edit: { groups, editGroup } }
    })
    return checkpointId
  } finally {
    await store.close()
  }
}
