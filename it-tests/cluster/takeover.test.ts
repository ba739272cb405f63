import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { describe, expect, test } from '@jest/globals'
import pLimit from 'p-limit'
import { findFreePort } from '../services/ports.ts'
import {
  createTopic,
  getKafkaBrokers,
  produce,
  readCommitted,
  getRedisUrl,
  startJob,
  waitFor,
  type CliProcess,
} from '../support/index.ts'
import { expectExit, SENSORS, ClusterFixture, listStartedSubtasks, stopAll } from './test-support/fixture.ts'

type Mode = 'single' | 'member'
const MODES: Mode[] = ['single', 'member']

function start(fixture: ClusterFixture, mode: Mode, flags = {}, env = {}) {
  return fixture[mode]({ parallelism: 2, ...flags }, { DIRECTORY: fixture.path('files'), ...env })
}

async function expectProgress(fixture: ClusterFixture) {
  await fixture.send(1)
  return fixture.expectEachOnce()
}

function countFileLines(fixture: ClusterFixture) {
  const names = readdirSync(fixture.path('files')).filter((name) => !name.startsWith('.'))
  return names.flatMap((name) =>
    readFileSync(join(fixture.path('files'), name), 'utf8')
      .trim()
      .split('\n'),
  ).length
}

const countOpenCalls = (job: CliProcess) => job.stdout.match(/^open$/gm)?.length

describe('a version that cannot start leaves the running copy alone', () => {
  const FAULTS = {
    migration: [{}, { CHANGE: 'migration' }, 5, 'cannot migrate'],
    droppedState: [{}, { CHANGE: 'operator-id' }, 5, "operator 'count'"],
    window: [{}, { CHANGE: 'window' }, 5, 'its state was saved for'],
    replacedTopic: [{}, { INPUT: 'mistyped' }, 3, "-mistyped' does not exist"],
    addedTopic: [{}, { INPUT: 'in,mistyped' }, 3, "-mistyped' does not exist"],
    group: [{}, { CHANGE: 'group' }, 3, '-mistyped'],
    worker: [{ threads: 2 }, { CHANGE: 'worker' }, 1, 'cannot load on a worker'],
    open: [{}, { CHANGE: 'open' }, 1, 'cannot connect'],
  } as const

  test.each([
    ['single', 'single', Object.keys(FAULTS)],
    ['single', 'member', ['migration', 'open']],
    ['member', 'member', ['window', 'open']],
  ] as const)('a %s process, beside which a %s process starts', async (runningMode, mode, faultNames) => {
    const fixture = await ClusterFixture.create('versions')
    const state = runningMode === mode && mode === 'single' ? `rocksdb:${fixture.path('rocksdb')}` : getRedisUrl()
    const running = start(fixture, runningMode, { state })
    await expectProgress(fixture)
    const starts = listStartedSubtasks(running)
    writeFileSync(fixture.path('file'), '')
    const backendFaults = [
      [{ state: `redis://127.0.0.1:${await findFreePort()}` }, {}, 4, 'Cannot reach Redis'],
      [{ state: `rocksdb:${fixture.path('file')}` }, {}, 4, 'RocksDB failed'],
    ] as const
    const faults = [...faultNames.map((name) => FAULTS[name]), ...backendFaults.slice(0, mode === 'single' ? 2 : 1)]
    // Members that start together would refuse each other's dataflow.
    const refusals = pLimit(mode === 'single' ? Infinity : 1).map(faults, ([flags, env, exitCode, message]) =>
      expectExit(start(fixture, mode, { state, ...flags }, env), exitCode, message),
    )
    await Promise.all([refusals, fixture.send(1)])
    await expectProgress(fixture)
    expect(listStartedSubtasks(running)).toEqual(starts)
    await stopAll(running)
    expect(countFileLines(fixture)).toBe(fixture.sent * SENSORS)
  })
})

test('process.exit(0) in a handler is a failure of a member', async () => {
  const fixture = await ClusterFixture.create('versions')
  await fixture.send(1)
  await expectExit(start(fixture, 'member', {}, { CHANGE: 'exit' }), 1, 'it exited with code 0')
})

