import { describe, expect, test } from '@jest/globals'
import { count, defineJob, json, mean, sum as sumOf, tumbling, type Environment } from 'millrace'
import { iterableSource } from 'millrace/io'
import { kafkaSink } from 'millrace/kafka'
import { buildGraph } from '../../core/api/job.ts'
import { createTestDriver } from '../test-support/drive.ts'
import { addTable, toRows } from './test-support/tables.ts'

const startDriver = (build: (env: Environment) => unknown, parallelism = 2) =>
  createTestDriver(defineJob('job', build), { parallelism })
const sinkOf = () => kafkaSink({ topic: 'out', format: json<any>() })
const sum = {
  createAccumulator: () => 0,
  add: (value: number, total: number) => total + value,
  retract: (value: number, total: number) => total - value,
  getResult: (total: number) => total,
}

test('a change that leaves a row equal emits nothing, before or after filter and mapValues', async () => {
  const driver = await startDriver((env) => {
    const table = addTable<{ n: number; tags: string[] }>(env, 'in')
    table.toStream().print('all')
    table
      .filter(({ n }) => n > 0)
      .mapValues(({ n }, key) => `${key}${n % 2}`)
      .sinkTo('mapped', sinkOf())
  })
  const values = [
    null,
    { n: 0, tags: [] },
    { n: 1, tags: ['x'] },
    { tags: ['x'], n: 1 },
    { n: 3, tags: [] },
    { n: 0, tags: [] },
    null,
    null,
  ]
  await driver.send('in', ...values.map((value) => ({ key: 'a', value })))
  expect(driver.output<any>('all').map(({ value }) => value?.n)).toEqual([0, 1, 3, 0, undefined])
  expect(driver.output('mapped')).toEqual([
    { key: 'a', value: 'a1' },
    { key: 'a', value: null },
  ])
})

test('sum and mean of a table keep no rounding error from a retracted value', async () => {
  const driver = await startDriver((env) => {
    const group = addTable<{ price: number }>(env, 'in').groupBy(() => 'all')
    group
      .aggregate(
        'sum',
        sumOf(({ price }) => price),
      )
      .toStream()
      .print('sums')
    group
      .aggregate(
        'mean',
        mean(({ price }) => price),
      )
      .toStream()
      .print('means')
  })
  const setPrice = (key: string, price: number, note = '') => driver.send('in', { key, value: { price, note } })
  await setPrice('a', 0.1)
  await setPrice('b', 1e20)
  await setPrice('b', 0.7)
  await setPrice('a', 0.1, 'only another field has changed')
  await driver.send('in', { key: 'b', value: null })
  expect(driver.output<any>('sums').map(({ value }) => value)).toEqual([0.1, 1e20, 0.1 + 0.7, 0.1])
  expect(driver.output<any>('means').map(({ value }) => value)).toEqual([0.1, 5e19, (0.1 + 0.7) / 2, 0.1])
})

test('a record that an as-of join accepts within its retention is not late for the next window', async () => {
  const driver = await startDriver((env) => {
    const options = { timestamp: ({ time }: any) => time }
    const rows = env.fromTable('rows', iterableSource<any>([]), options)
    env
      .fromSource('records', iterableSource<any>([]), options)
      .keyBy(() => 'a')
      .join('join', rows, (record) => record, { asOf: 'eventTime', retention: 100 })
      .keyBy(() => 'a')
      .window(tumbling(10))
      .aggregate('count', count())
      .print('out')
  })
  await driver.send('rows', { key: 'a', value: 1, time: 0 }, { key: 'a', value: 2, time: 500 })
  await driver.send('records', { time: 1 }, { time: 90 })
  await driver.send('records', { time: 2 }, { time: 111 })
  expect(driver.output('out')).toEqual([{ key: 'a', start: 0, end: 10, value: 2 }])
  expect(driver.getLateRecords()).toEqual([])
})

test('a row that changes within its group gives one result, and the last row deletes the group', async () => {
  const driver = await startDriver((env) =>
    addTable<number>(env, 'in')
      .groupBy((value) => value % 2 === 0)
      .aggregate('sum', sum)
      .toStream()
      .print('out'),
  )
  for (const value of [2, 4, 3, null]) await driver.send('in', { key: 'a', value })
  const getResults = (group: boolean) =>
    driver.output<any>('out').flatMap(({ key, value }) => (key === group ? [value] : []))
  expect([getResults(true), getResults(false)]).toEqual([
    [2, 4, null],
    [3, null],
  ])
})

