import { cp, readdir, readFile, symlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const JOB = 'it-tests/chaos/job.mjs'
const CLOCK_PRELOAD = 'it-tests/cluster/test-support/clock-step.mjs'

/** A built Millrace, and the job beside it. */
export interface Build {
  command: string[]
  job: string
}

type Patch = [source: string, find: RegExp, replacement: string]

const TRANSACTIONS = 'connectors/kafka/transactions'

/** Defects that the checker must notice. They are only ever put into a copy of `dist`. */
export const DEFECTS = {
  // Output shows at once, whether or not its checkpoint commits.
  transaction: [[`${TRANSACTIONS}/epoch-writer.ts`, /transactionalId: id\.name/g, 'transactionalId: null']],
  // Each process has a transactional id of its own, and overlooks its successors.
  fencing: [
    [`${TRANSACTIONS}/transactional-id.ts`, /this\.name = name/g, 'this.name = name += "#" + process.pid'],
    [`${TRANSACTIONS}/commit-log.ts`, /this\.id\.name/g, 'this.id.name.split("#")[0]'],
    [
      'state/checkpoint-store/ownership/owners.ts',
      /function checkOwner\(.*\{/g,
      '$& return listOwners(directory.storage);',
    ],
  ],
} satisfies Record<string, Patch[]>

export type Defect = keyof typeof DEFECTS

/** Copies the build into `directory`, so that a long run is not disturbed by the next build. */
export async function copyBuild(directory: string, defect?: Defect): Promise<Build> {
  for (const path of ['dist', 'package.json', JOB, CLOCK_PRELOAD])
    await cp(join(ROOT, path), join(directory, path), { recursive: true })
  await symlink(join(ROOT, 'node_modules'), join(directory, 'node_modules'))
  for (const patch of defect ? DEFECTS[defect] : []) await apply(patch, join(directory, 'dist'))
  const preload = `--import=${pathToFileURL(join(directory, CLOCK_PRELOAD)).href}`
  return { command: [process.execPath, preload, join(directory, 'dist/cli/main.js')], job: join(directory, JOB) }
}

/** The bundler puts each source's path in a comment before its code. */
async function apply([source, find, replacement]: Patch, dist: string): Promise<void> {
  const region = new RegExp(`\n// ${source}\n.*?(?=\n// \\S+\\.ts\n|$)`, 's')
  for (const name of await readdir(dist, { recursive: true })) {
    if (!name.endsWith('.js')) continue
    const code = await readFile(join(dist, name), 'utf8')
    const patched = code.replace(region, (own) => own.replace(find, replacement))
    if (patched !== code) return writeFile(join(dist, name), patched)
  }
  throw new Error(`A defect no longer fits ${source}: it has no ${find}`)
}
