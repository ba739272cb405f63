import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, describe, expect, test } from '@jest/globals'
import { createRange } from '../../runtime/test-support/live-run.ts'
import { toRows } from '../../runtime/tables/test-support/tables.ts'
import { SeededRandom } from '../chaos/seeded-random.ts'
import { expectExit, stopAll } from '../cluster/test-support/fixture.ts'
import {
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  killJobs,
  produce,
  readCommitted,
  startJob,
  waitFor,
  waitForCommitted,
} from '../support/index.ts'
import type { Order } from './jobs/orders.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-tables-'))
afterEach(killJobs)
afterAll(() => rmSync(directory, { recursive: true }))

/** Creates the job's topics. The inputs have different partition counts, so that none are co-partitioned. */
async function createFixture(flags: Record<string, string | number | true>, outputs: string[] = []) {
  const name = createUniqueName('tables')
  const partitionCounts = {
    customers: 3,
    orders: 5,
    clicks: 2,
    enriched: 1,
    dead: 1,
    ...Object.fromEntries(outputs.map((id) => [id, 2])),
  }
  await Promise.all(
    Object.entries(partitionCounts).map(([id, partitions]) => createTopic({ name: `${name}-${id}`, partitions })),
  )
  const commonFlags = {
    brokers: getKafkaBrokers(),
    checkpoints: join(directory, name),
    'session-timeout': '3s',
    ...flags,
  }
  return {
    getTopic: (id: string) => `${name}-${id}`,
    start: (HAS_TABLES = 'all') =>
      startJob('it-tests/tables/jobs/orders.ts', commonFlags, { env: { JOB: name, HAS_TABLES } }),
    write: (id: string, changes: [key: string | null, value: unknown][]) =>
      produce(
        `${name}-${id}`,
        changes.map(([key, value]) => ({ key, value: value === null ? null : JSON.stringify(value) })),
      ),
  }
}

describe.each([
  ['one process', { parallelism: 4, threads: 2 }, 1],
  ['a cluster', { parallelism: 4, threads: 1, cluster: true }, 2],
] as const)('in %s', (_, flags, processCount) => {
  test('no click misses its customer when the table is added to the job, nor after a restart', async () => {
    const { getTopic, start, write } = await createFixture(flags)
    const firstVersion = start('no')
    await write('clicks', [[null, 'first']])
    await waitForCommitted(getTopic('enriched'), 1)
    // In a cluster, this click stays in a repartition topic that the next version cannot drain.
    await write('clicks', [[null, 'c19999']])
    await expectExit(firstVersion, 1)

    await write('customers', [[null, 'keyless']])
    const clickCount = 100
    for (const [round, country] of ['de', 'fr'].entries()) {
      const ids = createRange(20_000).map((index) => `c${index}`)
      await write(
        'customers',
        ids.map((id) => [id, country]),
      )
      await write(
        'clicks',
        ids.slice(-clickCount).map((id) => [id, id]),
      )
      const jobs = createRange(processCount).map(() => start('customers'))
      const records = await waitForCommitted(getTopic('enriched'), 2 + (round + 1) * clickCount)
      expect(records.slice(-clickCount).filter(({ value }) => JSON.parse(value!)[1] !== country)).toEqual([])
      expect(records.slice(1).filter(({ value }) => JSON.parse(value!)[1] === null)).toEqual([])
      expect(jobs.map(({ stderr }) => stderr).join()).toContain("Table 'customers' is loaded")
      await stopAll(...jobs)
    }
    expect(await readCommitted(getTopic('enriched'))).toHaveLength(2 + 2 * clickCount)
    const deadLetters = await readCommitted(getTopic('dead'))
    expect(deadLetters).toMatchObject([{ key: null, value: '"keyless"' }])
    expect(JSON.stringify(deadLetters[0]!.headers)).toContain('it has no key')
  })

  test('with rapidly changing foreign keys and kills, every result table ends equal to an offline join', async () => {
    const { getTopic, start, write } = await createFixture(flags, ['inner', 'left', 'revenue'])
    const random = new SeededRandom('tables')
    const customers = new Map<string, string>()
    const orders = new Map<string, Order>()
    const pickIndex = (count: number) => random.between(0, count - 1)
    const writeChanges = <V>(
      id: string,
      rows: Map<string, V>,
      count: number,
      keyCount: number,
      createValue: () => V,
    ) => {
      const changes = createRange(count).map((): [string, V | null] => [
        `${id[0]}${pickIndex(keyCount)}`,
        pickIndex(6) ? createValue() : null,
      ])
      for (const [key, value] of changes) {
        if (value === null) rows.delete(key)
        else rows.set(key, value)
      }
      return write(id, changes)
    }
    const writeRound = () =>
      Promise.all([
        writeChanges('customers', customers, 20, 12, () => `country-${pickIndex(4)}`),
        writeChanges('orders', orders, 600, 80, () => ({
          customerId: pickIndex(8) ? `c${pickIndex(14)}` : null,
          cents: pickIndex(1000),
        })),
      ])
    const countResults = async () => (await readCommitted(getTopic('revenue'))).length

    const jobs = createRange(processCount).map(() => start())
    for (const kill of createRange(2)) {
      const resultCount = await countResults()
      await waitFor(async () => (await writeRound(), (await countResults()) > resultCount))
      await writeRound()
      await jobs[kill % processCount]!.kill()
      jobs[kill % processCount] = start()
    }
    await writeRound()

    const left = [...orders].map(
      ([key, { customerId, cents }]) => [key, { cents, country: customers.get(customerId!) ?? null }] as const,
    )
    const inner = left.filter(([, { country }]) => country !== null)
    const revenue: Record<string, number> = {}
    for (const [, { country, cents }] of inner)
      revenue[JSON.stringify({ country })] = (revenue[JSON.stringify({ country })] ?? 0) + cents
    const expectTables = async () => {
      for (const [id, rows] of Object.entries({
        left: Object.fromEntries(left),
        inner: Object.fromEntries(inner),
        revenue,
      })) {
        const records = await readCommitted(getTopic(id))
        expect(toRows(records.map(({ key, value }) => ({ key, value: JSON.parse(value ?? 'null') })))).toEqual(rows)
        expect(records.filter(({ value }) => value === 'null')).toEqual([])
      }
      return true
    }
    await waitFor(expectTables)
    await stopAll(...jobs)
    await expectTables()
  })
})
