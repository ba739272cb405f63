import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals'
import { postgresSink } from 'millrace/postgres'
import { getPostgresUrl } from '../services/postgres.ts'
import { queryPostgres, startPostgres, type PostgresServer } from '../services/index.ts'
import {
  createTopic,
  createUniqueName,
  readCommitted,
  startFaultProxy,
  waitFor,
  type FaultProxy,
} from '../support/index.ts'
import { createRecords, groupByKey, SinkFixture } from './test-support/fixture.ts'

let server: PostgresServer
let proxy: FaultProxy
beforeAll(async () => {
  server = await startPostgres({ tls: true })
  proxy = await startFaultProxy(server.port)
})
afterEach(() => proxy.heal())
afterAll(() => Promise.all([proxy?.stop(), server?.stop()]))

async function createTable(constraint = '') {
  const table = createUniqueName('t').replace('-', '_')
  await queryPostgres(server.url, `CREATE TABLE ${table} (seq bigserial, id text, n int ${constraint}, padding text)`)
  const readRows = () => queryPostgres<any>(server.url, `SELECT id, n FROM ${table} ORDER BY seq`)
  const writeTo =
    (options = {}) =>
    (input) =>
      input.keyBy(({ id }) => id).sinkTo('out', postgresSink({ url: getPostgresUrl(proxy.port), table, ...options }))
  return { readRows, writeTo }
}

/** Forwards each COMMIT, and calls `decide` for its reply. */
function interceptCommitReplies(decide: () => 'pass' | 'cut' | 'drop') {
  proxy.intercept((chunk, direction) => (direction === 'reply' && chunk.includes('COMMIT') ? decide() : 'pass'))
}

test('a commit whose reply is lost is not applied again', async () => {
  const { readRows, writeTo } = await createTable()
  const fixture = new SinkFixture()
  const job = await fixture.start(writeTo())
  let replyCount = 0
  interceptCommitReplies(() => (replyCount++ % 2 === 0 ? 'cut' : 'pass'))
  for (let round = 0; round < 3; round++) {
    fixture.send(...createRecords(100, 5, round * 100))
    await waitFor(() => replyCount >= 2 * (round + 1))
  }
  await job.stop()
  expect(await readRows()).toEqual(fixture.records)
})

test('a dead letter survives a crash between the commit that skipped its row and the next checkpoint', async () => {
  const { readRows, writeTo } = await createTable('CHECK (n <> 0)')
  const topic = await createTopic()
  const build = writeTo({ deadLetterTopic: topic })
  const fixture = new SinkFixture()
  const job = await fixture.start(build)
  const committed = Promise.withResolvers<void>()
  interceptCommitReplies(() => (committed.resolve(), 'drop'))
  fixture.send(...createRecords(3, 1))
  await committed.promise
  await fixture.crash(job)
  proxy.heal()
  await fixture.run(build)
  expect(await readRows()).toEqual(fixture.records.slice(1))
  expect((await readCommitted(topic)).map(({ value }) => value)).toEqual(['{"id":"k0","n":"0"}'])
})

test('the traffic for a run of refused rows is linear in their number', async () => {
  const { readRows, writeTo } = await createTable('CHECK (n >= 200)')
  let byteCount = 0
  proxy.intercept((chunk) => ((byteCount += chunk.length), 'pass'))
  await new SinkFixture(createRecords(201, 1)).run(writeTo({ skipRefused: true }))
  expect(await readRows()).toEqual([{ id: 'k0', n: 200 }])
  expect(byteCount / 200).toBeLessThan(6000)
})

test('a batch that exceeds statement_timeout is written in smaller transactions', async () => {
  const { readRows, writeTo } = await createTable("CHECK (pg_sleep(0.002)::text = '')")
  const fixture = new SinkFixture(createRecords(300, 1))
  await fixture.run(writeTo({ url: `${getPostgresUrl(proxy.port)}?statement_timeout=200` }))
  expect(await readRows()).toEqual(fixture.records)
})

test('an outage applies backpressure, and a crash and a rescale during it keep the order of each key', async () => {
  const { readRows, writeTo } = await createTable()
  const fixture = new SinkFixture()
  const job = await fixture.start(writeTo(), { parallelism: 2 })
  await server.kill()
  const padding = 'x'.repeat(4000)
  for (let first = 0; first < 20_000; first += 10_000)
    fixture.send(...createRecords(10_000, 11, first).map((record) => ({ ...record, padding })))
  await waitFor(() => fixture.logs.some((line) => line.startsWith('Waiting for PostgreSQL table')))
  expect(fixture.readCount).toBeLessThan(18_000)
  await fixture.crash(job)
  await Promise.all([fixture.run(writeTo(), { parallelism: 3 }), server.restart()])
  expect(groupByKey(await readRows())).toEqual(groupByKey(fixture.records))
})

test('verifies the certificate of the server', async () => {
  const { readRows, writeTo } = await createTable()
  const { pem, files } = server.certificates!
  await expect(new SinkFixture().run(writeTo({ tls: {} }))).rejects.toThrow(/certificate/)
  const chunks: Buffer[] = []
  proxy.intercept((chunk) => (chunks.push(chunk), 'pass'))
  const url = `${getPostgresUrl(proxy.port)}?sslmode=verify-full&sslrootcert=${files.ca}`
  for (const options of [{ tls: pem }, { url }])
    await new SinkFixture([{ id: 'plaintext', n: 1 }]).run(writeTo(options))
  expect(await readRows()).toHaveLength(2)
  expect(Buffer.concat(chunks).includes('plaintext')).toBe(false)
})
