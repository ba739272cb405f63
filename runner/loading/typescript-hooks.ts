import { readFileSync } from 'node:fs'
import { setSourceMapsSupport, type LoadHookSync, type ResolveHookSync } from 'node:module'
import { fileURLToPath } from 'node:url'
import { transformSync } from 'oxc-transform'
import type { LanguageHooks } from './module-hooks.ts'
import { listAliasTargets } from './path-aliases.ts'

// The hooks that load a job's TypeScript. Node's built-in support rejects enums, parameter properties, path aliases
// and imports with no extension. TypeScript always loads as an ES module, regardless of the
// nearest package.json.

const TYPESCRIPT_URL = /^file:.*\.m?ts$/
const TRANSFORM_OPTIONS = { sourcemap: true, target: `node${process.versions.node}`, decorator: { legacy: true } }

/** TypeScript names `rules.ts` as `./rules.js` or `./rules`, and imports JSON with no attribute. */
const resolve: ResolveHookSync = (specifier, context, nextResolve) => {
  if (!TYPESCRIPT_URL.test(context.parentURL ?? '')) return nextResolve(specifier, context)
  const resolveCandidate = (candidate: string): ReturnType<ResolveHookSync> => {
    const resolved = nextResolve(candidate, context)
    return resolved.format === 'json' ? { ...resolved, importAttributes: { type: 'json' } } : resolved
  }
  try {
    return resolveCandidate(specifier)
  } catch (error) {
    for (const candidate of generateCandidates(specifier, context.parentURL!)) {
      try {
        return resolveCandidate(candidate)
      } catch {
        // Ignored: the original error names the specifier that the user wrote.
      }
    }
    throw error
  }
}

const load: LoadHookSync = (url, context, nextLoad) => {
  if (!TYPESCRIPT_URL.test(url)) return nextLoad(url, context)
  const path = fileURLToPath(url)
  const { code, map, errors, helpersUsed } = transformSync(path, readFileSync(path, 'utf8'), TRANSFORM_OPTIONS)
  if (errors[0]) throw new SyntaxError(errors[0].codeframe ?? errors[0].message)
  if (Object.keys(helpersUsed).length > 0) {
    throw new SyntaxError(
      `${path} has decorators, or syntax that Node ${process.versions.node} lacks. Compile it first, and run the JavaScript`,
    )
  }
  const sourceMap = Buffer.from(JSON.stringify(map)).toString('base64')
  return {
    format: 'module',
    shortCircuit: true,
    source: `${code}\n//# sourceMappingURL=data:application/json;base64,${sourceMap}`,
  }
}

function* generateCandidates(specifier: string, parentUrl: string): Generator<string> {
  if (/^[.#]/.test(specifier)) yield* listCandidateSpecifiers(specifier)
  if (specifier.startsWith('.')) return
  for (const url of listAliasTargets(specifier, parentUrl)) yield* [url, ...listCandidateSpecifiers(url)]
}

function listCandidateSpecifiers(specifier: string): string[] {
  return [specifier.replace(/(?:\.(m?)js)?$/, '.$1ts'), `${specifier}.js`, `${specifier}/index.ts`]
}

export function createTypeScriptHooks(): LanguageHooks {
  setSourceMapsSupport(true)
  return { resolve, load }
}
