import { existsSync, statSync } from 'node:fs'
import { resolve } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { inspect } from 'node:util'
import { bindParams, type Job } from '../../core/api/job.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { createLoadError } from './load-failure.ts'

export function isJobFile(text: string): boolean {
  return /\.[cm]?[jt]s$/.test(text)
}

export function isJob(value: unknown): value is Job {
  const job = value as Partial<Job> | undefined
  return typeof job?.name === 'string' && typeof job.build === 'function'
}

export function toJobUrl(pathOrUrl: string | URL): string {
  if (typeof pathOrUrl !== 'string' && !(pathOrUrl instanceof URL)) {
    throw new MillraceError(
      'INVALID_OPTION',
      `Expected a job from defineJob, or the path or URL of a job's module, not ${inspect(pathOrUrl, { depth: -1 })}`,
    )
  }
  const text = String(pathOrUrl)
  return text.startsWith('file:') ? text : pathToFileURL(resolve(text)).href
}

/** Imports a job module, TypeScript or JavaScript. The job's `build` function receives `params`. */
export async function loadJob(url: string, params?: object): Promise<Job> {
  const path = fileURLToPath(url)
  checkFile(path)
  const job = await importDefault(url)
  if (isJob(job)) return bindParams(job, params)
  throw new MillraceError('INVALID_JOB', `${path} has no job. It needs: export default defineJob(name, (env) => { … })`)
}

/** Imports a user's module, TypeScript or JavaScript, and returns its default export. */
export async function importDefault(url: string): Promise<unknown> {
  const path = fileURLToPath(url)
  if (/\.m?ts$/.test(path)) {
    const { createTypeScriptHooks } = await import('./typescript-hooks.ts')
    const { trackJobModules } = await import('./module-hooks.ts')
    trackJobModules(url, createTypeScriptHooks())
  }
  const { default: exported } = await importModule(url).catch((cause: unknown) => {
    throw createLoadError(path, cause)
  })
  // A module that was compiled to CommonJS has its default export in `exports.default`.
  return exported?.default ?? exported
}

function checkFile(path: string): void {
  if (!existsSync(path)) throw new MillraceError('NOT_FOUND', `There is no job at ${path}`)
  if (/\.(m?ts|[cm]?js)$/.test(path) && !statSync(path).isDirectory()) return
  throw new MillraceError('INVALID_JOB', `${path} is not a job's module. Name a .ts, .mts, .js, .mjs or .cjs file`)
}

/** Rejects if the module's top-level await can never settle, in which case Node would exit silently. */
function importModule(url: string): Promise<{ default?: { default?: unknown } }> {
  return new Promise((resolveModule, reject) => {
    const rejectUnsettled = (): void =>
      reject(new Error("its top-level await never ends. If it calls run, move that call out of the job's module"))
    process.once('beforeExit', rejectUnsettled)
    void import(url).then(resolveModule, reject).finally(() => process.off('beforeExit', rejectUnsettled))
  })
}
