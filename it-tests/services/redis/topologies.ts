import { waitFor } from '../../support/wait-for.ts'
import { findFreePort, LOOPBACK } from '../ports.ts'
import { waitForAllStarted, stopAll, type Stoppable } from '../server-process.ts'
import { startRedis, type RedisServer } from './server.ts'

const MASTER_NAME = 'main'
const SLOT_COUNT = 16_384

export interface RedisSentinel extends Stoppable {
  /** As `redisBackend` takes it. */
  url: string
  /** The roles are those at the start. Kill the master, and the sentinel promotes the replica. */
  master: RedisServer
  replica: RedisServer
  sentinel: RedisServer
}

export interface RedisCluster extends Stoppable {
  /** As `redisBackend` takes it. */
  url: string
  nodes: RedisServer[]
}

/** A master, a replica that has caught up with it, and one sentinel. */
export async function startRedisSentinel(): Promise<RedisSentinel> {
  const master = await startRedis({ config: ['repl-diskless-sync-delay 0'] })
  const replica = await startRedis({ config: [`replicaof ${LOOPBACK} ${master.port}`] })
  await waitFor(() => replyIncludes(replica, 'master_link_status:up', 'INFO', 'replication'))
  const sentinel = await startRedis({
    args: ['--sentinel'],
    config: [
      `sentinel monitor ${MASTER_NAME} ${LOOPBACK} ${master.port} 1`,
      `sentinel down-after-milliseconds ${MASTER_NAME} 2000`,
      `sentinel failover-timeout ${MASTER_NAME} 3000`,
    ],
  })
  await waitFor(() => replyIncludes(sentinel, '"master-link-status","ok"', 'SENTINEL', 'REPLICAS', MASTER_NAME))
  return {
    url: `redis+sentinel://${LOOPBACK}:${sentinel.port}/${MASTER_NAME}`,
    master,
    replica,
    sentinel,
    stop: () => stopAll([sentinel, replica, master]),
  }
}

/** Lets a replica fall behind, while a sentinel would still promote it. Lasts until it is restarted. */
export async function stopReplicating(replica: RedisServer): Promise<void> {
  await replica.call('CONFIG', 'SET', 'masterauth', 'a password that the master does not have')
  await replica.call('CLIENT', 'KILL', 'TYPE', 'master')
}

/** Masters that share the slots evenly, with no replicas. */
export async function startRedisCluster(size = 3): Promise<RedisCluster> {
  const busPorts = await Promise.all(Array.from({ length: size }, findFreePort))
  const nodes = await waitForAllStarted(
    busPorts.map((port) => startRedis({ config: ['cluster-enabled yes', `cluster-port ${port}`] })),
  )
  const getFirstSlot = (index: number): number => Math.floor((SLOT_COUNT * index) / size)
  for (const [index, node] of nodes.entries()) {
    await node.call('CLUSTER', 'ADDSLOTSRANGE', getFirstSlot(index), getFirstSlot(index + 1) - 1)
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1)
    if (index > 0) await node.call('CLUSTER', 'MEET', LOOPBACK, nodes[0]!.port, busPorts[0]!)
  }
  for (const node of nodes) await waitFor(() => replyIncludes(node, 'cluster_state:ok', 'CLUSTER', 'INFO'))
  return {
    url: `redis+cluster://${nodes.map(({ port }) => `${LOOPBACK}:${port}`).join()}`,
    nodes,
    stop: () => stopAll(nodes),
  }
}

export async function replyIncludes(
  server: RedisServer,
  text: string,
  command: string,
  ...args: string[]
): Promise<boolean> {
  return JSON.stringify(await server.call(command, ...args)).includes(text)
}
