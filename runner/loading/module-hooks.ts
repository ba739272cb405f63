import { createRequire, registerHooks, type LoadHookSync, type ResolveHookSync } from 'node:module'
import { fileURLToPath, pathToFileURL } from 'node:url'

// Records which modules each job imports on this thread. The hooks are process-wide, but change the loading of those
// modules only, so that a program that embeds a job keeps its own loader.

export interface LanguageHooks {
  readonly resolve: ResolveHookSync
  readonly load: LoadHookSync
}

/** The resolved imports of each module of a job. */
const importsByUrl = new Map<string, Set<string>>()
const resolvedJobUrls = new Map<string, string | undefined>()
/** The modules that were first loaded for a job, as opposed to those that the program had already loaded. */
const loadedUrls = new Set<string>()
const commonJsCache = createRequire(import.meta.url).cache
let languageHooks: LanguageHooks | undefined
let isRegistered = false

/** Call before importing `jobUrl`. `hooks` then apply to the modules of all jobs. */
export function trackJobModules(jobUrl: string, hooks?: LanguageHooks): void {
  languageHooks ??= hooks
  resolvedJobUrls.getOrInsert(jobUrl, undefined)
  try {
    if (!isRegistered) registerHooks({ resolve, load })
    isRegistered = true
  } catch {
    // Jest refuses hooks. It loads and transforms the job's modules itself.
  }
}

/**
 * Returns the job's module, or the first module that it imports, that the program had loaded before the job. Modules
 * for which `isIgnored` holds are passed over, and so are the imports of installed packages.
 */
export function findSharedModule(jobUrl: string, isIgnored: (url: string) => boolean): string | undefined {
  const urls = new Set([resolvedJobUrls.get(jobUrl) ?? jobUrl])
  for (const url of urls) {
    if (!url.startsWith('file:') || isIgnored(url)) continue
    if (!loadedUrls.has(url)) return url
    if (urls.size > 1 && url.includes('/node_modules/')) continue
    for (const importedUrl of importsByUrl.get(url) ?? []) urls.add(importedUrl)
    // `require` calls no hook for a specifier that a module in the same directory has already required.
    for (const { filename } of commonJsCache[fileURLToPath(url)]?.children ?? []) urls.add(pathToFileURL(filename).href)
  }
  return undefined
}

const resolve: ResolveHookSync = (specifier, context, nextResolve) => {
  const parentImports = importsByUrl.get(context.parentURL ?? '')
  const isJob = resolvedJobUrls.has(specifier)
  if (!parentImports && !isJob) return nextResolve(specifier, context)
  const resolved = languageHooks?.resolve(specifier, context, nextResolve) ?? nextResolve(specifier, context)
  if (isJob) resolvedJobUrls.set(specifier, resolved.url)
  else parentImports!.add(resolved.url)
  importsByUrl.getOrInsertComputed(resolved.url, () => new Set())
  return resolved
}

const load: LoadHookSync = (url, context, nextLoad) => {
  if (!importsByUrl.has(url)) return nextLoad(url, context)
  // The first import of a CommonJS module reaches this hook even if the program has required it before.
  if (url.startsWith('file:') && !commonJsCache[fileURLToPath(url)]?.loaded) loadedUrls.add(url)
  return languageHooks?.load(url, context, nextLoad) ?? nextLoad(url, context)
}
