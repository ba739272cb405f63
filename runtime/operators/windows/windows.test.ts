import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, session, sideOutput, sliding, tumbling, type AggregateFunction, type Collector } from 'millrace'
import type { WindowAssigner, WindowOptions } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver, definePipelineJob } from '../../test-support/drive.ts'
import {
  arbitraryDisturbances,
  toMultiset,
  runDisturbed,
  createWarningLogger,
} from '../../time/test-support/driving.ts'

type Aggregate = AggregateFunction<number, any, unknown>

const list: Aggregate = {
  createAccumulator: () => [],
  add: (ts, all) => (all.push(ts), all),
  getResult: (all) => all.sort((a: number, b: number) => a - b).join(),
  merge: (a, b) => (a.push(...b), a),
}
const sum: Aggregate = {
  createAccumulator: () => 0,
  add: (ts, a) => a + ts / 7,
  getResult: Number,
  merge: (a, b) => a + b,
}
const lateData = sideOutput<number>('late')

/** The records are their own timestamps, and have one key. */
function createWindowJob(assigner: WindowAssigner, options: WindowOptions<number> = {}, aggregate = list) {
  return defineJob('windows', (env) => {
    const results = env
      .fromSource('in', iterableSource<number>([]), { timestamp: (ts) => ts })
      .keyBy(() => 'k')
      .window(assigner, options)
      .aggregate('list', aggregate)
    results
      .process('show', {
        processElement({ start, end, value }, { timestamp }, out: Collector<string>) {
          expect(timestamp).toBe(end - 1)
          out.collect(`${start}..${end} ${String(value)}`)
        },
      })
      .print('out')
    results.getSideOutput(lateData).print('late')
  })
}

describe('a key with many slices', () => {
  const timestamps = fc
    .array(fc.oneof({ weight: 9, arbitrary: fc.constant(0) }, fc.nat(150)), { minLength: 200, maxLength: 200 })
    .map((delays) => delays.map((delay, index) => ['in', index * 2 - 100 - delay] as const))
  const windows = fc.record({ size: fc.integer({ min: 50, max: 120 }), slide: fc.integer({ min: 1, max: 5 }) })

  test('gives what separate windows do, with late records and an offset', async () => {
    await fc.assert(
      fc.asyncProperty(
        timestamps,
        windows,
        fc.nat(40),
        arbitraryDisturbances(200),
        async (inputs, grid, lateness, plan) => {
          const run = (aggregate: Aggregate, disturbancePlan: typeof plan) => {
            const job = createWindowJob(
              sliding(grid.size, grid.slide, -1),
              { allowedLateness: lateness, lateData },
              aggregate,
            )
            return runDisturbed(job, inputs, disturbancePlan)
          }
          const [sliced, separate] = [await run(list, plan), await run({ ...list, merge: undefined }, [])]
          for (const sink of ['out', 'late']) expect(toMultiset(sliced(sink))).toEqual(toMultiset(separate(sink)))
        },
      ),
      { seed: 3, numRuns: 6 },
    )
  })

  test('sums to the same last bit with or without restarts', async () => {
    const [inputs] = await fc.sample(timestamps, { seed: 4, numRuns: 1 })
    const job = createWindowJob(sliding(100, 2), { allowedLateness: 30 }, sum)
    const restarts = [50, 120, 170].map((at) => ({ at, checkpoint: true, restartAt: 1 }))
    const [undisturbed, disturbed] = [await runDisturbed(job, inputs!, []), await runDisturbed(job, inputs!, restarts)]
    expect(disturbed('out')).toEqual(undisturbed('out'))
  })

  test('costs one add for a record and a few merges for a window', async () => {
    let [adds, merges] = [0, 0]
    const counting: Aggregate = { ...sum, add: (_, a) => (adds++, a + 1), merge: (a, b) => (merges++, a + b) }
    const driver = await createTestDriver(createWindowJob(sliding(600, 1), {}, counting))
    await driver.send('in', ...Array(1500).keys())
    expect(adds).toBe(1500)
    expect(merges).toBeLessThan(4 * driver.output('out').length)
  })
})

test.each([
  [tumbling(10), ['0..10 1,2', '10..20 3', '30..40 4']],
  [tumbling('10ms', '-3ms'), ['-3..7 1', '7..17 2,3', '27..37 4']],
  [sliding(20, 10), ['-10..10 1,2', '0..20 1,2,3', '10..30 3', '20..40 4', '30..50 4']],
  [sliding(5, 10), ['0..5 1', '10..15 3', '30..35 4']],
  [session(10), ['0..20 1,2,3', '30..40 4']],
])('in processing time %j follows the clock, and fires the rest at the end', async (assigner, expected) => {
  const driver = await createTestDriver(createWindowJob(assigner, { time: 'processing' }))
  for (const [index, pause] of [9, 1, 20, 0].entries()) {
    await driver.send('in', index + 1)
    await driver.advanceTime(pause)
    if (index === 1) await driver.checkpoint().then(() => driver.restart({ parallelism: 2 }))
  }
  expect(driver.output('out')).toEqual(expected.filter((line) => !line.endsWith(' 4')))
  await driver.finish()
  expect(driver.output('out')).toEqual(expected)
})

