import { inspect } from 'node:util'
import { describe, expect, test } from '@jest/globals'
import { redisBackend } from 'millrace/redis'
import { silentLog } from '../../state/checkpoint-store/test-support/fixture.ts'
import { assertReads, assertScans, createWrite, fromRows } from '../../state/conformance/store-fixture.ts'
import { StoreReplica } from '../../state/backends/replica/store-replica.ts'
import { findFreePort, startRedis, startRedisCluster, startRedisSentinel } from '../services/index.ts'
import { startFaultProxy, waitFor } from '../support/index.ts'
import { createRows, open, stopAfterTest } from './test-support/stores.ts'

const first = createWrite(0, undefined, 's1', [['a', '1']])

async function openBehindProxy() {
  const proxy = stopAfterTest(await startFaultProxy(stopAfterTest(await startRedis()).port))
  return { proxy, backend: redisBackend({ url: `redis://${proxy.address}` }) }
}

describe('at the start', () => {
  test.each(['redis', 'redis+cluster', 'redis+sentinel'])('an unreachable %s server is named', async (scheme) => {
    const address = `127.0.0.1:${await findFreePort()}`
    const url = `${scheme}://:hunter2@${address}${scheme === 'redis+sentinel' ? '/main' : ''}`
    const error = await open(redisBackend({ url })).catch((error) => error)
    expect(error).toMatchObject({ code: 'UNREACHABLE', message: expect.stringContaining(address) })
    expect(inspect(error)).not.toContain('hunter2')
  })

  test('a server that never replies causes a timeout', async () => {
    const { proxy, backend } = await openBehindProxy()
    proxy.drop()
    await expect(open(backend)).rejects.toMatchObject({ code: 'UNREACHABLE' })
  })

  test.each([
    ['wrong', 'hunter2'],
    ['missing', undefined],
  ])('a %s password is rejected', async (_, password) => {
    const { url } = stopAfterTest(await startRedis({ config: ['requirepass right'] }))
    const error = await open(redisBackend({ url, password })).catch((error) => error)
    expect(error.code).toBe('ACCESS_DENIED')
    expect(inspect(error)).not.toContain('hunter2')
  })

  test('a certificate from an unknown authority is rejected', async () => {
    const { url } = stopAfterTest(await startRedis({ tls: true }))
    await expect(open(redisBackend({ url }))).rejects.toThrow(/certificate/)
  })

  test('a database that does not exist is rejected', async () => {
    const { url } = stopAfterTest(await startRedis())
    await expect(open(redisBackend({ url: `${url}/99` }))).rejects.toThrow(/DB index/)
  })
})

test('a key group is one Redis key, under the prefix and in the configured database, and is deleted atomically', async () => {
  const server = stopAfterTest(await startRedis())
  const { store } = await open(redisBackend({ url: `${server.url}/2?keyPrefix=app:` }), '{job}')
  await store.write([first])
  await server.call('SWAPDB', 0, 2)
  expect(await server.call('KEYS', '*')).toEqual(['app:v1:%7Bjob%7D:0'])
  expect(await server.call('OBJECT', 'ENCODING', 'app:v1:%7Bjob%7D:0')).toBe('hashtable')
  await assertReads(store, 0, undefined, [['a']])
})

test('a command that the ACL forbids fails at once', async () => {
  const { url } = stopAfterTest(await startRedis({ config: ['user default on nopass ~* +@all -hset'] }))
  const { store } = await open(redisBackend({ url }))
  await expect(store.write([first])).rejects.toMatchObject({ code: 'ACCESS_DENIED' })
})

test('an outage is retried until it ends, with a warning', async () => {
  const { proxy, backend } = await openBehindProxy()
  const { store, warnings } = await open(backend)
  proxy.refuse()
  const writing = store.write([first])
  await waitFor(() => warnings.length > 0)
  proxy.heal()
  expect(await writing).toEqual(['s1'])
})

test.each(['refuse', 'drop'])('the abort signal ends the retries when the network does %s', async (fault) => {
  const { proxy, backend } = await openBehindProxy()
  const { store, abortController } = await open(backend)
  proxy[fault]()
  const writing = store.write([first])
  setImmediate(() => abortController.abort(new Error('stopped')))
  await expect(writing).rejects.toThrow('stopped')
})

