import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer, type AddressInfo } from 'node:net'
import { join } from 'node:path'
import { expect, test } from '@jest/globals'
import { startJob, waitFor } from '../support/index.ts'
import { MILLRACE } from '../support/job-process.ts'
import {
  jobFile,
  waitForLog,
  getMessages,
  millrace,
  millraceJson,
  createTemporaryDirectory,
} from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
const counts = jobFile('counts')

test('data goes to standard output, and JSON logs that say where checkpoints go to standard error', async () => {
  const env = { MILLRACE_CHECKPOINTS: 'kept', MILLRACE_PARALLELISM: '', MILLRACE_START_FRESH: 'false' }
  const job = await millrace(['run', counts], { cwd, env })
  expect(job.exitCode).toBe(0)
  expect(job.stdout.trim().split('\n').at(-1)).toBe('bigint 1 3')
  const logs = job.stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  expect(logs[0]).toMatchObject({ level: 'info', job: 'counts', msg: expect.stringContaining(join(cwd, 'kept')) })
})

test.each([
  [['-p', 'two'], {}, "--parallelism must be a whole number from 1 to 128, not 'two'"],
  [[], { MILLRACE_CHECKPOINT_INTERVAL: '5x' }, 'MILLRACE_CHECKPOINT_INTERVAL (--checkpoint-interval) must be'],
  [[], { MILLRACE_START_FRESH: 'maybe' }, 'MILLRACE_START_FRESH must be one of'],
  [['--ui', '70000'], {}, '--ui must be a port, or HOST:PORT'],
  [['--tls-ca', 'absent.pem'], {}, '--tls-ca must be a file that can be read'],
  [['--checkpoints', '--cluster'], {}, "option '--checkpoints <path>' argument missing"],
  [['--sasl-pasword=hunter2'], {}, "unknown option '--sasl-pasword'"],
])('the flags %j and variables %j are refused by name', async (flags, env, message) => {
  const job = await millrace(['run', counts, ...flags], { cwd, env })
  expect(job.exitCode).toBe(2)
  expect(getMessages(job)[0]).toContain(message)
  expect(job.stderr).not.toMatch(/hunter2|^\s+at /m)
})

test.each([
  ['build', 2, "Job 'counts' could not be built: no dataflow [INVALID_JOB]"],
  ['handler', 1, 'no counting [HANDLER_FAILED]'],
  ['exit', 1, 'process.exit(0) was called while the job was running'],
  ['rejection', 1, 'left unhandled [HANDLER_FAILED]'],
])("an error in the job's %s gives one message and only the user's frames", async (FAILURE_MODE, exitCode, message) => {
  const job = await millrace(['run', counts], { cwd, env: { FAILURE_MODE } })
  const [first, ...frames] = getMessages(job)
  expect(job.exitCode).toBe(exitCode)
  expect(first).toContain(message)
  expect(frames).toEqual([expect.stringContaining('counts.ts:')])
})

test('a signal ends the job after a last checkpoint that holds all it printed', async () => {
  const job = startJob(
    counts,
    { checkpoints: 'signal', 'checkpoint-interval': '1h' },
    { cwd, env: { FAILURE_MODE: 'endless' } },
  )
  await waitFor(() => job.stdout.includes('more 3'))
  expect(await job.kill('SIGTERM')).toBe(0)
  const [{ state }] = await millraceJson(['state', 'get', 'more', '--checkpoints', 'signal'], { cwd })
  expect(job.stdout.trim().split('\n').at(-1)).toBe(`string more ${state.count}`)
})

