// A user's bundler copies this module in place of Millrace, so it imports nothing that the bundler would follow.

/** Loads `specifier`, an entry point of Millrace, from the `node_modules` that the running bundle can reach. */
export function loadInstalledModule(specifier: string): unknown {
  // A CommonJS bundle has no `import.meta`. Some bundlers replace it with the path that the module had at build time.
  const parents = [import.meta.url as string | undefined, typeof __filename === 'string' && __filename, process.argv[1]]
  for (const parent of parents) {
    if (!parent) continue
    const requireFromParent = process.getBuiltinModule('node:module').createRequire(parent)
    if (canResolve(requireFromParent, specifier)) return requireFromParent(specifier)
  }
  throw new Error(
    `Cannot find '${specifier}' from this bundle. Millrace has worker threads and native add-ons, so it is not part of ` +
      'a bundle. Install it in a node_modules directory beside the bundle, or above it',
  )
}

function canResolve(requireFromParent: NodeJS.Require, specifier: string): boolean {
  try {
    return requireFromParent.resolve(specifier) !== ''
  } catch {
    return false
  }
}