test('falsy keys and values are rows', async () => {
  const driver = await startDriver((env) => {
    const table = addTable<unknown, any>(env, 'in')
    table
      .join('self', table, (left, right) => [left, right])
      .toStream()
      .print('out')
  }, 1)
  const rows = [
    [0, false],
    ['', 0],
    [false, ''],
    ['\0', 0],
    [0n, NaN],
  ]
  await driver.send('in', ...rows.map(([key, value]) => ({ key, value })))
  expect(driver.output('out')).toEqual(rows.map(([key, value]) => ({ key, value: [value, value] })))
})

test('struct keys are compared by value, and reach callbacks and sinks as structs', async () => {
  type Id = { region: string; id: number }
  const driver = await startDriver((env) => {
    const customers = addTable<string, Id>(env, 'customers')
    addTable<Id, [string, number]>(env, 'orders')
      .join('by-foreign-key', customers, (_, name, key) => `${key[1]} ${name}`, { foreignKey: (id) => id })
      .sinkTo('orders-out', sinkOf())
    env
      .fromSource('clicks', iterableSource<Id>([]))
      .keyBy(({ id, region }) => ({ id, region }))
      .join('by-key', customers, (_, name, key) => `${key.region} ${name}`)
      .print('clicks-out')
  })
  await driver.send('customers', { key: { region: 'eu', id: 1 }, value: 'first' })
  await driver.checkpoint()
  await driver.restart({ parallelism: 3 })
  await driver.send('orders', { key: ['o', 7], value: { id: 1, region: 'eu' } })
  await driver.send('clicks', { region: 'eu', id: 1 }, { region: 'us', id: 1 })
  expect(driver.output('orders-out')).toEqual([{ key: ['o', 7], value: '7 first' }])
  expect(driver.output('clicks-out')).toEqual(['eu first'])
})

test('callbacks that modify their arguments change no stored row', async () => {
  type Row = { items: number[] }
  const takeCount = (row: Row) => row.items.splice(0).length
  const driver = await startDriver((env) => {
    const table = addTable<Row>(env, 'in')
    table.toStream().map(({ value }) => value && takeCount(value))
    const kept = table.filter(takeCount)
    const joined = kept.join('joined', table, (a, b) => ({ items: [takeCount(a), takeCount(b)] }), {
      foreignKey: (row) => (takeCount(row), 'a'),
    })
    joined.groupBy(takeCount).topN('top', { limit: 1, score: takeCount }).toStream().print('top-out')
    const keys = env.fromSource('keys', iterableSource<string>([])).keyBy((key) => key)
    keys.join('lookup', table, (_, row) => takeCount(row)).print('out')
  })
  await driver.send('in', { key: 'a', value: { items: [1, 2, 3] } })
  await driver.send('keys', 'a', 'a')
  expect(driver.output('out')).toEqual([3, 3])
  expect(toRows(driver.output('top-out'))).toEqual({ 2: [{ items: [3, 3] }] })
})

test('a silent table does not hold the event time of a stream that is joined with it', async () => {
  const driver = await startDriver((env) =>
    env
      .fromSource('in', iterableSource<number>([]), { timestamp: (time) => time })
      .keyBy(() => 'a')
      .leftJoin('join', env.fromTable('rows', iterableSource<any>([]), { timestamp: () => 0 }), (time) => time)
      .keyBy(() => 'a')
      .window(tumbling(10))
      .process('count', (times) => times.length)
      .print('out'),
  )
  await driver.send('rows', { key: 'a', value: 1 })
  await driver.send('in', 1, 2, 25)
  expect(driver.output('out')).toMatchObject([{ start: 0, value: 2 }])
})

