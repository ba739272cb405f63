import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, expect, test } from '@jest/globals'
import { runCommand } from '../services/command.ts'
import { findProgram } from '../services/install/programs.ts'
import {
  createTopic,
  getKafkaBrokers,
  killJobs,
  produce,
  readCommitted,
  startJob,
  createUniqueName,
  waitFor,
  waitForCommitted,
  type CliProcess,
  RECOVERY_CODES,
} from '../support/index.ts'

const KEY_COUNT = 20
const checkpoints = mkdtempSync(join(tmpdir(), 'millrace-slow-work-'))
afterEach(killJobs)
afterAll(() => rmSync(checkpoints, { recursive: true }))

async function createJob(file: string, env: Record<string, string>, recordCount = 0) {
  const name = createUniqueName('slow-work')
  const output = `${name}-out`
  await Promise.all([createTopic({ name: `${name}-in`, partitions: 4 }), createTopic({ name: output })])
  const records = Array.from({ length: recordCount }, (_, n) => ({
    key: String(n % KEY_COUNT),
    value: JSON.stringify({ key: n % KEY_COUNT, sequence: Math.floor(n / KEY_COUNT) }),
  }))
  if (recordCount > 0) await produce(`${name}-in`, records)
  const start = (flags: object, extraEnv = {}) =>
    startJob(
      `it-tests/runtime/jobs/${file}.ts`,
      { brokers: getKafkaBrokers(), checkpoints, ...flags },
      { env: { JOB: name, ...env, ...extraEnv } },
    )
  return { output, start }
}

async function expectEachOnceInOrder(topic: string, recordCount: number) {
  const results = (await waitForCommitted(topic, recordCount)).map(({ value }) => JSON.parse(value))
  expect(results).toHaveLength(recordCount)
  expect(results.find(({ sequence, index }) => sequence !== index)).toBeUndefined()
}

async function getMetricsUrl(job: CliProcess) {
  return (await waitFor(() => /http:\/\/127\.0\.0\.1:\d+/.exec(job.stderr)))[0]
}

test('under a backlog for a slow handler, health checks succeed and commits continue', async () => {
  const recordCount = 200_000
  const { output, start } = await createJob('slow-work', { WORK: 'handler' }, recordCount)
  const job = start({ parallelism: 2, threads: 2, metrics: '127.0.0.1:0' }, { IS_SLOW: '1' })
  const url = await getMetricsUrl(job)
  let committedCount = 0
  for (let commit = 0; commit < 3; commit++) {
    committedCount = (await waitForCommitted(output, committedCount + 1)).length
    expect((await fetch(`${url}/healthz`)).status).toBe(200)
  }
  expect((await readCommitted(output)).length).toBeLessThan(recordCount)
})

test('calls of 20 s after keyBy delay no commit, and are finished by a cluster of another size', async () => {
  const { output, start } = await createJob('slow-work', { WORK: 'service' }, 10_000)
  const slow = start({ parallelism: 2 }, { IS_SLOW: '1' })
  const committed = await waitForCommitted(output, 1)
  expect(committed.length).toBeLessThanOrEqual(KEY_COUNT)
  await slow.kill()
  start({ parallelism: 3, threads: 1, cluster: true })
  await expectEachOnceInOrder(output, 10_000)
})

test('calls of 1 s after a 70-fold flatMap delay no commit in a cluster, and are finished by one process', async () => {
  const { output, start } = await createJob('slow-work', { WORK: 'fan-out' }, 600)
  const slow = start({ parallelism: 2, threads: 1, cluster: true }, { IS_SLOW: '1' })
  const committed = await waitForCommitted(output, 300)
  expect(committed.length).toBeLessThan(70 * 100)
  expect(await slow.kill('SIGTERM')).toBe(0)
  start({ parallelism: 3 })
  await expectEachOnceInOrder(output, 70 * 600)
})

test.each([
  { EMITTER: 'flatMap', IS_KEYED: '' },
  { EMITTER: 'collect', IS_KEYED: '1' },
])(
  'one input that yields 10 million records stays under 512 MB: %j',
  async (env) => {
    const recordCount = 10_000_000
    const { output, start } = await createJob('fan-out', { ...env, RECORD_COUNT: String(recordCount) })
    // A barrier waits for most of this output, which takes over a minute while other tests share the cores.
    const job = start({ 'checkpoint-timeout': '5m' })
    expect(await job.exited).toBe(0)
    expect(job.stderr).not.toMatch(RECOVERY_CODES)
    expect(Number(job.stdout)).toBeLessThan(512e6)
    // One byte for each committed record.
    const args = [
      '-b',
      getKafkaBrokers(),
      '-C',
      '-t',
      output,
      '-e',
      '-q',
      '-f',
      '.',
      '-X',
      'isolation.level=read_committed',
    ]
    expect((await runCommand(await findProgram('kcat'), args, { timeout: 100_000 })).length).toBe(recordCount)
  },
  420_000,
)
