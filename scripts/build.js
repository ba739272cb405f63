// Builds dist/ from scratch, so that the package contains no output of a deleted source file.
import { spawnSync } from 'node:child_process'
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { bundle } from './bundle.js'
import { listEntryPoints, writeBundlerEntries, writeRequireEntries } from './entry-points.js'

const PAGE = 'runner/dashboard/page'

function compile(...args) {
  // The output goes to standard error, since npm pack prints its result on standard output.
  const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', ...args], { stdio: [0, 2, 2] })
  if (status !== 0) process.exit(1)
}

/**
 * Deletes the declarations that no entry point reaches. They are the majority, and each occupies a disk block in every
 * install.
 */
function dropUnusedDeclarations() {
  const toDeclaration = (path) => path.replace(/\.[jt]s$/, '.d.ts')
  const used = new Set(listEntryPoints().map(({ types }) => join(types)))
  for (const file of used) {
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/(?:from |import\()['"](\.[^'"]+)/g)) {
      used.add(toDeclaration(join(dirname(file), path)))
    }
  }
  for (const name of readdirSync('dist', { recursive: true })) {
    if (name.endsWith('.d.ts') && !used.has(join('dist', name))) rmSync(join('dist', name))
  }
}

process.chdir(`${import.meta.dirname}/..`)
rmSync('dist', { recursive: true, force: true })
compile('-p', 'tsconfig.build.json')
dropUnusedDeclarations()
await bundle()
writeRequireEntries()
await writeBundlerEntries()
compile('-p', PAGE, '--noEmit', 'false')
cpSync(PAGE, `dist/${PAGE}`, { recursive: true, filter: (path) => !/\.(ts|json)$/.test(path) })
chmodSync('dist/cli/main.js', 0o755)
