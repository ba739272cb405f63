import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import { createCertificates, type Certificates } from '../certificates.ts'
import { findProgram } from '../install/programs.ts'
import { findFreePort, LOOPBACK } from '../ports.ts'
import { ServerProcess } from '../server-process.ts'

export interface RedisOptions {
  /** More arguments for `redis-server`, such as `['--maxmemory', '2mb']`. */
  args?: string[]
  /** Lines of its configuration file. */
  config?: string[]
  /** Serves TLS only, and asks clients for a certificate. */
  tls?: boolean
}

/** A `redis-server` that keeps nothing on disk, so `restart` empties it. */
export class RedisServer extends ServerProcess {
  certificates: Certificates | undefined

  constructor(readonly port: number) {
    super('redis')
  }

  get url(): string {
    return `${this.certificates ? 'rediss' : 'redis'}://${LOOPBACK}:${this.port}`
  }

  /** Sends one command, as the default user with no password. */
  async call(command: string, ...args: (string | number)[]): Promise<unknown> {
    const tls = this.certificates?.pem
    const client = new Redis(this.port, LOOPBACK, { tls, retryStrategy: () => null, enableReadyCheck: false })
    // The command fails too.
    client.on('error', () => {})
    try {
      return await client.call(command, ...args)
    } finally {
      client.disconnect()
    }
  }
}

export async function startRedis({ args = [], config = [], tls = false }: RedisOptions = {}): Promise<RedisServer> {
  const program = await findProgram('redis-server')
  const server = new RedisServer(await findFreePort())
  if (tls) server.certificates = await createCertificates(server.directory)
  const lines = [`bind ${LOOPBACK}`, 'save ""', ...getListenerConfig(server), ...config]
  await writeFile(join(server.directory, 'redis.conf'), lines.join('\n'))
  await server.start([program, 'redis.conf', ...args], () =>
    server.call('PING').catch((error: Error) => error.message.startsWith('NOAUTH')),
  )
  return server
}

function getListenerConfig({ port, certificates }: RedisServer): string[] {
  if (!certificates) return [`port ${port}`]
  const { ca, cert, key } = certificates.files
  return ['port 0', `tls-port ${port}`, `tls-ca-cert-file "${ca}"`, `tls-cert-file "${cert}"`, `tls-key-file "${key}"`]
}
