import { cpSync, existsSync, globSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { beforeAll, expect, test } from '@jest/globals'
import { runCommand } from '../services/command.ts'
import { createTemporaryDirectory } from './test-support/cli.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const SOURCE_DIRECTORIES = ['cli', 'connectors', 'core', 'rules', 'runner', 'runtime', 'state', 'scripts', 'template']
const SOURCE_FILES = ['index.ts', 'spi.ts', 'redis.ts', 'package.json', 'tsconfig.json', 'tsconfig.build.json']
const directory = createTemporaryDirectory()
const userProject = join(directory, 'user')
const runNpm = (cwd: string, ...args: string[]) => runCommand('npm', args, { cwd, timeout: 110_000 })
const install = (cwd: string, ...args: string[]) =>
  runNpm(cwd, 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args)
const runBinary = (cwd: string, name: string, ...args: string[]) =>
  runCommand(join(cwd, 'node_modules/.bin', name), args, { cwd })

// Packing builds, so it is done on a copy: other tests are running the checkout's own build.
beforeAll(async () => {
  const copy = join(directory, 'source')
  for (const name of [...SOURCE_DIRECTORIES, ...SOURCE_FILES]) {
    cpSync(join(ROOT, name), join(copy, name), { recursive: true })
  }
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'))
  const tarball = (await runNpm(copy, 'pack', '--silent')).trim()
  mkdirSync(userProject)
  writeFileSync(join(userProject, 'package.json'), JSON.stringify({ name: 'user', type: 'commonjs' }))
  await install(userProject, join(copy, tarball))
})

test('the tarball runs a TypeScript job on two threads in a CommonJS project, with no build step', async () => {
  cpSync(new URL('jobs/counts.ts', import.meta.url), join(userProject, 'job.ts'))
  const output = await runBinary(userProject, 'millrace', 'run', 'job.ts', '--parallelism', '2', '--threads', '2')
  expect(output.match(/(?<=^[12]> ).*/gm)).toEqual(expect.arrayContaining(['string a 1', 'string 1 2', 'bigint 1 3']))
})

test('a copy of connectors/io that imports only millrace/spi compiles against the tarball, and copies a file', async () => {
  const project = join(userProject, 'external-connector')
  const writeProjectFile = (name: string, content: string) => {
    mkdirSync(dirname(join(project, name)), { recursive: true })
    writeFileSync(join(project, name), content)
  }
  const connectorDirectory = join(ROOT, 'connectors/io')
  for (const name of globSync('**/*.ts', {
    cwd: connectorDirectory,
    exclude: ['**/*.test.ts', '**/test-support/**'],
  })) {
    const path = join(connectorDirectory, name)
    const source = readFileSync(path, 'utf8').replace(/(?<=from ')\.[^']*/g, (specifier) =>
      join(dirname(path), specifier).startsWith(connectorDirectory + sep) ? specifier : 'millrace/spi',
    )
    writeProjectFile(join('connector', name), source)
  }
  const job = `
    import { defineJob, json } from 'millrace'
    import { fileSink, fileSource } from './connector/index.ts'

    export default defineJob('copy', (env) => {
      env
        .fromSource('input', fileSource({ path: 'input.jsonl', format: json() }))
        .sinkTo('output', fileSink({ path: 'output.jsonl', format: json() }))
    })`
  const compilerOptions = {
    module: 'nodenext',
    lib: ['esnext'],
    strict: true,
    useDefineForClassFields: false,
    rewriteRelativeImportExtensions: true,
    outDir: 'build',
  }
  const toLines = (from: number) => Array.from({ length: 5000 }, (_, index) => `{"id":${from + index}}\n`).join('')
  writeProjectFile('job.ts', job)
  writeProjectFile('package.json', JSON.stringify({ type: 'module' }))
  writeProjectFile('tsconfig.json', JSON.stringify({ compilerOptions }))
  expect(await runCommand(join(ROOT, 'node_modules/.bin/tsc'), [], { cwd: project })).toBe('')

  const args = ['run', 'build/job.js', '--checkpoints', 'checkpoints']
  const runJob = () => runCommand(join(userProject, 'node_modules/.bin/millrace'), args, { cwd: project })
  writeProjectFile('input.jsonl', toLines(0))
  await runJob()
  expect(readFileSync(join(project, 'output.jsonl'), 'utf8')).toBe(toLines(0))

  // The second run restores the positions of the source and the sink, and so copies only the appended lines.
  writeProjectFile('input.jsonl', toLines(0) + toLines(5000))
  await runJob()
  expect(readFileSync(join(project, 'output.jsonl'), 'utf8')).toBe(toLines(0) + toLines(5000))
})

test('the base install is under 30 MB', async () => {
  const kibibytes = Number.parseInt(await runCommand('du', ['-sk', 'node_modules'], { cwd: userProject }))
  expect(kibibytes * 1024).toBeLessThan(30e6)
})

test('a global install under a path with spaces packs itself into a project with spaces', async () => {
  const modules = join(directory, 'Program Files & more', 'node_modules')
  cpSync(join(userProject, 'node_modules'), modules, { recursive: true, verbatimSymlinks: true })
  rmSync(join(modules, '.package-lock.json'))
  const project = join(directory, "Someone's Project")
  await runCommand(process.execPath, [join(modules, 'millrace/dist/cli/main.js'), 'init', project], { cwd: directory })
  const { dependencies } = JSON.parse(readFileSync(join(project, 'package.json'), 'utf8'))
  expect(existsSync(join(project, dependencies.millrace.replace('file:', '')))).toBe(true)
})

test('the project that init makes installs, runs, passes its test, and type-checks with the alert job in it', async () => {
  const project = join(directory, 'My Project')
  await runBinary(userProject, 'millrace', 'init', project)
  expect(JSON.parse(readFileSync(join(project, 'package.json'), 'utf8')).dependencies.millrace).toMatch(
    /^file:.*\.tgz$/,
  )
  await expect(runBinary(userProject, 'millrace', 'init', project)).rejects.toThrow('already has')
  await install(project)

  expect(await runNpm(project, 'start', '--silent')).toContain('{"card":"card-1","spent":130,"limit":100}')
  cpSync(join(project, 'job.test.ts'), join(project, 'added.test.ts'))
  expect(await runNpm(project, 'test')).toMatch(/pass 2\b/)

  for (const name of ['alerts.ts', 'kafka.ts'])
    cpSync(join(ROOT, 'examples/water-alerts', name), join(project, 'water', name))
  const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
  const entries = Object.keys(exports).filter((entry) => !entry.endsWith('.json'))
  writeFileSync(join(project, 'entries.ts'), entries.map((entry) => `import 'millrace${entry.slice(1)}'\n`).join(''))
  expect(await runBinary(project, 'tsc', '--skipLibCheck', 'false')).toBe('')
})