test('open is called for a trial only beside a running copy', async () => {
  const fixture = await ClusterFixture.create('versions')
  const first = start(fixture, 'single')
  await expectProgress(fixture)
  await first.kill()
  const afterCrash = start(fixture, 'single')
  await expectProgress(fixture)
  const successor = start(fixture, 'single')
  await waitFor(() => listStartedSubtasks(successor).length > 0)
  await expectProgress(fixture)
  await expectExit(afterCrash, 6, 'FENCED')
  await stopAll(successor)
  expect([first, afterCrash, successor].map(countOpenCalls)).toEqual([2, 2, 4])
})

test.each(MODES)('another environment in the default checkpoint directory is refused (%s)', async (mode) => {
  const fixture = await ClusterFixture.create('versions')
  await Promise.all(['staging-in', 'staging-out'].map((suffix) => createTopic({ name: fixture.topic(suffix) })))
  const cwd = fixture.path('')
  mkdirSync(cwd)
  const startHere = (env = {}, flags = {}) =>
    startJob(
      fileURLToPath(new URL('jobs/versions.ts', import.meta.url)),
      { brokers: getKafkaBrokers(), threads: 1, ...(mode === 'member' && { cluster: true }), ...flags },
      { cwd, env: { JOB: fixture.name, DIRECTORY: fixture.path('files'), ...env } },
    )
  const production = startHere()
  await expectProgress(fixture)
  const staging = { INPUT: 'staging-in', OUTPUT: 'staging-out' }
  if (mode === 'single') await expectExit(startHere(staging), 5, 'give it its own job name')
  else await expectExit(startHere({ OUTPUT: 'staging-out' }), 2, 'CLUSTER_MISMATCH')
  await expectProgress(fixture)
  await stopAll(production)
  await expectExit(startHere(staging), 5, 'run once with --allow-dropped-state')

  const moved = startHere({ INPUT: 'staging-in' }, { 'allow-dropped-state': true })
  await fixture.send(1, 'staging-in')
  await fixture.expectEachOnce()
  await stopAll(moved)
})

test.each([
  ['single', 'single'],
  ['single', 'member'],
  ['member', 'single'],
] as const)('starting over is refused while a %s process runs (from a %s process)', async (runningMode, mode) => {
  const fixture = await ClusterFixture.create('versions')
  const running = start(fixture, runningMode)
  await expectProgress(fixture)
  const savepoint = fixture.path('savepoint')
  const elsewhere = { checkpoints: fixture.path('other'), 'start-fresh': true }
  await fixture.whileSending(async () => {
    await expectExit(start(fixture, mode, elsewhere), 2, 'ALREADY_RUNNING')
    if (runningMode !== 'single' || mode !== 'single') return
    await expectExit(
      start(fixture, mode, { checkpoints: fixture.path('other') }),
      5,
      'refused while the job is running',
    )
    await fixture.tool('savepoint', fixture.name, savepoint)
    for (const checkpoints of [fixture.checkpoints, fixture.path('other')]) {
      await expectExit(start(fixture, mode, { checkpoints, 'from-savepoint': savepoint }), 2, `(pid ${running.pid})`)
    }
  })
  await fixture.expectEachOnce()
  await stopAll(running)

  const fresh = start(fixture, mode, elsewhere)
  await waitFor(() => fresh.stderr.includes("Giving up the job's earlier checkpoints"))
  await fresh.kill()
})

test.each(MODES)(
  'added broadcast state gets the existing rules, and the old state gets none twice (%s)',
  async (mode) => {
    const fixture = await ClusterFixture.create('versions')
    await produce(fixture.topic('rules'), ['1', '{bad', '2'], { partition: 0 })
    await produce(fixture.topic('rules'), ['3'], { partition: 1 })
    const before = start(fixture, mode)
    await expectProgress(fixture)
    await stopAll(before)
    await produce(fixture.topic('rules'), ['4'], { partition: 0 })
    const after = start(fixture, mode, {}, { CHANGE: 'added-state' })
    const output = (await expectProgress(fixture)) as any[]
    const expected = { old: [1, 2, 3, 4], added: [1, 2, 3, 4] }
    expect(output.slice(-SENSORS).map(({ rules }) => rules)).toEqual(Array(SENSORS).fill(expected))
    expect(await readCommitted(fixture.topic('dead'))).toHaveLength(1)
    await stopAll(after)
  },
)
