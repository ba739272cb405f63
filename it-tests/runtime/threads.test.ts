import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterEach, beforeEach, expect, test } from '@jest/globals'
import { killJobs, startJob, waitFor } from '../support/index.ts'

let temporaryDirectory: string
beforeEach(() => void (temporaryDirectory = mkdtempSync(join(tmpdir(), 'millrace-threads-'))))
afterEach(async () => {
  await killJobs()
  rmSync(temporaryDirectory, { recursive: true })
})

function startSums(parallelism: number, env = {}) {
  const flags = {
    parallelism,
    threads: 3,
    checkpoints: join(temporaryDirectory, 'checkpoints'),
    'checkpoint-interval': 20,
    'checkpoint-compression': 'zstd',
  }
  return startJob('it-tests/runtime/jobs/running-sums.ts', flags, {
    env: { OUTPUT: join(temporaryDirectory, 'out'), ...env },
  })
}

test('on several threads, with crashes, a failure and rescales, each result is written once', async () => {
  expect(await startSums(3, { CRASH_AT: '6000' }).exited).toBeNull()
  const failed = startSums(5, { THROW_AT: '9001' })
  expect(await failed.exited).toBe(1)
  expect(failed.stderr).toMatch(/mapAsync.* failed on the record at iterable, record 9002: no such service/)
  expect(await startSums(1, { CRASH_AT: '15000' }).exited).toBeNull()
  expect(await startSums(4).exited).toBe(0)

  const files = readdirSync(join(temporaryDirectory, 'out')).filter((name) => !name.startsWith('.'))
  const written = files.flatMap((name) =>
    readFileSync(join(temporaryDirectory, 'out', name), 'utf8')
      .split('\n')
      .slice(0, -1),
  )
  const sums = Array(500).fill(0)
  const expected = Array.from({ length: 20_000 }, (_, n) =>
    JSON.stringify({ key: n % 500, n, sum: (sums[n % 500] += n) }),
  )
  expect(written.toSorted()).toEqual(expected.toSorted())
})

test('a slow sink slows the source, across threads and exchanges', async () => {
  const job = startJob('it-tests/runtime/jobs/slow-sink.ts', { parallelism: 2, threads: 2 })
  const getInFlightCounts = () => job.stdout.split('\n').slice(0, -1).map(Number)
  await waitFor(() => getInFlightCounts().length > 400)
  expect(await job.kill('SIGTERM')).toBe(0)
  // Each of the six channels in use has three batches of credit, each of about half a poll of 16,384 records.
  expect(Math.max(...getInFlightCounts())).toBeLessThan(7 * 3 * 8192)
})
