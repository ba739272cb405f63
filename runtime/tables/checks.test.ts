import { describe, expect, test } from '@jest/globals'
import { count, defineJob, type Environment, type Table } from 'millrace'
import { iterableSource } from 'millrace/io'
import { SILENT_LOGGER } from '../testing/test-driver.ts'
import { createTestDriver } from '../test-support/drive.ts'
import { addTable } from './test-support/tables.ts'

async function startDriver(job: ReturnType<typeof defineJob>, parallelism = 1) {
  const warnings: string[] = []
  const logger = { ...SILENT_LOGGER, warn: (_: object, message: string) => void warnings.push(message) }
  return { driver: await createTestDriver(job, { logger, parallelism }), warnings }
}

describe.each([
  [
    'a foreign-key join',
    (env: Environment, right: Table<any, any>) =>
      addTable<any, any>(env, 'left')
        .join('join', right, (_, row) => row, { foreignKey: (_, key) => key })
        .toStream(),
  ],
  [
    'a join by key',
    (env: Environment, right: Table<any, any>) =>
      addTable<any, any>(env, 'left')
        .join('join', right, (_, row) => row)
        .toStream(),
  ],
  [
    'a stream-table join',
    (env: Environment, right: Table<any, any>) =>
      env
        .fromSource('left', iterableSource<any>([]))
        .keyBy(({ key }) => key)
        .join('join', right, (_, row) => row),
  ],
])('the key types of %s', (_name, addJoin) => {
  const job = defineJob('job', (env) => addJoin(env, addTable<any, any>(env, 'right')).print('out'))

  const createRows = (createKey: (id: number) => unknown) =>
    Array.from({ length: 100 }, (_, id) => ({ key: createKey(id), value: 1 }))

  test.each<[string, (id: number) => unknown, unknown]>([
    ['scalars meet a struct', (id) => id, { id: 7 }],
    ['structs meet a scalar', (id) => ({ id }), '7'],
  ])('stop the job if %s, also after a restart', async (_description, createLeftKey, rightKey) => {
    const { driver } = await startDriver(job)
    await driver.send('right', { key: rightKey, value: 'row' })
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await expect(driver.send('left', ...createRows(createLeftKey))).rejects.toThrow(
      /is (\d+|\{ id: \d+ \}), but the keys/,
    )
  })

  test('give a warning if the first keys are a placeholder', async () => {
    const { driver, warnings } = await startDriver(job)
    await driver.send('right', { key: { id: 7 }, value: 'row' })
    await driver.send('left', ...createRows(() => 'anonymous'), { key: { id: 7 }, value: 1 })
    expect([driver.output('out').length, warnings]).toEqual([1, [expect.stringContaining("is 'anonymous'")]])
  })

  test('do not stop a job that has matched in an earlier run', async () => {
    const { driver } = await startDriver(job)
    await driver.send('right', { key: { id: 7 }, value: 'row' }, { key: { id: 8 }, value: 'row' })
    await driver.send('left', { key: { id: 7 }, value: 1 })
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await driver.send('left', ...createRows((id) => `guest-${id}`), { key: { id: 8 }, value: 1 })
    expect(driver.output('out')).toHaveLength(2)
  })

  test('give one warning if they are different scalars', async () => {
    const { driver, warnings } = await startDriver(job)
    await driver.send('left', { key: 7, value: 1 }, { key: 8, value: 1 })
    await driver.send('right', { key: '7', value: 'row' }, { key: '8', value: 'row' })
    expect(warnings).toEqual([expect.stringContaining('is 7, but the keys of the joined table have the type string')])
  })

  test('may be mixed once one is common', async () => {
    const { driver, warnings } = await startDriver(job)
    await driver.send('right', { key: { id: 7 }, value: 'row' })
    await driver.send('left', { key: { id: 7 }, value: 1 }, { key: 7, value: 1 })
    expect([driver.output('out').length, warnings]).toEqual([1, []])
  })
})