describe('an upgrade', () => {
  const firstVersion = (env: Environment) => addTable<number>(env, 'rows').toStream().print('changes')

  test('backfills the joins, aggregations and sinks that it adds to an existing table, once', async () => {
    const driver = await startDriver(firstVersion)
    await driver.send('rows', ...['a', 'b', 'c'].map((key, value) => ({ key, value: value + 1 })))
    await driver.checkpoint()
    const job = defineJob('job', (env) => {
      const table = addTable<number>(env, 'rows')
      table.toStream().print('changes')
      table.sinkTo('copy', sinkOf())
      table
        .groupBy(() => 'all')
        .aggregate('sum', sum)
        .toStream()
        .print('sum-out')
      table
        .join('linked', table, (a, b) => a + b, { foreignKey: () => 'c' })
        .toStream()
        .print('linked-out')
      const keys = env.fromSource('keys', iterableSource<string>([]), { timestamp: () => 5 }).keyBy((key) => key)
      keys.join('latest', table, (_, row) => row).print('latest-out')
      keys.join('as-of', table, (_, row) => row, { asOf: 'eventTime' }).print('as-of-out')
    })
    await driver.restart({ job, parallelism: 3 })
    await driver.restart()
    await driver.checkpoint()
    await driver.restart({ parallelism: 1 })
    await driver.send('rows', { key: 'a', value: 10 })
    await driver.send('keys', 'b')
    await driver.finish()
    expect(driver.output('changes')).toHaveLength(4)
    expect(toRows(driver.output('copy'))).toEqual({ a: 10, b: 2, c: 3 })
    expect(toRows(driver.output('sum-out'))).toEqual({ all: 15 })
    expect(toRows(driver.output('linked-out'))).toEqual({ a: 13, b: 5, c: 6 })
    expect([driver.output('latest-out'), driver.output('as-of-out')]).toEqual([[2], [2]])
  })

  test('is refused if an aggregation reads another table, whose rows it would add to the old ones', async () => {
    const createJob = (id: string) =>
      defineJob('job', (env) => {
        const tables = { a: addTable<number>(env, 'a'), b: addTable<number>(env, 'b') }
        tables[id as 'a'].groupBy(() => 0).aggregate('sum', sum)
      })
    const driver = await createTestDriver(createJob('a'))
    await driver.checkpoint()
    await expect(driver.restart({ job: createJob('b') })).rejects.toMatchObject({
      code: 'INCOMPATIBLE_STATE',
      message: expect.stringContaining("an aggregation of 'a', but the job now has an aggregation of 'b'"),
    })
  })

  test('migrates an accumulator', async () => {
    const createJob = (fn: any) =>
      defineJob('job', (env) =>
        addTable<number>(env, 'in')
          .groupBy(() => 0)
          .aggregate('sum', fn)
          .toStream()
          .print('out'),
      )
    const driver = await createTestDriver(createJob(sum))
    await driver.send('in', { key: 'a', value: 1 })
    await driver.checkpoint()
    await driver.restart({ job: createJob({ ...sum, version: 2, migrate: (total: number) => total * 100 }) })
    await driver.send('in', { key: 'b', value: 2 })
    expect(toRows(driver.output('out'))).toEqual({ 0: 102 })
  })
})

describe('bad input', () => {
  test.each([
    [{ key: null, value: 1 }, 'BAD_RECORD', 'it has no key'],
    [{ value: 1 }, 'BAD_RECORD', 'it has no key'],
    [{ id: 'a' }, 'BAD_RECORD', 'records of the form { key, value }'],
    [null, 'BAD_RECORD', 'records of the form { key, value }'],
    [{ key: NaN, value: 1 }, 'BAD_KEY', 'not NaN'],
    [{ key: new Set([1]), value: 1 }, 'BAD_KEY', 'not Set'],
  ])('the record %p fails the job with its position', async (record, code, reason) => {
    const driver = await startDriver((env) => addTable(env, 'in'))
    const error = await driver.send('in', { key: 'a', value: 1 }, record).catch((error) => error)
    expect(error).toMatchObject({ code, message: expect.stringContaining(reason) })
    expect(error.message).toContain("at 'in', index 1")
  })

  test('a score that is no number fails the job', async () => {
    const driver = await startDriver((env) =>
      addTable(env, 'in')
        .groupBy(() => 0)
        .topN('top', { limit: 1, score: (row) => row.missing }),
    )
    await expect(driver.send('in', { key: 'a', value: {} })).rejects.toThrow(/'top' failed.*index 0.*not undefined/)
  })

  const keyed = (env: Environment) => env.fromSource('s', iterableSource<string>([])).keyBy((key) => key)
  test.each<[string, (table: any, env: Environment) => unknown]>([
    [
      "retract of 'x' must be a function",
      (table) => table.groupBy(() => 0).aggregate('x', { ...sum, retract: undefined }),
    ],
    ["The right side of 'x' is not a table", (table, env) => table.join('x', keyed(env), () => 0)],
    ["outerJoin 'x' takes no foreignKey", (table) => table.outerJoin('x', table, () => 0, { foreignKey: () => '' })],
    ['only with asOf', (table, env) => keyed(env).join('x', table, () => 0, { retention: '1h' })],
    ['limit must be a whole number', (table) => table.groupBy(() => 0).topN('x', { limit: 0, score: () => 0 })],
  ])('building fails with: %s', (message, build) => {
    expect(() => buildGraph(defineJob('job', (env) => build(addTable(env, 'in'), env)))).toThrow(message)
  })
})
