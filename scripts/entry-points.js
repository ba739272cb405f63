// The package's entry points, as `exports` in package.json names them.
import { readFileSync, writeFileSync } from 'node:fs'
import { basename, posix, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'

/** Returns the `specifier` of each entry point that is a module, and its conditions, such as `types` and `default`. */
export function listEntryPoints() {
  const { exports } = JSON.parse(readFileSync('package.json', 'utf8'))
  return Object.entries(exports).flatMap(([path, entry]) =>
    path === './package.json' ? [] : { ...entry, specifier: posix.join('millrace', path) },
  )
}

/**
 * Writes the target of each `require` condition. Node itself takes `module-sync`. Jest's default mode does not, and
 * cannot evaluate ES modules, so these files have Node load the entry point outside jest's module registry.
 */
export function writeRequireEntries() {
  for (const entry of listEntryPoints()) {
    const lines = [
      "const nodeModule = require('node:vm').runInThisContext('process').getBuiltinModule('node:module')",
      `module.exports = nodeModule.createRequire(__filename)('./${basename(entry.default)}')`,
    ]
    writeFileSync(entry.require, `${lines.join('\n')}\n`)
  }
}

/**
 * Writes the target of each `module` condition, which bundlers take and Node does not. These files load the installed
 * package when the bundle runs, so a bundler leaves Millrace out with no configuration.
 */
export async function writeBundlerEntries() {
  for (const { specifier, module: path, default: target } of listEntryPoints()) {
    const names = Object.keys(await import(pathToFileURL(resolve(target)).href))
    const loaderPath = posix.relative(posix.dirname(path), 'dist/core/util/load-installed.js')
    const lines = [
      `import { loadInstalledModule } from './${loaderPath}'`,
      `export const { ${names.join(', ')} } = loadInstalledModule('${specifier}')`,
    ]
    writeFileSync(path, `${lines.join('\n')}\n`)
  }
}
