import { readdir } from 'node:fs/promises'
import { MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'
import { isJobFile } from '../loading/load-job.ts'
import { holdsSavepoint, type CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { writeSavepoint } from '../../state/checkpoint-store/savepoint.ts'
import { escapeName } from '../../state/storage/open.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'
import { isJobReference } from '../job-location.ts'
import { openLocation, resolveStorage } from '../locations.ts'
import { withResources } from '../resources.ts'

export interface SavepointOptions extends CommittedSource {
  to?: string
  checkpointCompression?: string
}

export type SavepointResult = { job: string; path: string } & Awaited<ReturnType<typeof writeSavepoint>>

/** Copies the job's newest checkpoint. `args` is `[job] [target]`, either of which may be omitted. */
export async function createSavepoint(args: string[], options: SavepointOptions): Promise<SavepointResult> {
  const compression = checkOneOf(options.checkpointCompression ?? 'none', ['none', 'zstd'], 'checkpointCompression')
  const [job = options.job, target = options.to] = (await isOnlyTarget(args, options)) ? [undefined, ...args] : args
  if (target !== undefined) await checkEmpty(target)
  // The location is fixed at the first attempt: a running job may force a retry from a newer checkpoint.
  let location = target
  return withCommitted(
    { ...options, job },
    (view) =>
      withResources(async (resources) => {
        const destination = await openLocation((location ??= getDefaultTarget(view)), 'to', resources)
        return {
          job: view.info.job,
          path: destination.location,
          ...(await writeSavepoint(view, destination.storage, compression)),
        }
      }),
    { requireConsistent: true },
  )
}

/** Rejects a `target` that already contains files. Only a directory can be listed for this check. */
async function checkEmpty(target: string): Promise<void> {
  const { description: path } = await resolveStorage(target, 'to')
  if (path === 'memory') throw new MillraceError('INVALID_OPTION', 'A savepoint in memory would be lost at once')
  if ((await readdir(path).catch(() => [])).length === 0) return
  throw new MillraceError('INVALID_OPTION', `${path} already holds a savepoint or other files. Name a new directory`)
}

/** Whether a single argument is the target. A plain word that names no job is treated as a misspelt job name. */
async function isOnlyTarget(args: string[], options: SavepointOptions): Promise<boolean> {
  if (args.length !== 1 || options.to !== undefined) return false
  const [path] = args as [string]
  if (options.job !== undefined || (await isSavepoint(path))) return true
  return /[\\/]/.test(path) && !(await isJobReference(path, options))
}

/** An existing savepoint counts as the target, so that a repeated command does not copy the old savepoint. */
function isSavepoint(path: string): Promise<boolean> {
  return withResources(
    async (resources) => !isJobFile(path) && holdsSavepoint(await openLocation(path, 'to', resources)),
  )
}

function getDefaultTarget({ info }: CheckpointView): string {
  return `.millrace/savepoints/${escapeName(info.job)}-${info.id}`
}
