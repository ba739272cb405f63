import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, sideOutput, type Collector, type IntervalJoinOptions, type IntervalJoinType } from 'millrace'
import { iterableSource } from 'millrace/io'
import { createTestDriver } from '../test-support/drive.ts'
import { arbitraryDisturbances, toMultiset, runDisturbed, createWarningLogger } from '../time/test-support/driving.ts'
import { joinArrays } from '../time/test-support/random-dataflow.ts'
import { readFixture } from './windows/test-support/fixtures.ts'

interface Event {
  key: string
  ts: number
  id?: number
}

const lateData = sideOutput<Event>('late')

function createJoinJob(options: IntervalJoinOptions<Event, IntervalJoinType>, maxOutOfOrderness = 0) {
  return defineJob('join', (env) => {
    const keyed = (id: string) =>
      env
        .fromSource(id, iterableSource<Event>([]), { timestamp: (event) => event.ts, maxOutOfOrderness })
        .keyBy(({ key }) => key)
    const pairs = keyed('left').intervalJoin('join', keyed('right'), options, (left, right) => {
      const pair = [left?.id ?? left?.ts, right?.id ?? right?.ts]
      for (const event of [left, right]) if (event) event.id = NaN
      return pair
    })
    pairs
      .process('add-timestamp', {
        processElement: (pair, { timestamp }, out: Collector<unknown>) => out.collect([...pair, timestamp]),
      })
      .print('pairs')
    pairs.getSideOutput(lateData).print('late')
  })
}

test.each(['inner', 'left', 'outer'] as const)(
  'type %s matches a nested-loop join across crashes and rescales',
  async (type) => {
    const bursts = fc.array(
      fc.record({
        side: fc.constantFrom('left', 'right'),
        events: fc.array(fc.tuple(fc.constantFrom('hot', 'hot', 'hot', 'a', 'b'), fc.nat(20)), { minLength: 20 }),
      }),
      { minLength: 15 },
    )
    const bound = fc.integer({ min: -60, max: 60 })
    await fc.assert(
      fc.asyncProperty(bursts, bound, bound, arbitraryDisturbances(300), async (sent, a, b, plan) => {
        const [lowerBound, upperBound] = [Math.min(a, b), Math.max(a, b)]
        const inputs = sent
          .flatMap(({ side, events }) => events.map(([key, jitter]) => ({ side, key, jitter })))
          .map(({ side, key, jitter }, id) => [side, { key, id, ts: Math.floor(id / 4) - 50 - jitter }] as const)
        const listEvents = (expectedSide: string) =>
          inputs.flatMap(([side, event]) => (side === expectedSide ? [event] : []))
        const expected = joinArrays(listEvents('left'), listEvents('right'), { lowerBound, upperBound, type }).map(
          ([left, right]) => [left?.id, right?.id, Math.max(left?.ts ?? -Infinity, right?.ts ?? -Infinity)],
        )
        const output = await runDisturbed(createJoinJob({ lowerBound, upperBound, type }, 20), inputs, plan)
        expect(toMultiset(output('pairs')).join()).toBe(toMultiset(expected).join())
      }),
      { seed: 5, numRuns: 8 },
    )
  },
  30_000,
)

const createEvents = (...times: number[]) => times.map((ts) => ({ key: 'a', ts }))

test('includes both bounds, and accepts negative durations', async () => {
  const driver = await createTestDriver(createJoinJob({ lowerBound: '-5s', upperBound: '-1s' }))
  await driver.send('right', ...createEvents(4999, 5000, 9000, 9001))
  await driver.send('left', ...createEvents(10_000))
  expect(driver.output('pairs')).toEqual([
    [10_000, 5000, 10_000],
    [10_000, 9000, 10_000],
  ])
})

test('emits an unmatched record with its own timestamp, as soon as its interval has ended', async () => {
  const driver = await createTestDriver(createJoinJob({ lowerBound: 0, upperBound: 10, type: 'left' }))
  const advanceTo = async (ts: number) => {
    await driver.send('left', { key: 'b', ts })
    await driver.send('right', { key: 'c', ts })
  }
  await driver.send('left', ...createEvents(100))
  await advanceTo(111)
  expect(driver.output('pairs')).toEqual([])
  await advanceTo(112)
  expect(driver.output('pairs')).toEqual([[100, undefined, 100]])
})

test('a left join emits an order that has no payment', async () => {
  const { orders, payments } = readFixture('left-interval-join')
  const addKey = (event: Event) => ({ ...event, key: String(event.id) })
  const driver = await createTestDriver(createJoinJob({ lowerBound: 0, upperBound: '1m', type: 'left' }))
  await driver.send('left', ...orders.map(addKey))
  await driver.send('right', ...payments.map(addKey))
  await driver.finish()
  expect(driver.output('pairs')).toEqual([
    [1, 1, payments[0].ts],
    [2, undefined, orders[1].ts],
  ])
})

test('sends a record behind the watermark to the side output, or else logs it', async () => {
  for (const hasSideOutput of [true, false]) {
    const logger = createWarningLogger()
    const driver = await createTestDriver(
      createJoinJob({ lowerBound: 0, upperBound: 10, ...(hasSideOutput && { lateData }) }),
      {
        logger,
      },
    )
    await driver.send('left', ...createEvents(100))
    await driver.send('right', ...createEvents(200, 50))
    expect(driver.output('late')).toEqual(hasSideOutput ? createEvents(50) : [])
    expect(logger.warnings).toEqual(hasSideOutput ? [] : [expect.stringContaining("late record at 'right', index 1")])
  }
})

test('rejects invalid bounds, an input without keys, and state saved under other bounds', async () => {
  await expect(createTestDriver(createJoinJob({ lowerBound: 2, upperBound: 1 }))).rejects.toThrow(
    'lowerBound at most upperBound',
  )
  await expect(createTestDriver(createJoinJob({ lowerBound: 0, upperBound: Infinity }))).rejects.toThrow(
    'finite bounds',
  )
  await expect(createTestDriver(createJoinJob({ lowerBound: '-5 secnods', upperBound: 1 }))).rejects.toThrow(
    "not '-5 secnods'",
  )
  const unkeyed = defineJob('join', (env) => {
    const events = env.fromSource('in', iterableSource<Event>([]))
    events.keyBy(({ key }) => key).intervalJoin('join', events as never, { lowerBound: 0, upperBound: 1 }, () => 1)
  })
  await expect(createTestDriver(unkeyed)).rejects.toThrow("The right side of 'join' has no keys")

  const driver = await createTestDriver(createJoinJob({ lowerBound: 0, upperBound: 1 }))
  await driver.checkpoint()
  await expect(driver.restart({ job: createJoinJob({ lowerBound: 0, upperBound: 2 }) })).rejects.toThrow(
    'saved for an interval join from 0 to 1 ms',
  )
  await expect(driver.restart({ job: createJoinJob({ lowerBound: 0, upperBound: 1, type: 'left' }) })).rejects.toThrow(
    'the job now has a left interval join',
  )
  await expect(
    createTestDriver(createJoinJob({ lowerBound: 0, upperBound: 1, type: 'right' as never })),
  ).rejects.toThrow(/type.*'right'/)
})
