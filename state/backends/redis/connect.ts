import { isIP } from 'node:net'
import { Redis, type RedisOptions } from 'ioredis'
import type { RedisSettings } from './settings.ts'
import type { HostAndPort } from './url.ts'

const CONNECT_TIMEOUT_MS = 5000

/**
 * Opens an authenticated ioredis connection to `node`. With Sentinel it connects to the current master instead, and
 * disconnects at a failover. The client never reconnects, and disconnects when `signal` aborts.
 */
export async function connectToNode(settings: RedisSettings, node: HostAndPort, signal: AbortSignal): Promise<Redis> {
  signal.throwIfAborted()
  const redis = new Redis({ ...getCommonOptions(settings), ...getTargetOptions(settings, node) })
  // Each unavailable sentinel may consume one timeout before the next is tried.
  const timeoutMs = CONNECT_TIMEOUT_MS * (settings.address.topology === 'sentinel' ? settings.address.hosts.length : 1)
  let timer: NodeJS.Timeout | undefined
  try {
    await new Promise((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs)
      signal.addEventListener('abort', () => {
        redis.disconnect()
        reject(signal.reason)
      })
      // The error event has the cause; the rejection of `connect` says only that the connection closed.
      redis.on('error', reject)
      redis
        .connect()
        .then(() => redis.ping())
        .then(resolve, reject)
    })
    return redis
  } finally {
    clearTimeout(timer)
  }
}

function getCommonOptions({ address, username, password }: RedisSettings): RedisOptions & { protocol: 2 } {
  return {
    db: address.db,
    username,
    password,
    protocol: 2,
    lazyConnect: true,
    enableReadyCheck: false,
    retryStrategy: () => null,
    connectTimeout: CONNECT_TIMEOUT_MS / 2,
    disconnectTimeout: 0,
  }
}

function getTargetOptions(settings: RedisSettings, { host, port }: HostAndPort): Omit<RedisOptions, 'protocol'> {
  const { address, sentinelUsername, sentinelPassword, tls } = settings
  if (address.topology !== 'sentinel') {
    // Hosted services route by SNI, which Node sends only if `servername` is set.
    return { host, port, tls: tls && { ...tls, servername: tls.servername ?? (isIP(host) ? undefined : host) } }
  }
  return {
    sentinels: address.hosts,
    name: address.masterName,
    sentinelUsername,
    sentinelPassword,
    sentinelRetryStrategy: () => null,
    sentinelCommandTimeout: CONNECT_TIMEOUT_MS / 2,
    failoverDetector: true,
    tls,
    sentinelTLS: tls,
    enableTLSForSentinelMode: tls !== undefined,
  }
}
