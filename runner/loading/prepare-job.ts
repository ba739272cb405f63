import { availableParallelism } from 'node:os'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { workerData } from 'node:worker_threads'
import { bindParams, type Job } from '../../core/api/job.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { RunOptions } from '../run-options.ts'
import { isJob, loadJob, toJobUrl } from './load-job.ts'

/** A job, or the path or URL of the module that exports it by default. */
export type JobOrUrl = Job | string | URL

export interface PreparedJob {
  readonly job: Job
  /** What worker threads load. Undefined if the job must run on the calling thread alone. */
  readonly jobUrl: string | undefined
  /** To be logged, if worker threads would lack something that the program has set up. */
  readonly warning?: string
}

/** Packages that hold nothing that a program configures, so that a worker thread's own copy is equivalent. */
const STATELESS_PACKAGES = /\/node_modules\/(millrace|zod|valibot|arktype)\//

/**
 * Loads the job, and decides whether it may run on worker threads. Each of those loads its own copy of every module, in
 * which a singleton that an embedding program has set up would be missing.
 */
export async function prepareJob(jobOrUrl: JobOrUrl, options: RunOptions, isEmbedded: boolean): Promise<PreparedJob> {
  const { params, threads, parallelism = 1, cluster } = options
  if (isJob(jobOrUrl)) {
    checkSingleThread(threads)
    return { job: bindParams(jobOrUrl, params), jobUrl: undefined }
  }
  const jobUrl = toJobUrl(jobOrUrl)
  checkNotRecursive(jobUrl)
  if (!isEmbedded) return { job: await loadJob(jobUrl, params), jobUrl }

  const { findSharedModule, trackJobModules } = await import('./module-hooks.ts')
  // Checked first, since an SDK that the job's own module registers is on every thread.
  const hasLocalSdk = hasThreadLocalOpenTelemetry()
  trackJobModules(jobUrl)
  const job = await loadJob(jobUrl, params)
  const usesWorkers = cluster || Math.min(parallelism, threads ?? availableParallelism()) > 1
  if (!usesWorkers) return { job, jobUrl }
  const sharedUrl = findSharedModule(jobUrl, await createStatelessTest())
  if (sharedUrl === undefined && !hasLocalSdk) return { job, jobUrl }
  const [cause, effect] =
    sharedUrl === undefined
      ? ['The program has registered an OpenTelemetry SDK', 'A worker thread has none unless --import preloads it']
      : [
          `The program has loaded ${fileURLToPath(sharedUrl)}, which the job uses too`,
          'Each worker thread loads its own copy, without what the program set in it',
        ]
  if (threads !== undefined && threads > 1) return { job, jobUrl, warning: `${cause}. ${effect}` }
  const warning = `${cause}, so all subtasks run on the calling thread. To use more cores, set the option threads. ${effect}`
  return { job, jobUrl: undefined, warning: threads === 1 ? undefined : warning }
}

/** An SDK instruments a job that does not import it, through `fetch` or a client library. A preloaded one is on every thread. */
function hasThreadLocalOpenTelemetry(): boolean {
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ')
  return Symbol.for('opentelemetry.js.api.1') in globalThis && !/(^|\s)(--import|--require|-r)\b/.test(flags)
}

async function createStatelessTest(): Promise<(url: string) => boolean> {
  const { PACKAGE_ROOT } = await import('../package.ts')
  const libraryUrl = `${pathToFileURL(PACKAGE_ROOT).href}/dist/`
  return (url) => url.startsWith(libraryUrl) || url.endsWith('.json') || STATELESS_PACKAGES.test(url)
}

function checkSingleThread(threads: number | undefined): void {
  if (threads === undefined || threads <= 1) return
  throw new MillraceError(
    'INVALID_OPTION',
    `threads must be 1 for a job object, not ${threads}, since an object cannot be sent to a worker thread. Pass the ` +
      "path or URL of the job's module, which each thread then loads",
  )
}

/** Rejects a call of `run` from the job's own module on a worker thread, which would start threads recursively. */
function checkNotRecursive(jobUrl: string): void {
  if ((workerData as { jobUrl?: string } | null)?.jobUrl !== jobUrl) return
  throw new MillraceError('INVALID_JOB', "A job's module is loaded by each thread. Call run from another module")
}
