import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { session, sliding, tumbling } from 'millrace'
import type { Collector, DataStream, KeyedStream, WindowAssigner, WindowOptions } from 'millrace'
import { toMultiset } from '../test-support/driving.ts'
import { applyToArrays, applyToStreams, arbitraryOperations, KEY_COUNT } from '../test-support/random-dataflow.ts'
import type { Event } from '../test-support/random-dataflow.ts'
import { SimulatedRun } from '../test-support/simulated-run.ts'

/** A bounded job over one partition. Each `runToEnd` resumes it from its last checkpoint. */
function createBoundedRun(build: (input: DataStream<Event>) => DataStream<any>[]) {
  const run = new SimulatedRun<Event>(1, ([input]) => build(input!))
  const records: Event[] = []
  run.sources[0]!.partitions.push({ records, fault: undefined })
  run.sources[0]!.isEnded = true
  return {
    run,
    records,
    /** Returns the new output of each sink. */
    runToEnd: async (events: Event[], parallelism = 1) => {
      const counts = run.recorders.map(({ values }) => values.length)
      records.push(...events)
      await run.start(parallelism)
      await run.settle()
      await run.coordinator!.checkpoint()
      await run.crash()
      expect(run.lateRecorder.values).toEqual([])
      return run.recorders.map(({ values }, index) => values.slice(counts[index] ?? 0))
    },
  }
}

const createEvents = (key: number, ...times: number[]) => times.map((ts) => ({ key, ts, value: 1 }))
const keyByKey = (input: DataStream<Event>) => input.keyBy(({ key }) => key)

function sumWindows(
  id: string,
  input: KeyedStream<number, Event>,
  assigner: WindowAssigner,
  options?: WindowOptions<Event>,
) {
  return input.window(assigner, options).aggregate(id, {
    createAccumulator: () => 0,
    add: ({ value }, sum) => sum + value,
    merge: (a, b) => a + b,
    getResult: (sum) => sum,
  })
}

const describeResult = ({ key, start, end, value }) => `${key} ${start}..${end} ${value}`