describe('a changed function of a view', () => {
  type Orders = Table<number, { cents: number; customer: number }>
  const createJob = (build: (orders: Orders, customers: Table<number, string>) => Table<any, any>) =>
    defineJob('job', (env) => build(addTable(env, 'orders'), addTable(env, 'customers')).toStream().print('out'))
  const startWithOrders = async (job: ReturnType<typeof createJob>) => {
    const started = await startDriver(job, 2)
    const orders = Array.from({ length: 500 }, (_, key) => ({ key, value: { cents: key, customer: key % 5 } }))
    await started.driver.send('orders', ...orders)
    await started.driver.checkpoint()
    return started
  }
  const countAbove = (minCents: number, id = 'count') =>
    createJob((orders) =>
      orders
        .filter(({ cents }) => cents >= minCents)
        .groupBy(() => 'all')
        .aggregate(id, count()),
    )

  test.each<[string, Parameters<typeof createJob>[0], Parameters<typeof createJob>[0]]>([
    [
      'filter',
      (orders) => orders.groupBy(() => 'all').aggregate('next', count()),
      (orders) =>
        orders
          .filter(({ cents }) => cents > 250)
          .groupBy(() => 'all')
          .aggregate('next', count()),
    ],
    [
      'groupBy',
      (orders) => orders.groupBy(({ customer }) => customer).aggregate('next', count()),
      (orders) => orders.groupBy(({ cents }) => cents).aggregate('next', count()),
    ],
    [
      'foreignKey',
      (orders, customers) => orders.join('next', customers, () => 1, { foreignKey: ({ customer }) => customer }),
      (orders, customers) => orders.join('next', customers, () => 1, { foreignKey: ({ cents }) => cents }),
    ],
    [
      'first filter before a join',
      (orders, customers) => orders.join('next', customers, () => 1),
      (orders, customers) => orders.filter(({ cents }) => cents > 250).join('next', customers, () => 1),
    ],
    [
      'removed filter before a join',
      (orders, customers) => orders.filter(({ cents }) => cents > 250).join('next', customers, () => 1),
      (orders, customers) => orders.join('next', customers, () => 1),
    ],
  ])('is refused: %s', async (_name, before, after) => {
    const { driver } = await startWithOrders(createJob(before))
    await driver.restart({ parallelism: 3 })
    await driver.checkpoint()
    await expect(driver.restart({ job: createJob(after) })).rejects.toMatchObject({
      code: 'INCOMPATIBLE_STATE',
      message: expect.stringContaining("before 'next' gives another result"),
    })
  })

  test('gives a warning if only its results or only its text differ', async () => {
    const { driver, warnings } = await startWithOrders(countAbove(0))
    await driver.restart()
    expect(warnings).toEqual([])
    await driver.restart({ job: createJob((orders) => orders.groupBy(() => 'all').aggregate('count', count())) })
    expect(warnings.at(-1)).toContain('Its results are equal for a sample')
    const other = await startWithOrders(countAbove(0))
    await other.driver.restart({ job: countAbove(250) })
    expect(other.warnings.at(-1)).toContain('gives another result')
  })

  test('is accepted if it differs only on values that have been replaced', async () => {
    const { driver } = await startWithOrders(
      createJob((orders) => orders.groupBy(({ customer }) => Math.max(customer, 5)).aggregate('next', count())),
    )
    const orders = Array.from({ length: 500 }, (_, key) => ({ key, value: { cents: key, customer: 6 } }))
    await driver.send('orders', ...orders)
    await driver.checkpoint()
    await driver.restart({
      job: createJob((orders) => orders.groupBy(({ customer }) => customer).aggregate('next', count())),
    })
    await driver.send('orders', { key: 0, value: null })
    expect(driver.output('out').at(-1)).toEqual({ key: 6, value: 499 })
  })

  test('applies to all rows once its consumer has a new id', async () => {
    const { driver, warnings } = await startWithOrders(countAbove(0))
    await driver.restart({ job: countAbove(400, 'count-2'), allowDroppedState: true })
    expect(driver.output('out').at(-1)).toEqual({ key: 'all', value: 100 })
    expect(warnings.join()).not.toContain('groupBy')
  })
})
