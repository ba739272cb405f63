import { createRequire } from 'node:module'
import { getErrorMessage, MillraceError } from './errors.ts'

/**
 * Loads optional peer dependencies on first use, and reports a missing one as `MISSING_DEPENDENCY` with the command that
 * installs it.
 *
 * @example
 * const peers = new PeerDependencyLoader(import.meta.url)
 * peers.assertInstalled('postgresSink()', ['pg'])
 * const { Client } = peers.require<typeof import('pg')>('pg')
 */
export class PeerDependencyLoader {
  private readonly requireFromParent: NodeJS.Require

  /** Packages are resolved from `parentUrl`, the `import.meta.url` of a module of the package that declares them. */
  constructor(parentUrl: string) {
    this.requireFromParent = createRequire(parentUrl)
  }

  /** Throws one error that lists all of `packageNames` that are missing. It loads none, so call it when the job is built. */
  assertInstalled(feature: string, packageNames: readonly string[]): void {
    const missing = packageNames.filter((name) => !this.isInstalled(name))
    if (missing.length > 0) throw createMissingDependencyError(feature, 'packages that are not installed', missing)
  }

  /** Loads a module synchronously, from a package that `assertInstalled` has checked. */
  require<Module>(specifier: string): Module {
    return this.requireFromParent(specifier) as Module
  }

  /** Returns the path of a file of a package that `assertInstalled` has checked. */
  resolve(specifier: string): string {
    return this.requireFromParent.resolve(specifier)
  }

  private isInstalled(packageName: string): boolean {
    try {
      this.resolve(packageName)
      return true
    } catch {
      return false
    }
  }
}

/** The asynchronous form: awaits `loading`, the `import()` of `packageName`, and reports a failure in the same way. */
export async function importPeer<Module>(
  loading: Promise<Module>,
  packageName: string,
  feature: string,
): Promise<Module> {
  try {
    return await loading
  } catch (cause) {
    const requirement = `the package ${packageName}, which did not load (${getErrorMessage(cause).split('\n')[0]})`
    throw createMissingDependencyError(feature, requirement, [packageName], { cause })
  }
}

function createMissingDependencyError(
  feature: string,
  requirement: string,
  packageNames: readonly string[],
  options?: ErrorOptions,
): MillraceError {
  const message = `${feature} needs ${requirement}. Run: npm install ${packageNames.join(' ')}`
  return new MillraceError('MISSING_DEPENDENCY', message, options)
}
