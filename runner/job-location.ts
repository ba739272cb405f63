import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { unescape } from 'node:querystring'
import { Generations } from '../runtime/cluster/generations.ts'
import { hasCode, MillraceError } from '../core/util/errors.ts'
import { mergeSettings } from '../core/util/settings.ts'
import type { Job } from '../core/api/job.ts'
import type { StorageDescriptor } from '../core/spi/storage.ts'
import { isJobFile, loadJob, toJobUrl } from './loading/load-job.ts'
import { holdsSavepoint } from '../state/checkpoint-store/committed.ts'
import type { StorageLocation } from '../state/checkpoint-store/files/location.ts'
import { listOwners } from '../state/checkpoint-store/ownership/owners.ts'
import { escapeName, getChildStorage } from '../state/storage/open.ts'
import { DEFAULT_CHECKPOINTS, openLocation } from './locations.ts'
import { warningLogger } from './monitor/text-logger.ts'
import { withResources, type Resources } from './resources.ts'
import { getConnectorSettings, type KafkaOptions } from './settings.ts'

export interface JobReference extends KafkaOptions {
  /** The job's name or file, or the path of a savepoint. Not needed if `checkpoints` is a directory or Kafka, with one job. */
  job?: string
  /** As given to `run`. Default `.millrace/checkpoints`. */
  checkpoints?: string | StorageDescriptor
  /** As given to `run`, if `job` is a file whose `build` function needs them. */
  params?: object
}

/** One job's checkpoints, or a savepoint. */
export interface JobLocation extends StorageLocation {
  readonly jobName: string
  /** Present if the job was named by its file. Supplies the connector settings and the commit log provider. */
  readonly job?: Job
}

/** With `mayBeNew`, a job that is named by its file is found even if it has no checkpoint. */
export async function findJobLocation(
  reference: JobReference,
  resources: Resources,
  { mayBeNew = false } = {},
): Promise<JobLocation> {
  const { job, checkpoints = DEFAULT_CHECKPOINTS, params } = reference
  // Loaded first, since the storage may need the job's connection settings.
  const existingJob = job && isJobFile(job) && existsSync(job) ? await loadJob(toJobUrl(job), params) : undefined
  const settings = mergeSettings(existingJob ? existingJob.settings : {}, getConnectorSettings(reference))
  const root = await openLocation(checkpoints, 'checkpoints', resources, { settings, log: warningLogger })
  if (job === undefined) return (await findOnlyJob(root)) ?? throwNotFound('There are no checkpoints', root)
  const locationByName = getJobLocation(root, job)
  if (!existingJob && (await hasState(locationByName))) return locationByName
  if (isJobFile(job)) {
    const loadedJob = existingJob ?? (await loadJob(toJobUrl(job), params))
    const { name } = loadedJob
    const jobDirectory = { ...getJobLocation(root, name), job: loadedJob }
    return mayBeNew || (await hasState(jobDirectory))
      ? jobDirectory
      : throwNotFound(`The job '${name}' has no checkpoints`, root)
  }
  const atPath = await findOnlyJob(await openLocation(job, 'job', resources))
  return atPath ?? throwNotFound(`'${job}' is not a savepoint, nor a job with checkpoints`, root)
}

/** Whether the argument `job` identifies a job, as opposed to another kind of argument in the same position. */
export async function isJobReference(job: string, reference: JobReference): Promise<boolean> {
  if (isJobFile(job)) return true
  return withResources((resources) => findJobLocation({ ...reference, job }, resources)).then(
    () => true,
    (error: unknown) => !hasCode(error, 'NOT_FOUND'),
  )
}

async function findOnlyJob(storageLocation: StorageLocation): Promise<JobLocation | undefined> {
  if (await hasState(storageLocation))
    return { ...storageLocation, jobName: unescape(basename(storageLocation.location)) }
  const names = await listJobNames(storageLocation)
  if (names.length <= 1) return names.map((name) => getJobLocation(storageLocation, name))[0]
  throw new MillraceError(
    'INVALID_OPTION',
    `${storageLocation.location} holds several jobs. Name one: ${names.join(', ')}`,
  )
}

/** Lists the jobs under `root`. Returns none unless it is a directory, or a storage with `listRootDirectories`. */
async function listJobNames(root: StorageLocation): Promise<string[]> {
  const directories = await (root.storage.listRootDirectories?.() ?? listSubdirectories(root.location))
  const names = directories.map((directory) => unescape(directory))
  const hasStateByIndex = await Promise.all(names.map((name) => hasState(getJobLocation(root, name))))
  return names.filter((_, index) => hasStateByIndex[index])
}

async function listSubdirectories(path: string): Promise<string[]> {
  const entries = await readdir(path, { withFileTypes: true }).catch(() => [])
  return entries.filter((entry) => entry.isDirectory()).map((entry) => entry.name)
}

function getJobLocation(root: StorageLocation, jobName: string): JobLocation {
  const jobDirectory = escapeName(jobName)
  const location = root.location.includes('://')
    ? `${root.location}/${jobDirectory}`
    : join(root.location, jobDirectory)
  return { storage: getChildStorage(root.storage, jobName), location, jobName }
}

async function hasState(storageLocation: StorageLocation): Promise<boolean> {
  if ((await listOwners(storageLocation.storage)).newest > 0 || (await holdsSavepoint(storageLocation))) return true
  return (await new Generations(storageLocation).readNewest()).record > 0
}

async function throwNotFound(problem: string, root: StorageLocation): Promise<never> {
  const names = await listJobNames(root)
  const remedy =
    names.length > 0
      ? `The jobs there are: ${names.join(', ')}`
      : 'Name the job, and pass the --checkpoints that it ran with'
  throw new MillraceError('NOT_FOUND', `${problem} in ${root.location}. ${remedy}`)
}