test('late records with no side output are logged, but not each of them', async () => {
  const logger = createWarningLogger()
  const driver = await createTestDriver(createWindowJob(tumbling(10)), { logger })
  await driver.send('in', 50, 1, 2, 3)
  await driver.advanceTime('10s')
  await driver.send('in', 4)
  expect(logger.warnings).toEqual([1, 4].map((index) => expect.stringContaining(`late record at 'in', index ${index}`)))
})

describe('on restore', () => {
  async function createCheckpointedDriver() {
    const driver = await createTestDriver(createWindowJob(sliding(20, 10), { lateData }))
    await driver.send('in', 1, 25)
    await driver.checkpoint()
    return driver
  }

  test.each([
    ['size', createWindowJob(sliding(30, 10))],
    ['offset', createWindowJob(sliding(20, 10, 1))],
    ['kind', createWindowJob(session(20))],
    ['time', createWindowJob(sliding(20, 10), { time: 'processing' })],
    ['merge', createWindowJob(sliding(20, 10), {}, { ...list, merge: undefined })],
  ])('a change of %s is rejected', async (_, job) => {
    await expect((await createCheckpointedDriver()).restart({ job })).rejects.toMatchObject({
      code: 'INCOMPATIBLE_STATE',
      message: expect.stringMatching(/'list'.*saved for sliding\(20, 10, 0\) in event time.*new id/),
    })
  })

  test('a longer allowedLateness does not reopen windows that were removed', async () => {
    const driver = await createCheckpointedDriver()
    await driver.restart({ job: createWindowJob(sliding(20, 10), { lateData, allowedLateness: '1h' }) })
    await driver.checkpoint()
    await driver.restart({ parallelism: 2 })
    await driver.send('in', 2, 35, 15)
    expect(driver.output('late')).toEqual([2])
    expect(driver.output('out').slice(2)).toEqual(['10..30 25', '10..30 15,25'])
  })
})

test.each([
  [() => createWindowJob(tumbling(0)), "A tumbling window's size must be a whole number of milliseconds from 1"],
  [() => createWindowJob(sliding('1m', '0s')), "A sliding window's slide must be"],
  [() => createWindowJob(session(-1)), "A session's gap must be"],
  [() => createWindowJob(tumbling(Infinity)), 'not Infinity'],
  [() => createWindowJob(tumbling(0.5)), 'not 0.5'],
  [() => createWindowJob('1m' as never), 'window takes tumbling(size)'],
  [() => createWindowJob(tumbling(1), { alowedLateness: 1 } as never), "no option 'alowedLateness'"],
  [() => createWindowJob(tumbling(1), { lateData: 'late' as never }), 'sideOutput(name)'],
  [
    () => createWindowJob(tumbling(1), { time: 'processing', allowedLateness: 1 }),
    'No record is late in processing time',
  ],
  [() => createWindowJob(session(1), {}, { ...list, merge: undefined }), "'list' needs merge"],
  [() => createWindowJob(sliding('7d', '1s'), {}, { ...list, merge: undefined }), 'more than 100000 windows'],
])('an invalid window is rejected when the job is built (%#)', async (job, message) => {
  await expect(async () => createTestDriver(job())).rejects.toThrow(message)
})

test.each([
  [{ add: () => undefined }, 'add gave undefined'],
  [{ add: async () => [] }, 'must be synchronous'],
  [{ createAccumulator: () => new URL('file:///') }, 'URL'],
])('a faulty aggregate is an error that names the record (%#)', async (fault, message) => {
  const driver = await createTestDriver(createWindowJob(tumbling(10), {}, { ...list, ...fault }))
  await expect(driver.send('in', 1)).rejects.toThrow(new RegExp(`'list'.*index 0.*${message}`))
})

test('a record with no event time is an error', async () => {
  const job = definePipelineJob((input) =>
    input
      .keyBy(() => 'k')
      .process('tick', {
        processElement: (_, { timerService }) => timerService.registerProcessingTimeTimer(1),
        onTimer: (time, _, out: Collector<number>) => out.collect(time),
      })
      .keyBy(() => 'k')
      .window(tumbling(10))
      .aggregate('list', list),
  )
  const driver = await createTestDriver(job)
  await driver.send('in', 1)
  await expect(driver.advanceTime(1)).rejects.toThrow(/'list'.*has no event time/)
})
