import { createRequire } from 'node:module'
import { dirname } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

const tsconfigCache = new Map<string, string>()

/** Returns the URLs that the `paths` and `baseUrl` of the nearest tsconfig.json map `specifier` to. */
export function listAliasTargets(specifier: string, parentUrl: string): string[] {
  // Required on first use, since resolution is synchronous and most jobs have no alias.
  const { createPathsMatcher, getTsconfig } = createRequire(import.meta.url)(
    'get-tsconfig',
  ) as typeof import('get-tsconfig')
  const tsconfig = getTsconfig(dirname(fileURLToPath(parentUrl)), undefined, tsconfigCache)
  const paths = (tsconfig && createPathsMatcher(tsconfig)?.(specifier)) ?? []
  return paths.map((path) => pathToFileURL(path).href)
}
