import { MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { Generations, isCluster } from '../../runtime/cluster/generations.ts'
import { holdsSavepoint } from '../../state/checkpoint-store/committed.ts'
import { createCheckpointAccess } from '../committed.ts'
import { findJobLocation } from '../job-location.ts'
import { withResources } from '../resources.ts'
import type { EditOptions, EditResult, PlanEdit } from './checkpoint-edit.ts'
import { editCluster } from './edit-cluster.ts'
import { editSingleProcess } from './edit-single-process.ts'

/**
 * Commits the edit that `plan` returns as one checkpoint of a stopped job. Nothing is written before `plan` has
 * resolved. With `mayBeNew`, a job that is named by its file needs no checkpoint yet.
 *
 * State backends are not touched: they are copies of the checkpoint, which the job's next start brings up to date.
 */
export function editJob<Report>(
  options: EditOptions,
  plan: PlanEdit<Report>,
  { mayBeNew = false } = {},
): Promise<EditResult<Report>> {
  return withResources(async (resources) => {
    const { dryRun = false, force = false, checkpointCompression = 'none', onProgress = () => {} } = options
    const compression = checkOneOf(checkpointCompression, ['none', 'zstd'], 'checkpointCompression')
    const jobLocation = await findJobLocation(options, resources, { mayBeNew })
    if (await holdsSavepoint(jobLocation)) {
      throw new MillraceError(
        'INVALID_OPTION',
        `${jobLocation.location} is a savepoint, which is never changed. Start a job from it, stop that job, and edit it`,
      )
    }
    const generations = new Generations(jobLocation)
    const generation = await generations.readNewest()
    const access = createCheckpointAccess(options, jobLocation, resources)
    const isDefaultLocation = options.checkpoints === undefined
    const setup = { ...access, jobLocation, generations, isDefaultLocation, dryRun, force, compression, onProgress }
    const { report, checkpointId } = await (isCluster(generation)
      ? editCluster(setup, generation, plan)
      : editSingleProcess(setup, generation, plan))
    return { job: jobLocation.jobName, dryRun, checkpointId, ...report }
  })
}
