import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import {
  calendar,
  count,
  countWindow,
  defineJob,
  maximum,
  mean,
  minimum,
  session,
  sliding,
  sum,
  tumbling,
} from 'millrace'
import type { AggregateFunction, DataStream, KeyedStream, WindowAssigner, WindowOptions } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../../test-support/drive.ts'
import { arbitraryDisturbances, runDisturbed, toMultiset } from '../../time/test-support/driving.ts'
import { readFixture } from './test-support/fixtures.ts'

type Reading = { id: string; time: number | string; value?: number }

function createJob(build: (keyed: KeyedStream<string, Reading>) => DataStream<any>, maxOutOfOrderness = 0) {
  return defineJob('windows', (env) => {
    const options = { timestamp: ({ time }: Reading) => time, maxOutOfOrderness, maxFutureSkew: Infinity }
    build(env.fromSource('in', iterableSource<Reading>([]), options).keyBy(({ id }) => id)).print('out')
  })
}

const createCountJob = (assigner: WindowAssigner, options?: WindowOptions<Reading>, maxOutOfOrderness = 0) =>
  createJob((keyed) => keyed.window(assigner, options).aggregate('count', count()), maxOutOfOrderness)
const createReadings = (...times: (number | string)[]) => times.map((time) => ({ id: 'a', time }))

async function runToEnd(job: ReturnType<typeof createJob>, readings: Reading[]) {
  const driver = await createTestDriver(job)
  await driver.send('in', ...readings)
  await driver.finish()
  return driver.output<any>('out')
}

describe('calendar', () => {
  test('follows the start of daylight saving time', async () => {
    const job = createCountJob(calendar('day', { timeZone: 'Europe/Berlin' }))
    expect(await runToEnd(job, readFixture('daily-window-across-dst').records)).toEqual([
      { key: 'a', start: Date.parse('2024-03-30T23:00Z'), end: Date.parse('2024-03-31T22:00Z'), value: 2 },
      { key: 'a', start: Date.parse('2024-03-31T22:00Z'), end: Date.parse('2024-04-01T22:00Z'), value: 1 },
    ])
  })

  test.each([
    ['day', {}, '1969-12-31T23:59:59.999Z', '1969-12-31T00:00Z', '1970-01-01T00:00Z'],
    ['day', { timeZone: 'America/New_York' }, '2024-11-04T04:30Z', '2024-11-03T04:00Z', '2024-11-04T05:00Z'],
    // This day has no midnight, the next row's has no successor, and in the third the date went back at 00:01.
    ['day', { timeZone: 'America/Sao_Paulo' }, '2018-11-04T12:00Z', '2018-11-04T03:00Z', '2018-11-05T02:00Z'],
    ['day', { timeZone: 'Pacific/Apia' }, '2011-12-30T09:00Z', '2011-12-29T10:00Z', '2011-12-30T10:00Z'],
    ['day', { timeZone: 'America/St_Johns' }, '2006-10-29T03:00Z', '2006-10-29T02:30Z', '2006-10-30T03:30Z'],
    ['week', { timeZone: '+05:30' }, '2024-01-07T12:00Z', '2023-12-31T18:30Z', '2024-01-07T18:30Z'],
    ['week', { firstDayOfWeek: 'sunday' }, '2024-01-07T00:00Z', '2024-01-07T00:00Z', '2024-01-14T00:00Z'],
    ['month', { timeZone: 'Europe/Berlin' }, '2024-02-29T23:00Z', '2024-02-29T23:00Z', '2024-03-31T22:00Z'],
  ] as const)('%s %j puts %s between %s and %s', async (unit, options, time, start, end) => {
    expect(await runToEnd(createCountJob(calendar(unit, options)), createReadings(time))).toEqual([
      { key: 'a', start: Date.parse(start), end: Date.parse(end), value: 1 },
    ])
  })

  test('takes the first and the last time that a Date can hold', async () => {
    const results = await runToEnd(createCountJob(calendar('month')), createReadings(-8.64e15, 8.64e15))
    expect(results).toMatchObject([{ start: -8.64e15 }, { end: 8.64e15 + 1 }])
  })

  test('refuses state that was saved in another time zone', async () => {
    const driver = await createTestDriver(createCountJob(calendar('day', { timeZone: 'europe/berlin' })))
    await driver.checkpoint()
    await driver.restart({ job: createCountJob(calendar('day', { timeZone: 'Europe/Berlin' })) })
    await expect(driver.restart({ job: createCountJob(calendar('day')) })).rejects.toThrow(
      'calendar(day, Europe/Berlin)',
    )
  })
})

