import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { redisBackend } from 'millrace/redis'
import { rocksdbBackend } from 'millrace/rocksdb'
import { arbitraryScenario, checkScenario } from '../../rules/test-support/scenarios.ts'
import { getRedisUrl } from '../support/index.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-rules-'))
afterAll(() => rmSync(directory, { recursive: true }))

test.each([
  ['Redis', 1, () => redisBackend({ url: getRedisUrl() })],
  ['RocksDB', 2, () => rocksdbBackend({ directory })],
])('random rules agree with a brute-force model on %s, with a cache of a few keys', async (_, seed, backend) => {
  let alertCount = 0
  await fc.assert(
    fc.asyncProperty(arbitraryScenario, async (scenario) => {
      alertCount += (await checkScenario(scenario, { state: backend(), cacheMegabytes: 0.01 })).length
    }),
    { seed, numRuns: Number(process.env.RULE_SCENARIO_COUNT ?? 15), endOnFailure: true },
  )
  expect(alertCount).toBeGreaterThan(50)
})