test('process.exit(0) is a failure from a handler of an embedded job, and not from the program around it', async () => {
  const script = `const { run } = await import(${JSON.stringify(new URL('../../dist/index.js', import.meta.url))})
    void run(${JSON.stringify(counts)}, { logger: { debug() {}, warn() {}, error() {}, info(_, message) {
      if (process.env.FAILURE_MODE === 'endless' && message.startsWith('Started')) setTimeout(() => process.exit(0))
    } } })`
  const command = [process.execPath, '--input-type=module', '--eval', script]
  expect((await millrace([], { cwd, command, env: { FAILURE_MODE: 'exit' } })).exitCode).toBe(1)
  expect((await millrace([], { cwd, command, env: { FAILURE_MODE: 'endless' } })).exitCode).toBe(0)
})

test('a second signal ends a job that is process 1, as in a container', async () => {
  // The new PID namespace needs no privileges inside a user namespace.
  const command = ['unshare', '--map-root-user', '--pid', '--kill-child', ...MILLRACE]
  const job = startJob(counts, { 'stop-timeout': '10m' }, { cwd, command, env: { FAILURE_MODE: 'endless-close' } })
  await waitFor(() => job.stdout.includes('more 1'))
  const pid = Number(readFileSync(`/proc/${job.pid}/task/${job.pid}/children`, 'utf8'))
  process.kill(pid, 'SIGTERM')
  await waitForLog(job, /Stopping/)
  process.kill(pid, 'SIGTERM')
  expect(await job.exited).toBe(143)
})

test.each([
  [[], {}, 'tuned'],
  [['--disable-gc-tuning'], {}, 'default'],
  [[], { MILLRACE_DISABLE_GC_TUNING: 'true' }, 'default'],
  [[], { MILLRACE_DISABLE_GC_TUNING: 'false' }, 'tuned'],
])('with the flags %j and variables %j, the V8 flags are %s', async (flags, env, expected) => {
  const preload = `import v8 from 'node:v8'
    import { syncBuiltinESMExports } from 'node:module'
    v8.setFlagsFromString = (flag) => console.error('V8 flag', flag)
    syncBuiltinESMExports()`
  const command = [MILLRACE[0]!, `--import=data:text/javascript,${encodeURIComponent(preload)}`, MILLRACE[1]!]
  const job = await millrace(['run', counts, ...flags], { cwd, env, command })
  expect([job.exitCode, job.stderr.includes('V8 flag') ? 'tuned' : 'default']).toEqual([0, expected])
})

test('a Node that may not generate code is refused with one message', async () => {
  const job = await millrace(['run', counts], { cwd, env: { NODE_OPTIONS: '--disallow-code-generation-from-strings' } })
  expect(job.exitCode).toBe(2)
  expect(getMessages(job)).toEqual([expect.stringMatching(/--disallow-code-generation-from-strings.*Remove that flag/)])
})

test('a signal ends a job that is still waiting for Kafka, which is alive but not ready until then', async () => {
  const silent = createServer((socket) => socket.resume().on('error', () => {})).unref()
  await once(silent.listen(0, '127.0.0.1'), 'listening')
  const brokers = `127.0.0.1:${(silent.address() as AddressInfo).port}`
  const job = startJob(jobFile('alerts'), { brokers, metrics: 0 }, { cwd, env: { JOB_NAME: 'waiting' } })
  const url = await waitForLog(job, /Metrics are at (\S+)\/metrics/)
  const statuses = await Promise.all(['healthz', 'readyz'].map(async (path) => (await fetch(`${url}/${path}`)).status))
  expect(statuses).toEqual([200, 503])
  expect(await job.kill('SIGINT')).toBe(0)
  expect(getMessages(job)).toEqual([])
  silent.close()
})

test('the job ends quietly when the reader of its output has gone', async () => {
  const [node, main] = MILLRACE
  const job = spawn(node!, [main!, 'run', counts, '--log-level', 'warn'], {
    cwd,
    env: { FAILURE_MODE: 'endless' },
  })
  job.stdout.once('data', () => job.stdout.destroy())
  const [stderr, [exitCode]] = await Promise.all([job.stderr.toArray(), once(job, 'close')])
  expect([exitCode, stderr]).toEqual([0, []])
})