test('countWindow gives the last records of each key, with any function and across restarts', async () => {
  const list: AggregateFunction<Reading, unknown[], unknown[]> = {
    createAccumulator: () => [],
    add: ({ value }, values) => [...values, value],
    getResult: (values) => values,
  }
  const size = fc.integer({ min: 1, max: 40 })
  const ids = fc.array(fc.constantFrom('a', 'a', 'a', 'b'), { minLength: 100, maxLength: 100 })
  const property = fc.asyncProperty(size, fc.nat(6), ids, arbitraryDisturbances(100), async (size, step, ids, plan) => {
    const slide = step || size
    const readings = ids.map((id, value) => ({ id, time: -value, value }))
    const expected = [...Map.groupBy(readings, ({ id }) => id)].flatMap(([key, ofKey]) =>
      ofKey.flatMap((_, index) => {
        const [start, end] = [Math.max(0, index + 1 - size), index + 1]
        return end % slide === 0 ? { key, start, end, value: ofKey.slice(start, end).map(({ value }) => value) } : []
      }),
    )
    const job = createJob((keyed) => {
      const windows = keyed.window(countWindow(size, step || undefined))
      return windows.aggregate('separate', list).union(
        windows.aggregate('sliced', { ...list, merge: (a, b) => [...a, ...b] }),
        windows.process('records', (records) => records.map(({ value }) => value)),
      )
    })
    const output = await runDisturbed(
      job,
      readings.map((reading) => ['in', reading]),
      plan,
    )
    expect(toMultiset(output('out'))).toEqual(toMultiset([...expected, ...expected, ...expected]))
  })
  await fc.assert(property, { seed: 1, numRuns: 15 })
})

describe('emitEvery', () => {
  const describeResult = ({ start, end, value, isFinal }) => `${start}..${end} ${value} ${isFinal ? 'final' : 'early'}`

  test.each([
    [tumbling(10), ['0..10 2 early'], ['0..10 3 early'], ['0..10 3 final']],
    [session(10), ['1..12 2 early'], ['1..17 3 early'], ['1..17 3 final']],
    [calendar('day'), ['0..86400000 2 early'], ['0..86400000 3 early'], ['0..86400000 3 final']],
    [
      sliding(10, 5),
      ['-5..5 2 early', '0..10 2 early'],
      ['-5..5 2 final', '0..10 3 early', '5..15 1 early'],
      ['0..10 3 final', '5..15 1 final'],
    ],
  ])('emits the open windows of %j that have changed', async (assigner, first, second, last) => {
    const driver = await createTestDriver(createCountJob(assigner, { emitEvery: '10s' }))
    const getOutput = () => driver.output<any>('out').map(describeResult)
    await driver.send('in', ...createReadings(1, 2))
    await driver.advanceTime(9999)
    expect(getOutput()).toEqual([])
    await driver.advanceTime(1)
    await driver.advanceTime('1m')
    expect(getOutput()).toEqual(first)
    await driver.send('in', ...createReadings(7))
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await driver.advanceTime('10s')
    await driver.finish()
    expect(getOutput()).toEqual([...first, ...second, ...last])
  })

  test('shares the timer of a processing-time window', async () => {
    const driver = await createTestDriver(createCountJob(tumbling(25), { time: 'processing', emitEvery: 10 }))
    for (let time = 0; time < 40; time += 10) {
      await driver.send('in', ...createReadings(0))
      await driver.advanceTime(10)
    }
    const expected = ['0..25 1 early', '0..25 2 early', '0..25 3 final', '25..50 1 early']
    expect(driver.output<any>('out').map(describeResult)).toEqual(expected)
  })

  test('leaves the final results of overlapping windows with many slices unchanged', async () => {
    const run = async (options: WindowOptions<Reading>) => {
      const driver = await createTestDriver(createCountJob(sliding(60, 1), options, 20))
      for (let time = 0; time < 150; time += 10) {
        await driver.send('in', ...createReadings(...Array.from({ length: 20 }, (_, index) => time + index)))
        await driver.advanceTime(1)
      }
      await driver.finish()
      return driver.output<any>('out').flatMap(({ isFinal, ...result }) => (isFinal === false ? [] : result))
    }
    expect(await run({ emitEvery: 1 })).toEqual(await run({}))
  })
})

