import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, describe, test } from '@jest/globals'
import { redisBackend } from 'millrace/redis'
import { rocksdbBackend } from 'millrace/rocksdb'
import { checkVector, vectors } from '../../runtime/tables/test-support/kafka-streams-vectors.ts'
import { getRedisUrl } from '../support/index.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-tables-'))
afterAll(() => rmSync(directory, { recursive: true }))

describe.each([
  ['Redis', () => redisBackend({ url: getRedisUrl() })],
  ['RocksDB', () => rocksdbBackend({ directory })],
])('on %s', (_, backend) => {
  test.each(vectors)('case $seed matches the output of Kafka Streams', (vector) =>
    checkVector(vector, 60, { state: backend(), cacheMegabytes: 0.01 }),
  )
})
