import { afterAll, beforeAll, describe, test } from '@jest/globals'
import { redisBackend } from 'millrace/redis'
import { backendConformance } from '../../state/conformance/index.ts'
import { startRedis, startRedisCluster, startRedisSentinel } from '../services/index.ts'
import { getRedisUrl } from '../support/index.ts'

// The minimal ACL that docs/backends.md documents.
const ACL = 'user job on >p@ss/word ~millrace:* +ping +eval +hget +hmget +hscan +hset +hdel +unlink'

async function startSecured() {
  const server = await startRedis({ tls: true, config: ['requirepass other', ACL] })
  const credentials = `job:${encodeURIComponent('p@ss/word')}`
  const url = `rediss://${credentials}@localhost:${server.port}?${new URLSearchParams(server.certificates.files)}`
  return { url, stop: () => server.stop() }
}

describe.each([
  ['standalone', async () => ({ url: getRedisUrl(), stop() {} })],
  ['with mutual TLS and an ACL', startSecured],
  ['Sentinel', startRedisSentinel],
  ['Cluster', () => startRedisCluster()],
])('Redis %s', (_, start) => {
  let server
  beforeAll(async () => void (server = await start()))
  afterAll(() => server.stop())

  for (const { name, run } of backendConformance(() => redisBackend({ url: server.url }))) test(name, run)
})
