import { afterEach, describe, expect, jest, test } from '@jest/globals'
import * as fc from 'fast-check'
import { defineJob, json, sideOutput, tumbling } from 'millrace'
import { kafkaSource } from 'millrace/kafka'
import { createTestDriver } from '../test-support/drive.ts'
import { createRange } from '../test-support/live-run.ts'
import { arbitraryDisturbances, runDisturbed, toMultiset } from '../time/test-support/driving.ts'
import { SimulatedRun } from '../time/test-support/simulated-run.ts'
import { getKeySlot, RecentRecords } from './recent-records.ts'

afterEach(() => void jest.restoreAllMocks())

describe('RecentRecords', () => {
  function createRing(lifetimeMs: number) {
    const consumed: unknown[] = []
    const ring = new RecentRecords(lifetimeMs, (_timestamp, value) => consumed.push(value))
    const add = (key, timestamp, watermark) => ring.add(key, getKeySlot(key), timestamp, timestamp, watermark)
    return { ring, add, consumed }
  }

  test('keeps two keys of one slot apart', () => {
    const { ring, add, consumed } = createRing(10)
    const slots = Map.groupBy(createRange(5000), getKeySlot)
    const [slot, [first, second]] = slots.entries().find(([, keys]) => keys.length > 1)!
    expect([add(first, 1, 0), add(second, 2, 11), add(second, 12, 12)]).toEqual([true, false, true])
    ring.take(first!, slot, 12)
    expect(consumed).toEqual([])
    ring.take(second!, slot, 12)
    expect(consumed).toEqual([12])
  })

  test('rejects records while it is full, and reuses the indexes of expired ones', () => {
    const { ring, add, consumed } = createRing(0)
    let count = 0
    while (add('a', count, 0)) count++
    expect(add('a', count, 2)).toBe(true)
    ring.takeAll(2, () => {})
    expect(consumed.join()).toBe(
      createRange(count + 1)
        .slice(2)
        .join(),
    )
  })
})

describe('an interval join', () => {
  interface Event {
    id: number
    key: number
    ts: number
    isLeft: boolean
  }

  const EVENT_COUNT = 300
  const arbitraryEvents = fc
    .array(fc.noBias(fc.tuple(fc.nat(5), fc.nat(6), fc.boolean())), { minLength: EVENT_COUNT, maxLength: EVENT_COUNT })
    .map((drawn) => drawn.map(([key, delay, isLeft], id): Event => ({ id, key, ts: (id >> 1) - delay, isLeft })))
  const arbitraryOptions = fc
    .noBias(fc.tuple(fc.integer({ min: -6, max: 3 }), fc.nat(8), fc.constantFrom('inner', 'left' as const)))
    .map(([lowerBound, span, type]) => ({ lowerBound, upperBound: lowerBound + span, type }))

  function createJob(options) {
    const lateData = sideOutput<Event>('late')
    return defineJob(
      'join',
      (env) => {
        const source = kafkaSource({ topic: 'in', format: json<Event>(), deadLetterTopic: 'dead' })
        const events = env.fromSource('in', source, { timestamp: ({ ts }) => ts, maxOutOfOrderness: 4 })
        const selectSide = (side: boolean) => events.filter(({ isLeft }) => isLeft === side).keyBy(({ key }) => key)
        const pairs = selectSide(true).intervalJoin('join', selectSide(false), { ...options, lateData }, (a, b) => {
          if (b && (a.id + b.id) % 13 === 0) throw new Error('poison')
          return [a.key, a.id, b?.id]
        })
        pairs.print('pairs')
        pairs.getSideOutput(lateData).print('late')
      },
      { onError: 'dead-letter' },
    )
  }

  /** Returns the results of `run` with the ring buffer, and with all records in keyed state. */
  async function runBothPaths<Result>(run: () => Promise<Result>): Promise<[Result, Result]> {
    const add = jest.spyOn(RecentRecords.prototype, 'add')
    const actual = await run()
    expect(add).toHaveReturnedWith(true)
    add.mockReturnValue(false)
    const expected = await run()
    add.mockRestore()
    return [actual, expected]
  }

  test('emits the same with the ring buffer, across rollbacks, crashes and rescales', async () => {
    const plans = arbitraryDisturbances(EVENT_COUNT)
    const property = fc.asyncProperty(arbitraryEvents, arbitraryOptions, plans, async (events, options, plan) => {
      const inputs = events.map((event) => ['in', event] as const)
      const batchEnds = createRange(EVENT_COUNT / 10).map((n) => ({ at: 10 * n, checkpoint: false, restartAt: 0 }))
      const [actual, expected] = await runBothPaths(async () => {
        const output = await runDisturbed(createJob(options), inputs, [...plan, ...batchEnds])
        return [Map.groupBy(output('pairs') as number[][], ([key]) => key), toMultiset(output('late'))]
      })
      expect(actual).toEqual(expected)
    })
    await fc.assert(property, { seed: 3, numRuns: Number(process.env['MODEL_RUNS'] ?? 3), endOnFailure: true })
  })

  test('emits the same with the ring buffer if it gets provisional input, and is resumed', async () => {
    const property = fc.asyncProperty(arbitraryEvents, async (events) => {
      const [actual, expected] = await runBothPaths(async () => {
        const run = new SimulatedRun<Event>(1, ([input]) => {
          const keyed = input!.keyBy(({ key }) => key)
          const counts = keyed.window(tumbling('8s')).process('count', ({ length }) => length)
          const options = { lowerBound: 0, upperBound: '8s' }
          return [
            keyed.intervalJoin(
              'join',
              counts.keyBy(({ key }) => key),
              options,
              ({ id }, count) => [id, count],
            ),
          ]
        })
        const records: Event[] = []
        run.sources[0]!.partitions.push({ records, fault: undefined })
        const source = run.sources[0]!
        for (const endId of [250, EVENT_COUNT]) {
          source.isEnded = false
          await run.start(1)
          while (records.length < endId) {
            records.push(
              ...events.slice(records.length, records.length + 10).map((each) => ({ ...each, ts: 500 * each.id })),
            )
            run.clock.set(run.clock.now() + 1000)
            await run.settle()
          }
          source.isEnded = true
          await run.settle()
          await run.coordinator!.checkpoint()
          await run.crash()
        }
        await run.close()
        return toMultiset(run.recorders[0]!.values)
      })
      expect(actual).toEqual(expected)
    })
    await fc.assert(property, { seed: 3, numRuns: Number(process.env['MODEL_RUNS'] ?? 2), endOnFailure: true })
  })

  test('shows the records of the ring buffer in the state of their key', async () => {
    const [actual, expected] = await runBothPaths(async () => {
      const driver = await createTestDriver(createJob({ lowerBound: 0, upperBound: 5 }))
      for (const ts of [0, 10, 100, 101]) await driver.send('in', { id: ts, key: ts, ts, isLeft: true })
      return driver.getState('join', 101)
    })
    expect(actual).toEqual({ left: [101, { id: 101, key: 101, ts: 101, isLeft: true }] })
    expect(actual).toEqual(expected)
  })
})
