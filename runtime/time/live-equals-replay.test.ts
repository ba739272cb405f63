import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { toMultiset } from './test-support/driving.ts'
import {
  applyToArrays,
  applyToStreams,
  applyToWatermarks,
  arbitraryOperations,
  KEY_COUNT,
  type Event,
} from './test-support/random-dataflow.ts'
import { SimulatedRun } from './test-support/simulated-run.ts'
import type { SimulatedPartition } from './test-support/simulated-source.ts'

const SOURCE_COUNT = 3
const IDLE_TIMEOUT_MS = 5000
const TICK_MS = 1000
/** The first two sources share a time; the third is an hour behind. */
const SOURCE_OFFSETS_MS = [0, 0, -3_600_000]
/** In each source, a partition that is never idle may trail the others by far more than `idleTimeout`. */
const BUSY_PARTITION_LAG_MS = 20_000

const source = fc.nat(SOURCE_COUNT - 1)
const partition = fc.nat(9)
const ticks = fc.constantFrom(1, 1, 2, 7, 12)
const write = fc.record({
  kind: fc.constant('write' as const),
  source,
  partition,
  // The one assumption: the next record of an idle or new partition trails its source by less than idleTimeout.
  lagMs: fc.oneof(fc.constantFrom(0, IDLE_TIMEOUT_MS - 1), fc.nat(IDLE_TIMEOUT_MS - 1)),
  isNewPartition: fc.constantFrom(true, false, false, false, false),
})
const action = fc.oneof(
  { arbitrary: write, weight: 6 },
  { arbitrary: fc.record({ kind: fc.constant('wait' as const), ticks }), weight: 4 },
  fc.record({ kind: fc.constantFrom(...(['outage', 'transaction', 'blockDiscovery'] as const)), source, partition }),
  fc.record({ kind: fc.constantFrom(...(['heal', 'checkpoint'] as const)) }),
  fc.record({
    kind: fc.constant('restart' as const),
    parallelism: fc.integer({ min: 1, max: 4 }),
    ticks,
    checkpoints: fc.boolean(),
  }),
)
const scenario = fc.record({
  operations: arbitraryOperations(SOURCE_COUNT),
  parallelism: fc.integer({ min: 1, max: 4 }),
  /** Whether each source has a partition that is written every tick, and how far that trails. */
  busyLagsMs: fc.array(fc.constantFrom(undefined, 0, 0, BUSY_PARTITION_LAG_MS), {
    minLength: SOURCE_COUNT,
    maxLength: SOURCE_COUNT,
  }),
  actions: fc.array(fc.noBias(action), { minLength: 30, maxLength: 40 }),
})

test('a live run with outages, idle sources, new partitions and restarts equals an offline computation', async () => {
  const totals = { resultsBeforeEnd: 0, results: 0 }
  const property = fc.asyncProperty(scenario, async ({ operations, parallelism, busyLagsMs, actions }) => {
    const run = new SimulatedRun<Event>(SOURCE_COUNT, (inputs) => applyToStreams(operations, inputs))
    const { clock, sources } = run
    const addPartition = (index: number) =>
      sources[index]!.partitions[sources[index]!.partitions.push({ records: [], fault: undefined }) - 1]!
    let recordCount = 0
    const append = (index: number, { records }: SimulatedPartition<Event>, lagMs: number) => {
      const ts = Math.max(clock.now() + SOURCE_OFFSETS_MS[index]! - lagMs, records.at(-1)?.ts ?? 0)
      records.push({ key: recordCount % KEY_COUNT, ts, value: ++recordCount })
    }
    const wait = async (tickCount: number, isBusy = true) => {
      for (let tick = 0; tick < tickCount; tick++) {
        clock.set(clock.now() + TICK_MS)
        for (const [index, lagMs] of busyLagsMs.entries()) {
          if (isBusy && lagMs !== undefined) append(index, sources[index]!.partitions[0]!, lagMs)
        }
        await run.settle()
      }
    }
    for (const index of sources.keys()) for (let count = 0; count < 3; count++) addPartition(index)

    try {
      await run.start(parallelism)
      for (const action of actions) {
        if (action.kind === 'wait') await wait(action.ticks)
        else if (action.kind === 'heal') run.clearFaults()
        else if (action.kind === 'checkpoint') await run.coordinator!.checkpoint()
        else if (action.kind === 'restart') {
          if (action.checkpoints) await run.coordinator!.checkpoint()
          await run.crash()
          await wait(action.ticks)
          await run.start(action.parallelism)
        } else if (action.kind === 'write') {
          const { partitions } = sources[action.source]!
          const target = action.isNewPartition
            ? addPartition(action.source)
            : partitions[1 + (action.partition % (partitions.length - 1))]!
          append(action.source, target, action.lagMs)
        } else if (action.kind === 'blockDiscovery') sources[action.source]!.blockDiscovery(true)
        else if ('partition' in action) {
          const { partitions } = sources[action.source]!
          partitions[action.partition % partitions.length]!.fault = action.kind
        }
        await run.settle()
      }

      const expected = sources.map(({ partitions }) => partitions.flatMap(({ records }) => records))
      const watermarks = expected.map((events) => Math.max(...events.map(({ ts }) => ts)) - 1)
      for (const operation of operations) {
        expected.push(applyToArrays(operation, expected))
        watermarks.push(applyToWatermarks(operation, watermarks, expected))
      }
      const getResults = (index: number) => run.recorders[index]!.values as Event[]

      // A watermark that never advanced would also make no record late, so due results must arrive before the input
      // ends.
      run.clearFaults()
      await wait(20, false)
      for (const index of operations.keys()) {
        const isDue = ({ ts }: Event) => ts <= watermarks[SOURCE_COUNT + index]!
        const due = expected[SOURCE_COUNT + index]!.filter(isDue)
        expect(toMultiset(getResults(index).filter(isDue))).toEqual(toMultiset(due))
        totals.resultsBeforeEnd += due.length
      }

      for (const each of sources) each.isEnded = true
      await run.settle()
      expect(run.lateRecorder.values).toEqual([])
      for (const index of operations.keys()) {
        expect(toMultiset(getResults(index))).toEqual(toMultiset(expected[SOURCE_COUNT + index]!))
        totals.results += getResults(index).length
      }
    } finally {
      await run.close()
    }
  })
  // SEED and RUNS widen the search.
  await fc.assert(property, {
    seed: Number(process.env['SEED'] ?? 12),
    numRuns: Number(process.env['RUNS'] ?? 60),
    endOnFailure: true,
  })
  expect(totals.resultsBeforeEnd).toBeGreaterThan(totals.results / 3)
})
