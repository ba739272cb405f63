import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { isJobFile } from '../runner/loading/load-job.ts'
import { PACKAGE_ROOT, type PackageJson } from '../runner/package.ts'

/**
 * Returns the URL of the `millrace` command installed in the job's project (or in the working directory), if that is
 * another installation. A job must be run by the installation that it imports: two installations have distinct classes,
 * and may differ in version.
 */
export function findProjectCommand(args: readonly string[]): string | undefined {
  const require = createRequire(resolve(args.find((arg) => isJobFile(arg) && existsSync(arg)) ?? 'package.json'))
  try {
    const manifest = require.resolve('millrace/package.json')
    const root = dirname(manifest)
    if (root === PACKAGE_ROOT) return undefined
    const { bin } = require(manifest) as Required<PackageJson>
    return pathToFileURL(require.resolve(join(root, bin.millrace!))).href
  } catch {
    return undefined
  }
}
