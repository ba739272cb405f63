import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, describe, expect, test } from '@jest/globals'
import { redisBackend } from 'millrace/redis'
import { rocksdbBackend } from 'millrace/rocksdb'
import {
  checkVector,
  selectImplementation,
  vectors,
} from '../../runtime/operators/windows/test-support/flink-vectors.ts'
import { getRedisUrl, startJob, createUniqueName } from '../support/index.ts'
import { checkMassFiring } from './test-support/mass-firing.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-time-'))
afterAll(() => rmSync(directory, { recursive: true }))

describe.each([
  ['Redis', () => redisBackend({ url: getRedisUrl() })],
  ['RocksDB', () => rocksdbBackend({ directory })],
])('on %s', (name, backend) => {
  test.each(vectors)('case $seed ($window.type) matches the output of Flink', (vector) =>
    checkVector(vector, selectImplementation(vector.seed + name.length), { state: backend(), cacheMegabytes: 0.001 }),
  )

  test.each([
    ['the watermark', 1],
    ['the end of input', 2],
    ['the clock', 1],
  ] as const)('timers that %s makes due together pause for checkpoints', (trigger, parallelism) =>
    checkMassFiring(trigger, { state: backend(), parallelism }),
  )
})

test('a job does not end before the windows of all keys have fired, however often that pauses', async () => {
  const flags = {
    parallelism: 2,
    state: `rocksdb:${join(directory, createUniqueName())}`,
    checkpoints: join(directory, createUniqueName()),
    'cache-megabytes': 1,
  }
  const job = startJob('it-tests/time/jobs/many-keys.ts', flags)
  expect({ code: await job.exited, stderr: job.stderr }).toMatchObject({ code: 0 })
  expect(job.stdout).toMatch(/^\d> 40000\n$/)
})
