import type { BackoffContext } from '../../../core/util/backoff.ts'
import type { RedisConnection } from './connection.ts'
import type { RedisSettings } from './settings.ts'

export type { Request as RedisRequest } from './client.ts'
export type { RedisConnection } from './connection.ts'

/** Connects to a Redis server, Sentinel group or cluster. The client library is loaded at the first call. */
export async function openRedisConnection(settings: RedisSettings, context: BackoffContext): Promise<RedisConnection> {
  const connection = new (await import('./connection.ts')).RedisConnection(settings, context)
  await connection.open()
  return connection
}
