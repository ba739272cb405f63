import { execSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { PACKAGE_ROOT } from '../package.ts'

/**
 * Returns the specifier of a new project's `millrace` dependency. The package is in no registry, so this is the origin
 * of this installation: a checkout, a tarball or a git URL. If that is unknown, the installation is packed into
 * `project`.
 */
export function resolveDependencySource(project: string): string {
  if (existsSync(join(PACKAGE_ROOT, 'index.ts'))) return `file:${PACKAGE_ROOT}`
  const modules = dirname(PACKAGE_ROOT)
  const origin = readRecordedOrigin(modules)
  if (origin && !origin.startsWith('file:')) return origin
  const tarball = origin && resolve(modules, '..', origin.slice('file:'.length))
  if (tarball && existsSync(tarball)) return `file:${tarball}`
  return `file:${packIntoProject(project)}`
}

/** npm records the origin of each package in `node_modules/.package-lock.json`. A global install has no such file. */
function readRecordedOrigin(modules: string): string | undefined {
  const path = join(modules, '.package-lock.json')
  if (!existsSync(path)) return undefined
  const lock = JSON.parse(readFileSync(path, 'utf8')) as { packages: Record<string, { resolved?: string }> }
  return lock.packages['node_modules/millrace']?.resolved
}

function packIntoProject(project: string): string {
  // On Windows npm needs a shell, which would split or expand a path, so the command line holds none.
  const env = { ...process.env, npm_config_pack_destination: project }
  return execSync('npm pack --ignore-scripts --silent', { cwd: PACKAGE_ROOT, env, encoding: 'utf8' }).trim()
}
