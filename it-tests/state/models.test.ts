import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, describe, test } from '@jest/globals'
import { redisBackend } from 'millrace/redis'
import { rocksdbBackend } from 'millrace/rocksdb'
import { checkFailureModel } from '../../runtime/failures/test-support/failure-model.ts'
import { checkSweepModel } from '../../runtime/operators/test-support/sweep-model.ts'
import { getRedisUrl } from '../support/index.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-models-'))
afterAll(() => rmSync(directory, { recursive: true }))

describe.each([
  ['Redis', () => redisBackend({ url: getRedisUrl() })],
  ['RocksDB', () => rocksdbBackend({ directory })],
])('on %s, through crashes and rescales', (_, createBackend) => {
  test('each key gets each sweep once, before its next record or timer', () => checkSweepModel(createBackend, 2))

  test('a record that throws leaves nothing but one dead letter', () => checkFailureModel(createBackend, 2))
})
