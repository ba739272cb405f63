import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { beforeAll, expect, test } from '@jest/globals'
import { run } from 'millrace'
import { getMessages, millrace, createTemporaryDirectory } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()

/** A job that prints the value of `expression`. */
function writeJob(name: string, preamble: string, expression = '1'): string {
  const lines = [
    `import { defineJob } from 'millrace'`,
    `import { iterableSource } from 'millrace/io'`,
    preamble,
    `export default defineJob('j', (env) => env.fromSource('in', iterableSource([${expression}])).print())`,
  ]
  writeFileSync(join(cwd, name), lines.join('\n'))
  return name
}

// The project has a copy of its own, as it has when the command was installed globally.
beforeAll(() => {
  const copy = join(cwd, 'node_modules/millrace')
  mkdirSync(copy, { recursive: true })
  for (const name of ['dist', 'package.json']) cpSync(name, join(copy, name), { recursive: true })
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'))
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ type: 'commonjs', imports: { '#*': './*' } }))
})

test("a job is run by its project's copy of Millrace, so that its errors keep their codes", async () => {
  const preamble = `import { MillraceError } from 'millrace'\nthrow new MillraceError('NOT_FOUND', 'gone')`
  const job = await millrace(['run', join(cwd, writeJob('own-copy.ts', preamble))])
  expect([job.exitCode, getMessages(job)]).toEqual([3, ['millrace: gone [NOT_FOUND]']])
})

test('TypeScript imports JSON, and other modules as it spells them', async () => {
  writeFileSync(join(cwd, 'one.json'), '1')
  writeFileSync(join(cwd, 'two.ts'), 'export enum Two { Value = 2 }')
  const preamble = `import one from './one.json'\nimport { Two } from '#two.js'\nimport { Two as Same } from './two'`
  const job = await millrace(['run', writeJob('imports.ts', preamble, 'one + Two.Value + Same.Value')], { cwd })
  expect(job.stdout).toBe('5\n')
})

test('TypeScript imports by the paths of tsconfig.json, on every thread', async () => {
  mkdirSync(join(cwd, 'aliased/src/limits'), { recursive: true })
  writeFileSync(join(cwd, 'aliased/base.json'), '{ "compilerOptions": { "paths": { "@app/*": ["./src/*"] } } }')
  writeFileSync(join(cwd, 'aliased/tsconfig.json'), '// A comment\n{ "extends": "./base.json", }')
  writeFileSync(join(cwd, 'aliased/src/limits/index.ts'), `export { default as limit } from '@app/limit.json'`)
  writeFileSync(join(cwd, 'aliased/src/limit.json'), '7')
  const name = writeJob('aliased/job.ts', `import { limit } from '@app/limits'`, 'limit')
  const job = await millrace(['run', name, '-p', '2', '--threads', '2'], { cwd })
  expect([job.exitCode, job.stdout]).toEqual([0, '1> 7\n'])
})

test('a job that was compiled to CommonJS runs on every thread, with its params', async () => {
  const source = `
    Object.defineProperty(exports, '__esModule', { value: true })
    const { iterableSource } = require('millrace/io')
    exports.default = require('millrace').defineJob('j', (env) => {
      env.fromSource('in', iterableSource([1, 2])).rebalance().map(() => env.params.url + env.params.path).print()
    })`
  writeFileSync(join(cwd, 'compiled.js'), source)
  const flags = ['-p', '2', '--threads', '2', '--param', 'url=host?a=b', '--param', 'path=&c']
  const job = await millrace(['run', 'compiled.js', ...flags], { cwd })
  expect(job.stdout.trim().split('\n').sort()).toEqual(['1> host?a=b&c', '2> host?a=b&c'])
})

test.each([
  ['entry.ts', `import { kafkaSource } from 'millrace'\nkafkaSource()`, 'are in millrace/kafka'],
  ['alias.ts', `import '@/rules'`, 'matches no file through the paths of tsconfig.json'],
  ['decorated.ts', '@((it: unknown) => it) class A {}', 'has decorators'],
  ['module.js', '', 'Name the file .mjs or .ts'],
  ['job.txt', '', "is not a job's module"],
  ['awaits.mjs', `import { run } from 'millrace'\nawait run(import.meta.url)`, 'move that call out'],
])('the mistake in %s gets its remedy', async (name, preamble, remedy) => {
  const job = await millrace(['run', writeJob(name, preamble)], { cwd })
  expect([job.exitCode, job.stderr]).toEqual([2, expect.stringContaining(remedy)])
})

test("a job's thread does not start the job again", async () => {
  const preamble = `import { isMainThread } from 'node:worker_threads'\nimport { run } from 'millrace'
    if (!isMainThread) await run(import.meta.url)`
  const job = await millrace(['run', writeJob('spawns.mjs', preamble), '-p', '2', '--threads', '2'], { cwd })
  expect([job.exitCode, job.stderr]).toEqual([1, expect.stringContaining('Call run from another module')])
})

test('run refuses what is neither a job nor a path', async () => {
  await expect(run({ name: 'j' } as never)).rejects.toThrow('Expected a job from defineJob, or the path or URL')
})

test('a leading ~ is the home directory, and a misspelt variable is pointed out', async () => {
  const env = { HOME: join(cwd, 'home'), MILLRACE_CHECKPOINT: 'kept', MILLRACE_SERVICE_HOST: '127.0.0.1' }
  const job = await millrace(['run', writeJob('plain.ts', ''), '--checkpoints=~/kept'], { cwd, env })
  expect(readdirSync(join(cwd, 'home/kept'))).toEqual(['j'])
  expect(getMessages(job)).toEqual([expect.stringContaining('MILLRACE_CHECKPOINT is ignored')])
})
