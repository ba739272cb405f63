import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { createTestDriver } from '../../runtime/test-support/drive.ts'

const execFileAsync = promisify(execFile)

const pages = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...readdirSync('docs').map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith('.md'))
  .map((page) => ({ page, text: readFileSync(page, 'utf8') }))

// Inside the checkout, so that imports resolve as they do for the examples.
mkdirSync('.millrace', { recursive: true })
const scratchDirectory = resolve(mkdtempSync('.millrace/docs-'))

/** A block whose first line is a comment such as `// job.ts` gets that name, so that others on its page can import it. */
const blocks = pages.flatMap(({ page, text }) =>
  [...text.matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code], index) => ({
    title: `${page}, block ${index + 1}`,
    code: code!,
    file: join(scratchDirectory, page, /^\/\/ ([\w.-]+\.ts)\n/.exec(code!)?.[1] ?? `block-${index + 1}.ts`),
  })),
)

// A failure in `node:test` does not reject the import of its file, so these blocks run in a process of their own.
const testBlocks = blocks.filter(({ file }) => file.endsWith('.test.ts'))
const moduleBlocks = blocks.filter((block) => !testBlocks.includes(block))

beforeAll(() => {
  for (const { file, code } of blocks) {
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, code)
  }
  const config = {
    extends: resolve('tsconfig.json'),
    compilerOptions: { noUnusedLocals: false },
    include: ['**/*.ts', resolve('state/**/*.d.ts')],
    exclude: [],
  }
  writeFileSync(join(scratchDirectory, 'tsconfig.json'), JSON.stringify(config))
})
afterAll(() => rmSync(scratchDirectory, { recursive: true }))

test('the code in the docs compiles', async () => {
  const { stdout } = await execFileAsync('npx', ['tsc', '-p', scratchDirectory]).catch((error) => error)
  expect(stdout).toBe('')
})

test.each(moduleBlocks)('$title runs', async ({ file }) => {
  const runBlock = async () => {
    const { default: job } = await import(file)
    if (job?.build) await (await createTestDriver(job)).checkpoint()
  }
  await expect(runBlock()).resolves.toBeUndefined()
})

test.each(testBlocks)('$title passes under node --test', async ({ file }) => {
  const { stdout } = await execFileAsync(process.execPath, ['--test', '--test-reporter=tap', file])
  expect(stdout).toMatch(/^# pass [1-9]/m)
})

/** Returns the anchor that GitHub generates for each heading of the Markdown file at `path`. */
function listAnchors(path: string) {
  const prose = readFileSync(path, 'utf8').replaceAll(/^```.*?^```$/gms, '')
  return [...prose.matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

test.each(pages)('the links in $page refer to existing files and headings', ({ page, text }) => {
  const brokenLinks = [...text.matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)/g)].filter(([, target, anchor]) => {
    const path = target ? join(dirname(page), target) : page
    return !existsSync(path) || (anchor !== undefined && !listAnchors(path).includes(anchor))
  })
  expect(brokenLinks.map(([link]) => link)).toEqual([])
})