describe('a finished job that is resumed', () => {
  test.each([
    [tumbling(10), {}, ['1 0..10 1', '2 0..10 2'], ['2 0..10 3', '2 20..30 1']],
    [tumbling(10), { allowedLateness: 5 }, ['1 0..10 1', '2 0..10 2'], ['2 0..10 3', '2 20..30 1']],
    [session(5), {}, ['1 1..6 1', '2 2..8 2'], ['2 2..12 3', '2 25..30 1']],
    [
      sliding(10, 5),
      {},
      ['1 -5..5 1', '1 0..10 1', '2 -5..5 2', '2 0..10 2'],
      ['2 0..10 3', '2 20..30 1', '2 25..35 1', '2 5..15 1'],
    ],
  ])(
    'fires only the windows of %j %j that gain records, with all records',
    async (assigner, options, first, second) => {
      const { runToEnd } = createBoundedRun((input) => [
        sumWindows('sum', keyByKey(input), assigner, options).map(describeResult),
        keyByKey(input)
          .window(assigner, options)
          .process('count', (events) => events.length)
          .map(describeResult),
      ])
      const runSorted = async (events: Event[], parallelism = 1) =>
        (await runToEnd(events, parallelism)).map((values) => toMultiset(values).map((text) => JSON.parse(text)))
      expect(await runSorted([...createEvents(1, 1), ...createEvents(2, 2, 3)])).toEqual([first, first])
      expect(await runSorted([], 2)).toEqual([[], []])
      expect(await runSorted(createEvents(2, 7, 25), 3)).toEqual([second, second])
      expect(await runSorted([])).toEqual([[], []])
    },
  )

  test('does not repeat a result whose function is not deterministic', async () => {
    const { runToEnd } = createBoundedRun((input) => [
      keyByKey(input).window(tumbling(10)).process('random', Math.random),
    ])
    expect((await runToEnd(createEvents(1, 1)))[0]).toHaveLength(1)
    expect((await runToEnd(createEvents(2, 15)))[0]).toMatchObject([{ key: 2 }])
  })

  test('continues a processing-time window that is still open', async () => {
    const { run, runToEnd } = createBoundedRun((input) => [
      sumWindows('sum', keyByKey(input), tumbling(1000), { time: 'processing' }).map(({ key, value }) => [key, value]),
    ])
    expect(toMultiset((await runToEnd([...createEvents(1, 1), ...createEvents(2, 2)]))[0]!)).toEqual(['[1,1]', '[2,1]'])
    expect(await runToEnd(createEvents(2, 3))).toEqual([[[2, 2]]])
    run.clock.set(run.clock.now() + 1000)
    expect(await runToEnd(createEvents(2, 4))).toEqual([[[2, 1]]])
  })

  test('joins new records with old ones, and emits an unmatched record once', async () => {
    const { runToEnd } = createBoundedRun((input) => {
      const selectSide = (side: number) => keyByKey(input.filter(({ value }) => value === side))
      const options = { lowerBound: 0, upperBound: 10, type: 'left' } as const
      return [selectSide(1).intervalJoin('join', selectSide(2), options, (left, right) => [left.ts, right?.ts])]
    })
    expect(await runToEnd([...createEvents(1, 1), ...createEvents(2, 2)])).toEqual([
      [
        [1, undefined],
        [2, undefined],
      ],
    ])
    expect(await runToEnd([{ key: 2, ts: 5, value: 2 }, ...createEvents(3, 50)])).toEqual([
      [
        [2, 5],
        [50, undefined],
      ],
    ])
  })

  test("fires a user's timer once, and passes it no retraction", async () => {
    const { runToEnd } = createBoundedRun((input) => {
      const sums = sumWindows('sum', keyByKey(input), tumbling(10)).map(({ key, end, value }) => ({
        key,
        ts: end,
        value,
      }))
      const calls = keyByKey(sums).process('timer', {
        processElement({ value }, { timerService }, out: Collector<string>) {
          if (value === 1) timerService.registerEventTimeTimer(100)
          out.collect(`sum ${value}`)
        },
        onTimer: (time, _, out) => out.collect(`timer ${time}`),
      })
      return [calls, sumWindows('total', keyByKey(sums), tumbling(100)).map(describeResult)]
    })
    expect(await runToEnd(createEvents(1, 1))).toEqual([['sum 1', 'timer 100'], ['1 0..100 1']])
    expect(await runToEnd(createEvents(1, 2))).toEqual([['sum 2'], ['1 0..100 2']])
  })

  test('ends with the results of one run over all input, through any chain of windows and joins', async () => {
    const step = fc.record({ key: fc.nat(KEY_COUNT - 1), gapMs: fc.constantFrom(0, 1, 300, 700, 999, 2500) })
    const runs = fc.array(
      fc.record({ steps: fc.array(fc.noBias(step), { maxLength: 10 }), parallelism: fc.integer({ min: 1, max: 3 }) }),
      { minLength: 3, maxLength: 4 },
    )
    const property = fc.asyncProperty(
      arbitraryOperations(1, ['union', 'join', 'grid', 'session', 'calendar']),
      runs,
      async (operations, runs) => {
        const { run, records, runToEnd } = createBoundedRun((input) => applyToStreams(operations, [input]))
        let [ts, value] = [100_000_000, 0]
        let previous: Event[][] = operations.map(() => [])
        for (const { steps, parallelism } of runs) {
          const events = steps.map(({ key, gapMs }) => ({ key, ts: (ts += gapMs), value: ++value }))
          const outputs = await runToEnd(events, parallelism)
          const expected = [records]
          for (const operation of operations) expected.push(applyToArrays(operation, expected))
          for (const [index, output] of outputs.entries()) {
            const [actual, current] = [toMultiset(output), toMultiset(expected[index + 1]!)]
            // Each result that is new in this run is emitted, and nothing but results of the whole input.
            expect(subtractMultiset(subtractMultiset(current, toMultiset(previous[index]!)), actual)).toEqual([])
            expect(subtractMultiset(actual, current)).toEqual([])
            if (events.length === 0) expect(actual).toEqual([])
          }
          previous = expected.slice(1)
        }
        await run.close()
      },
    )
    await fc.assert(property, {
      seed: Number(process.env['SEED'] ?? 1),
      numRuns: Number(process.env['RUNS'] ?? 40),
      endOnFailure: true,
    })
  })
})

function subtractMultiset(values: string[], removed: string[]) {
  const remaining = [...values]
  for (const value of removed) if (remaining.includes(value)) remaining.splice(remaining.indexOf(value), 1)
  return remaining
}
