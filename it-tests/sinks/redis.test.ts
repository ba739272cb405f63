import { afterAll, expect, test } from '@jest/globals'
import { Cluster, Redis } from 'ioredis'
import { json, text } from 'millrace'
import { redisSink } from 'millrace/redis'
import { startRedisCluster } from '../services/index.ts'
import { getRedisUrl, startFaultProxy, waitFor } from '../support/index.ts'
import { createRecords, SinkFixture } from './test-support/fixture.ts'

const redis = new Redis(getRedisUrl())
afterAll(() => redis.disconnect())

const writeTo = (url: string, prefix: string) => (input) =>
  input.keyBy(({ id }) => id).sinkTo('out', redisSink({ url, key: ({ id }: any) => `${prefix}:${id}`, format: json() }))

test('keeps the latest value of each key, with a TTL, and deletes a key whose value is null', async () => {
  const fixture = new SinkFixture<any>([...createRecords(1200, 3), { id: 'k1', n: null }, { id: 'é\r\n', n: 7 }])
  const sink = redisSink({
    url: getRedisUrl(),
    key: ({ id }: any) => `${fixture.name}:${id}`,
    value: ({ n }) => (n === null ? null : `n=${n}`),
    format: text(),
    ttl: '1h',
  })
  await fixture.run((input) => input.sinkTo('out', sink))
  const keys = ['k0', 'k1', 'k2', 'é\r\n'].map((id) => `${fixture.name}:${id}`)
  expect(await redis.mget(keys)).toEqual(['n=1197', null, 'n=1199', 'n=7'])
  expect(await redis.ttl(keys[0])).toBeGreaterThan(3000)
})

test("mirrors a table's rows", async () => {
  const fixture = new SinkFixture<any>([
    { key: 'a', value: { n: 1 } },
    { key: 'b', value: { n: 2 } },
    { key: 'a', value: null },
  ])
  const sink = redisSink({ url: getRedisUrl(), key: ({ key }: any) => `${fixture.name}:${key}`, format: json() })
  await fixture.run((input) => input.toTable('rows').sinkTo('out', sink))
  expect(await redis.mget(`${fixture.name}:a`, `${fixture.name}:b`)).toEqual([null, '{"n":2}'])
})

test('a request that arrives after a successor has written newer values changes nothing', async () => {
  const proxy = await startFaultProxy(Number(new URL(getRedisUrl()).port))
  const fixture = new SinkFixture()
  const job = await fixture.start(writeTo(`redis://${proxy.address}`, fixture.name))
  const heldChunks: Buffer[] = []
  proxy.intercept((chunk, direction) => (direction === 'request' ? (heldChunks.push(chunk), 'drop') : 'pass'))
  fixture.send(...createRecords(4, 2))
  await waitFor(() => Buffer.concat(heldChunks).includes('"n":3'))
  await fixture.crash(job)
  await proxy.stop()
  fixture.send({ id: 'k0', n: 4 })
  await fixture.run(writeTo(getRedisUrl(), fixture.name), { parallelism: 2 })

  const delayed = new Redis(getRedisUrl())
  await delayed.ping()
  const reply = new Promise<Buffer>((resolve) => delayed.stream.removeAllListeners('data').once('data', resolve))
  delayed.stream.write(Buffer.concat(heldChunks))
  expect((await reply).toString()).toBe(':0\r\n')
  delayed.disconnect()
  expect(await redis.mget(`${fixture.name}:k0`, `${fixture.name}:k1`)).toEqual([
    '{"id":"k0","n":4}',
    '{"id":"k1","n":3}',
  ])
})

test('writes to every node of a cluster', async () => {
  const cluster = await startRedisCluster()
  const client = new Cluster([{ host: '127.0.0.1', port: cluster.nodes[0].port }])
  try {
    const fixture = new SinkFixture([...createRecords(600, 300), { id: '{tag}a', n: 1 }, { id: '{}{b}', n: 2 }])
    await fixture.run(writeTo(cluster.url, 'cache'))
    const expected = fixture.records.slice(300)
    expect(await Promise.all(expected.map(async ({ id }) => JSON.parse((await client.get(`cache:${id}`))!)))).toEqual(
      expected,
    )
  } finally {
    client.disconnect()
    await cluster.stop()
  }
})