describe('the ready-made aggregates', () => {
  const getValue = ({ value }: Reading) => value!

  test.each([
    ['count', count<Reading>(), 3],
    ['sum', sum(getValue), -6],
    ['mean', mean(getValue), -2],
    ['minimum', minimum(getValue), -4],
    ['maximum', maximum(getValue), -1],
  ])('%s adds and merges', async (_, aggregate: AggregateFunction<Reading, any, number>, expected) => {
    const job = createJob((keyed) => keyed.window(session(10)).aggregate('result', aggregate), 100)
    const readings = [0, 20, 10].map((time, index) => ({ id: 'a', time, value: [-1, -4, -1][index] }))
    expect(await runToEnd(job, readings)).toEqual([{ key: 'a', start: 0, end: 30, value: expected }])
  })

  test('mean retracts a value', () => {
    const { createAccumulator, add, retract, getResult } = mean((value: number) => value)
    expect(getResult(retract(9, add(3, add(9, add(1, createAccumulator())))))).toBe(2)
  })

  test('name the record whose value is not a number', async () => {
    const job = createJob((keyed) => keyed.window(tumbling(10)).aggregate('total', sum(getValue)))
    await expect(runToEnd(job, createReadings(1))).rejects.toThrow(/'total'.*index 0.*sum returned undefined/)
  })
})

describe('version and migrate', () => {
  const migrate = (old: number, fromVersion: number) => ({ sum: old * 10 * fromVersion, count: old })
  const createMeanJob = (assigner: WindowAssigner, options: object) =>
    createJob(
      (keyed) =>
        keyed.window(assigner).aggregate(
          'count',
          mean(() => 40),
          options,
        ),
      10_000,
    )

  test.each([tumbling(2), sliding(4, 2), session(2), calendar('day'), countWindow(51)])(
    'convert each accumulator of %j',
    async (assigner) => {
      const driver = await createTestDriver(createCountJob(assigner, undefined, 10_000))
      await driver.send('in', ...createReadings(...Array.from({ length: 50 }, (_, index) => index * 10)))
      await driver.checkpoint()
      await expect(driver.restart({ job: createMeanJob(assigner, { version: 2 }) })).rejects.toThrow('Give it migrate')
      await driver.restart({ job: createMeanJob(assigner, { version: 2, migrate }) })
      await driver.send('in', ...createReadings(0))
      await driver.finish()
      const means = new Set(driver.output<any>('out').map(({ value }) => value))
      expect(means).toEqual(new Set(assigner.kind === 'count' || assigner.kind === 'calendar' ? [540 / 51] : [25, 10]))
    },
  )

  test('convert the records that process has stored', async () => {
    const createProcessJob = (options?: object) =>
      createJob((keyed) => keyed.window(tumbling(10)).process('all', (records) => records, options))
    const driver = await createTestDriver(createProcessJob())
    await driver.send('in', ...createReadings(1))
    await driver.checkpoint()
    await driver.restart({ job: createProcessJob({ version: 2, migrate: (old: Reading) => ({ ...old, value: 7 }) }) })
    await driver.finish()
    expect(driver.output('out')).toMatchObject([{ value: [{ time: 1, value: 7 }] }])
  })
})

test.each([
  [() => createCountJob(calendar('day', { timeZone: 'Europe/Atlantis' })), "not 'Europe/Atlantis'"],
  [() => createCountJob(calendar('day', 'Europe/Berlin' as never)), 'calendar takes options'],
  [() => createCountJob(calendar('day', { timezone: 'UTC' } as never)), "no option 'timezone'"],
  [() => createCountJob(calendar('year' as never)), "calendar's unit must be one of"],
  [() => createCountJob(countWindow(0)), "A count window's size must be a whole number"],
  [() => createCountJob(countWindow(2), { allowedLateness: 1 }), 'takes no allowedLateness'],
  [() => createCountJob(tumbling(1), { emitEvery: 0 }), 'emitEvery must be finite and longer than zero'],
  [() => createJob((keyed) => keyed.window(tumbling(1)).aggregate('n', count(), { version: 0 })), "version of 'n'"],
])('an invalid declaration is rejected when the job is built (%#)', async (job, message) => {
  await expect(async () => createTestDriver(job())).rejects.toThrow(message)
})
