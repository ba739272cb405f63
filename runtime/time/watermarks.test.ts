import { describe, expect, test } from '@jest/globals'
import { defineJob, sideOutput, tumbling, type Collector, type EventTimeOptions } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../test-support/drive.ts'
import { createWarningLogger } from './test-support/driving.ts'

const futureData = sideOutput<number>('future')

/** Lists the timestamps of two sources by the second. */
function createSecondsJob(options: EventTimeOptions<number> = {}) {
  return defineJob('seconds', (env) => {
    const read = (id: string) => env.fromSource(id, iterableSource<number>([]), { timestamp: (ts) => ts, ...options })
    const first = read('a')
    first.getSideOutput(futureData).print('future')
    first
      .union(read('b'))
      .keyBy(() => 'all')
      .window(tumbling('1s'))
      .process('list', (timestamps) => timestamps)
      .map(({ value }) => value)
      .print('out')
  })
}

describe.each([1, 3])('at parallelism %i', (parallelism) => {
  test('an idle source holds event time, and is named in the log', async () => {
    const logger = createWarningLogger()
    const driver = await createTestDriver(createSecondsJob(), { parallelism, logger })
    await driver.send('a', 1, 1001)
    await driver.advanceTime('1h')
    expect(driver.output('out')).toEqual([])
    expect(logger.warnings).toEqual([expect.stringMatching(/'list' has not started .* source 'b'.*advanceWhenIdle/)])

    await driver.send('b', 2, 1002)
    expect(driver.output('out')).toEqual([[1, 2]])
    expect(driver.getLateRecords()).toEqual([])
  })

  test('advanceWhenIdle moves event time on from the newest timestamp, also across a restart', async () => {
    const driver = await createTestDriver(createSecondsJob({ advanceWhenIdle: '30s' }), { parallelism })
    await driver.send('a', 1, 5001)
    await driver.send('b', 5001)
    await driver.advanceTime(30_500)
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await driver.advanceTime(498)
    expect(driver.output('out')).toEqual([[1]])
    await driver.advanceTime(1)
    expect(driver.output('out')).toEqual([[1], [5001, 5001]])
  })

  test('advanceWhenIdle gives a source with no records the time of the clock, less idleTimeout', async () => {
    const driver = await createTestDriver(createSecondsJob({ advanceWhenIdle: '30s' }), { parallelism, now: 100_000 })
    await driver.send('a', 100_000, 200_000)
    await driver.advanceTime(29_999)
    expect(driver.output('out')).toEqual([])
    await driver.advanceTime(1)
    expect(driver.output('out')).toEqual([[100_000]])
    await driver.send('b', 129_700)
    expect(driver.getLateRecords()).toEqual([])
  })

  test('a restart keeps the watermark of a source that is ahead and stays idle', async () => {
    const driver = await createTestDriver(createSecondsJob(), { parallelism })
    await driver.send('a', 10_000)
    await driver.send('b', 100)
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await driver.restart({ parallelism })
    await driver.send('b', 5000)
    expect(driver.output('out')).toEqual([[100]])
  })
})

test('two sources an hour apart that share only a sink do not make each other late', async () => {
  const job = defineJob('unrelated', (env) => {
    const list = (id: string) =>
      env
        .fromSource(id, iterableSource<number>([]), { timestamp: (ts) => ts })
        .keyBy(() => id)
        .window(tumbling('1m'))
        .process(`list-${id}`, (timestamps) => timestamps.length)
    list('old').union(list('new')).print('out')
  })
  const driver = await createTestDriver(job)
  for (let index = 0; index < 12; index++) {
    await driver.send('old', index * 10_000)
    await driver.send('new', 3_600_000 + index * 10_000)
    await driver.advanceTime('10s')
  }
  await driver.finish()
  expect(driver.output<{ value: number }>('out').map(({ value }) => value)).toEqual([6, 6, 6, 6])
})

describe('a source with no event-time options, beside one that has them', () => {
  const createJob = (combineBy: 'union' | 'connect') =>
    defineJob('mixed', (env) => {
      const timed = env.fromSource('timed', iterableSource<number>([]), { timestamp: (ts) => ts })
      const plain = env.fromSource('plain', iterableSource<number>([]))
      const merged =
        combineBy === 'union'
          ? timed.union(plain)
          : timed
              .keyBy(() => 'all')
              .connect(plain.keyBy(() => 'all'))
              .process('enrich', {
                processElement1: (ts, _context, out: Collector<number>) => out.collect(ts),
                processElement2() {},
              })
      merged
        .keyBy(() => 'all')
        .window(tumbling('1s'))
        .process('list', (values) => values)
        .map(({ value }) => value)
        .print('out')
    })

  test('holds event time if its records reach a window', async () => {
    const driver = await createTestDriver(createJob('union'), { now: 500 })
    await driver.send('timed', 1, 5000)
    await driver.send('plain', 500)
    await driver.advanceTime(1000)
    await driver.send('plain', 1500)
    expect(driver.output('out')).toEqual([[1, 500]])
  })

  test('does not if it is the other input of a connected process', async () => {
    const driver = await createTestDriver(createJob('connect'))
    await driver.send('timed', 1, 5000)
    expect(driver.output('out')).toEqual([[1]])
  })
})

describe('a record with a timestamp years in the future', () => {
  const YEARS_AHEAD = 4e13

  test('goes to futureData, and the valid ones are counted', async () => {
    const driver = await createTestDriver(createSecondsJob({ futureData }))
    await driver.send('b', 5000)
    await driver.send('a', 1, YEARS_AHEAD, 2, 1001)
    expect([driver.output('out'), driver.output('future')]).toEqual([[[1, 2]], [YEARS_AHEAD]])
  })

  test('with no side output or dead-letter topic is logged and kept, and does not move the watermark', async () => {
    const logger = createWarningLogger()
    const driver = await createTestDriver(createSecondsJob(), { logger })
    await driver.send('b', 5000)
    await driver.send('a', 1, YEARS_AHEAD, 2)
    await driver.finish()
    expect(driver.output('out')).toEqual([[1, 2], [5000], [YEARS_AHEAD]])
    expect(logger.warnings).toEqual([expect.stringContaining("'a', index 1")])
  })
})

test.each([undefined, null, NaN, Infinity, '5', '2026-01-31T12:00:00', new Date(NaN), 1.7e18])(
  '%p is a bad timestamp',
  async (timestamp) => {
    const driver = await createTestDriver(createSecondsJob())
    await expect(driver.send('a', 1, timestamp)).rejects.toMatchObject({
      code: 'BAD_RECORD',
      message: expect.stringContaining("'a', index 1: its timestamp"),
    })
  },
)

test.each([[1500n], [new Date(1500)], ['1970-01-01T02:00:01.500+02:00']])('%p is a timestamp', async (timestamp) => {
  const driver = await createTestDriver(createSecondsJob())
  await driver.send('a', 1499, timestamp, 1501, 2000)
  await driver.finish()
  expect(driver.output('out')).toEqual([[1499, timestamp, 1501], [2000]])
})

test.each([
  [1_700_000_000, 'seconds'],
  [1_700_000_000_000_000, 'microseconds'],
])('a warning says that %i looks like %s', async (timestamp, unit) => {
  const logger = createWarningLogger()
  const driver = await createTestDriver(createSecondsJob(), { logger, parallelism: 2 })
  await driver.send('a', timestamp, timestamp + 300)
  await driver.send('a', timestamp + 600)
  expect(logger.warnings).toEqual([expect.stringContaining(`looks like epoch ${unit}`)])
})
