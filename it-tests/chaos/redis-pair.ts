import { setTimeout as sleep } from 'node:timers/promises'
import { stopReplicating, type RedisServer } from '../services/index.ts'
import { LOOPBACK } from '../services/ports.ts'
import { replyIncludes, type RedisSentinel } from '../services/redis/topologies.ts'
import { waitFor } from '../support/index.ts'

/** A master and a replica under a sentinel, which can fail over again and again. */
export class RedisPair {
  constructor(readonly servers: RedisSentinel) {}

  async onMaster(command: string, ...args: (string | number)[]): Promise<void> {
    await (await this.roles()).master.call(command, ...args)
  }

  /** The replica misses the last `lag` milliseconds of writes. */
  async failOver(lag: number): Promise<void> {
    const { master, replica } = await this.roles()
    await waitFor(() => replyIncludes(replica, 'master_link_status:up', 'INFO', 'replication'))
    await stopReplicating(replica)
    await sleep(lag)
    await master.kill()
    await waitFor(async () => (await this.roles()).master === replica, { what: 'a failover' })
    await master.restart()
    for (const server of [master, replica]) {
      await server.call('CONFIG', 'SET', 'masterauth', '', 'repl-diskless-sync-delay', 0)
    }
    await master.call('REPLICAOF', LOOPBACK, replica.port)
  }

  private async roles(): Promise<{ master: RedisServer; replica: RedisServer }> {
    const { master, replica, sentinel } = this.servers
    const isAsAtStart = await replyIncludes(sentinel, `${LOOPBACK}:${master.port}`, 'INFO', 'sentinel')
    return isAsAtStart ? { master, replica } : { master: replica, replica: master }
  }
}
