import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import { beforeAll, expect, test } from '@jest/globals'
import { createTemporaryDirectory, millrace } from '../cli/test-support/cli.ts'

// Runs the examples of docs/embedding.md that need another tool, in a project that has Millrace installed.

const cwd = createTemporaryDirectory()
const emptyDirectory = createTemporaryDirectory()
const page = readFileSync('docs/embedding.md', 'utf8')

async function runProgram(command: string[], env: Record<string, string> = {}) {
  const { exitCode, stdout, stderr } = await millrace([], { command, cwd, env })
  expect([exitCode, stderr]).toEqual([0, expect.any(String)])
  return stdout + stderr
}

beforeAll(() => {
  const copy = join(cwd, 'node_modules/millrace')
  mkdirSync(copy, { recursive: true })
  for (const name of ['dist', 'package.json']) cpSync(name, join(copy, name), { recursive: true })
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'))
  symlinkSync(resolve('node_modules/@opentelemetry'), join(cwd, 'node_modules/@opentelemetry'))
  writeFileSync(join(cwd, 'package.json'), '{}')
  for (const [, code, name] of page.matchAll(/^```[jt]s\n(\/\/ ([\w.-]+)\n.*?)^```$/gms))
    writeFileSync(join(cwd, name!), code!)
})

test.concurrent.each([[[]], [['--experimental-vm-modules']]])(
  'jest runs a CommonJS test with the flags %j',
  async (flags) => {
    const command = [process.execPath, ...flags, resolve('node_modules/jest/bin/jest.js'), 'count.test.js']
    expect(await runProgram(command)).toMatch(/Tests: +1 passed, 1 total/)
  },
)

test.concurrent('require and import give the same copy of Millrace', async () => {
  const script = `import('millrace').then(({ MillraceError }) => console.log(MillraceError === require('millrace').MillraceError))`
  expect(await runProgram([process.execPath, '--eval', script], { NO_COLOR: '1' })).toBe('true\n')
})

test.concurrent('a preloaded OpenTelemetry SDK exports the spans of every thread', async () => {
  const command = [
    process.execPath,
    'node_modules/millrace/dist/cli/main.js',
    'run',
    'traced-job.ts',
    '-p',
    '2',
    '--threads',
    '2',
  ]
  const output = await runProgram(command, { NODE_OPTIONS: '--import ./tracing.ts', NO_COLOR: '1' })
  expect(output.match(/subtaskIndex: \d/g)?.sort()).toEqual(['subtaskIndex: 0', 'subtaskIndex: 1'])
})

test.concurrent("a job stays on the calling thread with an SDK that only the program's thread has registered", async () => {
  const main = `
    import './tracing.ts'
    import { run } from 'millrace'
    await run('threaded-job.ts', { parallelism: 2 })`
  writeFileSync(join(cwd, 'traced-main.mjs'), main)
  expect(await runProgram([process.execPath, 'traced-main.mjs'])).toMatch(/OpenTelemetry SDK, so all subtasks run on/)
})

test.concurrent('a CommonJS job has the singleton that a program in its directory has required', async () => {
  const job = `
    const settings = require('./settings.cjs')
    exports.default = require('millrace').defineJob('singleton', (env) => {
      const input = require('millrace/io').iterableSource([1, 2])
      env.fromSource('input', input).rebalance().map(() => 'value ' + settings.value).print()
    })`
  const main = `
    require('./settings.cjs').value = 7
    require('millrace').run('singleton-job.cjs', { parallelism: 2 })`
  writeFileSync(join(cwd, 'settings.cjs'), '')
  writeFileSync(join(cwd, 'singleton-job.cjs'), job)
  writeFileSync(join(cwd, 'singleton-main.cjs'), main)
  expect((await runProgram([process.execPath, 'singleton-main.cjs'])).match(/value \w+/g)).toEqual([
    'value 7',
    'value 7',
  ])
})

test.concurrent.each(['esm', 'cjs'])(
  'a service and its job, bundled by esbuild as %s, run on two threads',
  async (format) => {
    const extension = format === 'esm' ? '.mjs' : '.cjs'
    const main = `
    import { start } from 'millrace'
    start('build/threaded-job${extension}', { parallelism: 2, threads: 2 }).then((handle) => handle.done)`
    writeFileSync(join(cwd, `main-${format}.ts`), main)
    const flags = /^esbuild \S+ (.*)$/m.exec(page)![1]!.replace('esm', format).split(' ')
    const entryPoints = [`main-${format}.ts`, 'threaded-job.ts']
    await runProgram([
      resolve('node_modules/.bin/esbuild'),
      ...entryPoints,
      ...flags,
      `--out-extension:.js=${extension}`,
    ])
    expect(await runProgram([process.execPath, `build/main-${format}${extension}`])).toContain(
      '"address":"192.168.0.1"',
    )
  },
)

async function bundleProgram(outputFile: string, ...flags: string[]) {
  const program = `
    import { defineJob, run } from 'millrace'
    import { iterableSource } from 'millrace/io'
    run(defineJob('bundled', (env) => env.fromSource('input', iterableSource(['bundled record'])).print()))`
  const entryPoint = `${basename(outputFile)}.ts`
  writeFileSync(join(cwd, entryPoint), program)
  const command = [resolve('node_modules/.bin/esbuild'), entryPoint, '--bundle', '--platform=node', ...flags]
  await runProgram([...command, `--outfile=${outputFile}`])
  return millrace([], { command: [process.execPath, outputFile], cwd, env: { NODE_PATH: '' } })
}

test.concurrent('a bundle says so if Millrace is not installed beside it', async () => {
  const { stderr } = await bundleProgram(join(emptyDirectory, 'alone.cjs'))
  expect(stderr).toContain("Cannot find 'millrace' from this bundle")
})

test.concurrent('a module hook that appends a query to URLs is not taken for a bundler', async () => {
  const program = `
    import { registerHooks } from 'node:module'
    registerHooks({
      resolve(specifier, context, nextResolve) {
        const resolved = nextResolve(specifier, context)
        return resolved.url.includes('/millrace/dist/') ? { ...resolved, url: resolved.url + '?namespace=1' } : resolved
      },
    })
    console.log(typeof (await import('millrace')).defineJob)`
  expect(await runProgram([process.execPath, '--input-type=module', '--eval', program])).toContain('function')
})

test.concurrent("a bundle that has Millrace's own code says to mark it as external", async () => {
  const { stderr } = await bundleProgram('build/whole.cjs', '--conditions=custom', '--loader:.node=empty')
  expect(stderr).toContain('Error: Millrace was copied into a bundle')
})