test('a write whose reply was lost reports its own version', async () => {
  const { proxy, backend } = await openBehindProxy()
  const { store, warnings } = await open(backend)
  proxy.intercept((_, direction, connection) => (direction === 'reply' && connection === 0 ? 'cut' : 'pass'))
  expect(await store.write([first])).toEqual(['s1'])
  expect(warnings).toHaveLength(1)
})

test('writes are retried while the server is out of memory, and reads and deletions succeed meanwhile', async () => {
  const server = stopAfterTest(await startRedis())
  const { store, warnings } = await open(redisBackend({ url: server.url }))
  await store.write([first, { ...first, group: 1 }])
  await server.call('CONFIG', 'SET', 'maxmemory', 1)
  const writing = store.write([createWrite(0, 's1', 's2', [['a'], ['b', '2']])])
  await waitFor(() => warnings.some((warning) => warning.includes('OOM')))
  await assertReads(store, 0, 's1', [['a', '1'], ['b']])
  expect(await store.write([createWrite(1, 's1', 's2', [['a']])])).toEqual(['s2'])
  await server.call('CONFIG', 'SET', 'maxmemory', 0)
  expect(await writing).toEqual(['s2'])
})

test('after a Sentinel failover, a stale replica reports its old version and a scan misses no row', async () => {
  const { url, master, replica } = stopAfterTest(await startRedisSentinel())
  const { store } = await open(redisBackend({ url }), 'job')
  const rows = createRows(5000, () => 'v')
  await store.write([first, createWrite(1, undefined, 's1', rows)])
  await waitFor(() => replica.call('EXISTS', 'millrace:v1:job:1'))
  await replica.call('CONFIG', 'SET', 'masterauth', 'wrong')
  await replica.call('CONFIG', 'SET', 'masteruser', 'nobody')
  await master.call('CLIENT', 'KILL', 'TYPE', 'replica')
  await store.write([createWrite(0, 's1', 's2', [['a', '2']])])

  const fields = new Set()
  for await (const page of store.scan(1)) {
    for (const [field] of fromRows(page.rows)) fields.add(field)
    await master.kill()
  }
  expect(fields.size).toBe(rows.length)
  expect(await store.write([createWrite(0, 's2', 's3', [['a', '3']])])).toEqual(['s1'])
  await assertScans(store, 0, 's1', [['a', '1']])
})

/** Writes key group 0 to a new cluster, and marks its slot as migrating. */
async function beginSlotMigration() {
  const { url, nodes } = stopAfterTest(await startRedisCluster(2))
  const { store, warnings } = await open(redisBackend({ url }), 'job')
  await store.write([first])
  const key = 'millrace:v1:job:0'
  const slot = await nodes[0].call('CLUSTER', 'KEYSLOT', key)
  const [from, to] = slot < 8192 ? nodes : nodes.toReversed()
  const [fromId, toId] = [await from.call('CLUSTER', 'MYID'), await to.call('CLUSTER', 'MYID')]
  await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId)
  await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId)
  const moveKey = () => from.call('MIGRATE', '127.0.0.1', to.port, key, 0, 10_000)
  async function finishMigration() {
    for (const node of [to, from]) await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', toId)
  }
  return { store, warnings, sourceUrl: from.url, moveKey, finishMigration }
}

test('a key group is followed when its slot moves to another node of a cluster', async () => {
  const { store, warnings, sourceUrl, moveKey, finishMigration } = await beginSlotMigration()
  await moveKey()

  const reading = assertReads(store, 0, 's1', [['a', '1']])
  await waitFor(() => warnings.length > 0)
  await finishMigration()
  await reading

  const plain = await open(redisBackend({ url: sourceUrl }), 'job')
  await expect(plain.store.write([first])).rejects.toThrow('redis+cluster://')
})

test('a rebuild waits for the migration of its slot', async () => {
  const { store, warnings, finishMigration } = await beginSlotMigration()
  const rebuilding = StoreReplica.open({
    store,
    groups: [0],
    versions: ['lineage/1/5'],
    versionPrefix: 'lineage/2/',
    readGroup: async () => ({ rows: createWrite(0, undefined, '', [['b', '2']]).rows, whole: true }),
    log: silentLog,
  })
  await Promise.race([rebuilding, waitFor(() => warnings.length > 0)])
  await finishMigration()
  await rebuilding
  expect(warnings[0]).toContain('non local key')
  await assertScans(store, 0, 'lineage/1/5', [['b', '2']])
})
