import { setImmediate as yieldToEventLoop, setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import {
  broadcastState,
  defineJob,
  operatorListState,
  tumbling,
  valueState,
  type Collector,
  type DataStream,
  type Source,
} from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../state/checkpoint-store/test-support/fixture.ts'
import { getKeyGroup, getSubtaskIndex } from '../../state/key-groups.ts'
import { createRange, startLiveRun, StateSink } from '../test-support/live-run.ts'

/** A service that responds to `responseCount` calls, and lets the rest hang. */
function createService(responseCount: number) {
  const service = {
    responseCount,
    hangingCount: 0,
    async call<T>(this: void, value: T): Promise<T> {
      if (service.responseCount-- > 0) return yieldToEventLoop(value)
      service.hangingCount++
      return new Promise(() => {})
    },
  }
  return service
}

type Dataflow = (input: DataStream<number>, call: <T>(value: T) => Promise<T>) => DataStream<unknown>

/** Leaves a checkpoint with unfinished inputs of `dataflow`'s `mapAsync`. */
async function storeInputs(dataflow: Dataflow, { recordCount = 50, parallelism = 1 } = {}) {
  const fixture = new CheckpointFixture()
  const sink = new StateSink()
  const createJob = (version: Dataflow, call: Parameters<Dataflow>[1]) =>
    defineJob('job', (env) => {
      const input = env.fromSource('in', iterableSource(createRange(recordCount)), { timestamp: (n) => n })
      version(input, call).sinkTo('out', sink)
    })
  const service = createService(10)
  const run = startLiveRun(fixture, createJob(dataflow, service.call), { parallelism })
  await run.waitUntil(() => service.hangingCount > 0)
  await run.waitForCheckpoints(2)
  await run.crash()
  return async (version: Dataflow, options = {}) => {
    await startLiveRun(fixture, createJob(version, createService(Infinity).call), options).done
    return sink.values
  }
}

describe('the stored inputs of mapAsync', () => {
  const withoutId: Dataflow = (input, call) => input.mapAsync(call)

  test('survive a map that is added before it, and an id that it is given', async () => {
    const resume = await storeInputs(withoutId)
    expect(await resume((input, call) => input.map((n) => n).mapAsync(call, { id: 'call' }))).toEqual(createRange(50))
  })

  test('follow its id when a second mapAsync is added', async () => {
    const resume = await storeInputs((input, call) => input.mapAsync(call, { id: 'call' }))
    expect(await resume((input, call) => input.mapAsync(call, { id: 'call' }).mapAsync(call))).toEqual(createRange(50))
  })

  test('are dropped with it only by allowDroppedState', async () => {
    const resume = await storeInputs(withoutId)
    await expect(resume((input) => input)).rejects.toMatchObject({
      code: 'INCOMPATIBLE_STATE',
      message: expect.stringContaining("40 unprocessed records at the mapAsync after 'in'"),
    })
    expect(await resume((input) => input, { allowDroppedState: true })).toEqual(createRange(10))
  })

  test('are not given to another mapAsync when it is removed', async () => {
    const addBranch: Dataflow = (input, call) => (
      input.mapAsync(async (n) => n).filter(() => false),
      input.mapAsync(call)
    )
    const resume = await storeInputs(addBranch)
    await expect(resume((input) => input.mapAsync(async (n) => n))).rejects.toMatchObject({
      code: 'INCOMPATIBLE_STATE',
    })
  })

  test('are as they were before the call modified them', async () => {
    const dataflow: Dataflow = (input, call) =>
      input.map((n) => ({ n })).mapAsync(async (record) => call((record.n += 1000)))
    const resume = await storeInputs(dataflow)
    expect(await resume(dataflow)).toEqual(createRange(50).map((n) => n + 1000))
  })

  test('hold the watermark back, also across a rescale', async () => {
    const dataflow: Dataflow = (input, call) =>
      input
        .keyBy((n) => n % 5)
        .mapAsync(call, { concurrency: 2 })
        .keyBy(() => 'all')
        .window(tumbling(100))
        .process('count', (values) => values.length)
        .map(({ value }) => value)
    const resume = await storeInputs(dataflow, { recordCount: 10_000, parallelism: 3 })
    expect(await resume(dataflow, { parallelism: 2 })).toEqual(Array(100).fill(100))
  })
})

test('stored records wait for the broadcast input', async () => {
  const fixture = new CheckpointFixture()
  const sink = new StateSink()
  const createJob = (ruleCount: number, call: <T>(value: T) => Promise<T>) =>
    defineJob('job', (env) => {
      const rules = env.fromSource('rules', iterableSource(createRange(ruleCount))).mapAsync((rule) => sleep(5, rule))
      env
        .fromSource('in', iterableSource(createRange(20)))
        .mapAsync(call)
        .connect(rules.broadcast({ newest: broadcastState<string, number>() }))
        .process('apply', {
          processElement: (_, { broadcast }, out: Collector<number>) => out.collect(broadcast.newest.get('rule')),
          processBroadcastElement: (rule, { broadcast }) => broadcast.newest.put('rule', rule),
        })
        .sinkTo('out', sink)
    })
  const service = createService(0)
  const run = startLiveRun(fixture, createJob(1, service.call))
  await run.waitUntil(() => service.hangingCount === 20)
  await run.waitForCheckpoints(2)
  await run.crash()
  await startLiveRun(fixture, createJob(500, createService(Infinity).call)).done
  expect(sink.values).toEqual(Array(20).fill(499))
})

test('after a rescale, stored input is not processed at an earlier watermark than its key has seen', async () => {
  const fixture = new CheckpointFixture()
  const sink = new StateSink()
  const keys = [0, 1].map((subtask) => createRange(100).find((key) => getSubtaskIndex(getKeyGroup(key), 2) === subtask))
  // One on each subtask. Its fan-out fills the queue of mapAsync, so the rest of the batch stays unprocessed.
  const blockingRecords = [21, 60]
  const createJob = (call: <T>(value: T) => Promise<T>) =>
    defineJob('job', (env) =>
      env
        .fromSource('in', iterableSource(createRange(100)), { timestamp: (n) => n })
        .keyBy((n) => keys[n % 2])
        .process('check', {
          state: { lastWatermark: valueState<number>() },
          onTimer() {},
          processElement(
            n,
            { state, timerService: { currentWatermark } },
            out: Collector<{ n: number; hasRegressed: boolean }>,
          ) {
            const hasRegressed = currentWatermark() < (state.lastWatermark.value() ?? -Infinity)
            state.lastWatermark.update(currentWatermark())
            out.collect({ n, hasRegressed })
          },
        })
        .flatMap((result) => (blockingRecords.includes(result.n) ? Array(5000).fill(null) : [result]))
        .mapAsync(async (result) => result ?? call(null))
        .filter((result) => result?.hasRegressed === true)
        .sinkTo('out', sink),
    )
  const service = createService(0)
  const run = startLiveRun(fixture, createJob(service.call), { parallelism: 2 })
  await run.waitUntil(() => service.hangingCount === 200)
  await run.waitForCheckpoints(2)
  await run.crash()
  // The order must also survive a checkpoint that stores the merged input again.
  const rescaled = startLiveRun(fixture, createJob(service.call))
  await rescaled.waitForCheckpoints(3)
  await rescaled.crash()
  await startLiveRun(fixture, createJob(createService(Infinity).call)).done
  expect(sink.values).toEqual([])
})

test('inputs that cannot be stored finish before the barrier', async () => {
  class Request {
    constructor(readonly n: number) {}
  }
  const fixture = new CheckpointFixture()
  const sink = new StateSink()
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource(createRange(200)))
      .map((n) => new Request(n))
      .mapAsync((request) => sleep(10, request instanceof Request && request.n), { concurrency: 5 })
      .sinkTo('out', sink),
  )
  const run = startLiveRun(fixture, job)
  await run.waitForCheckpoints(2)
  await run.crash()
  await startLiveRun(fixture, job).done
  expect(sink.values).toEqual(createRange(200))
})

test('the input that waits for a slow service does not grow with the number of checkpoints', async () => {
  let readCount = 0
  let calledCount = 0
  function* generateRecords() {
    for (;;) yield readCount++
  }
  const job = defineJob('job', (env) =>
    env
      .fromSource('in', iterableSource(generateRecords))
      .keyBy((n) => n % 10)
      .mapAsync((n) => (calledCount++, sleep(5, n)), { concurrency: 1 })
      .sinkTo('out', new StateSink()),
  )
  const run = startLiveRun(new CheckpointFixture(), job)
  await run.waitForCheckpoints(60)
  await run.crash()
  // The first polls fill the queue and the channel's credits. One more poll for each checkpoint would exceed this.
  expect(readCount - calledCount).toBeLessThan(60 * 100)
})

const PARTITION_COUNT = 4
const RECORDS_PER_PARTITION = 300
const KEYS_PER_PARTITION = 5

interface Entry {
  key: number
  sequence: number
}

/** Each key is in one partition, and a rescale or an imbalance moves the partitions. */
function createPartitionedSource(): Source<Entry, any> {
  return {
    state: { splits: operatorListState({ weight: ({ index }: any) => (index % 2 === 0 ? 10 : 1) }) },
    open(context: any) {
      const { state, isRestored, subtaskIndex, parallelism } = context
      const assigned = createRange(PARTITION_COUNT).filter((index) => index % parallelism === subtaskIndex)
      const splits = isRestored ? state.splits.get() : assigned.map((index) => ({ index, offset: 0 }))
      const partitions = splits.map(({ index }) => context.addPartition(`p${index}`))
      return {
        poll() {
          splits.forEach((split, splitIndex) => {
            const end = Math.min(split.offset + 20, RECORDS_PER_PARTITION)
            for (; split.offset < end; split.offset++) {
              const key = split.index * KEYS_PER_PARTITION + (split.offset % KEYS_PER_PARTITION)
              partitions[splitIndex].emit(
                { key, sequence: Math.floor(split.offset / KEYS_PER_PARTITION) },
                split.offset,
              )
            }
          })
          return splits.every(({ offset }) => offset === RECORDS_PER_PARTITION) ? 'finished' : 'more'
        },
        snapshotState: () => state.splits.update(splits),
      }
    },
  }
}

test('random dataflows keep each record once and each key in order, through crashes and rescales', async () => {
  const anyOperators = fc.array(fc.constantFrom('mapAsync', 'keyBy', 'flatMap', 'union'), {
    minLength: 2,
    maxLength: 4,
  })
  const anyRun = fc.record({ parallelism: fc.integer({ min: 1, max: 4 }), responseCount: fc.nat(400) })
  const anyRuns = fc.array(anyRun, { minLength: 3, maxLength: 3 })
  const property = fc.asyncProperty(anyOperators, anyRuns, async (operators, runs) => {
    const fixture = new CheckpointFixture()
    const sink = new StateSink<Entry & { expected: number }>()
    const createJob = (call: <T>(value: T) => Promise<T>) =>
      defineJob('job', (env) => {
        let stream = env.fromSource('in', createPartitionedSource())
        for (const [index, operator] of [...operators, 'mapAsync'].entries()) {
          if (operator === 'mapAsync') stream = stream.mapAsync(call, { concurrency: 7 })
          else if (operator === 'keyBy') stream = stream.keyBy(({ key }) => key + 100 * index).map((entry) => entry)
          else if (operator === 'union')
            stream = stream.union(env.fromSource(`empty-${index}`, iterableSource<Entry>([])))
          else {
            stream = stream.flatMap(function* ({ key, sequence }) {
              yield { key, sequence: 2 * sequence }
              yield { key, sequence: 2 * sequence + 1 }
            })
          }
        }
        stream
          .keyBy(({ key }) => key)
          .process('count', {
            state: { count: valueState<number>() },
            processElement(entry, { state }, out: Collector<Entry & { expected: number }>) {
              const expected = state.count.value() ?? 0
              state.count.update(expected + 1)
              out.collect({ ...entry, expected })
            },
          })
          .sinkTo('out', sink)
      })
    for (const { parallelism, responseCount } of runs) {
      const service = createService(responseCount)
      const run = startLiveRun(fixture, createJob(service.call), { parallelism })
      await run.waitUntil(() => service.hangingCount > 0)
      await run.waitForCheckpoints(2)
      await run.crash()
    }
    await startLiveRun(fixture, createJob(createService(Infinity).call), { parallelism: 3 }).done
    const fanOut = 2 ** operators.filter((operator) => operator === 'flatMap').length
    expect(sink.values).toHaveLength(PARTITION_COUNT * RECORDS_PER_PARTITION * fanOut)
    expect(sink.values.find(({ sequence, expected }) => sequence !== expected)).toBeUndefined()
  })
  // SEED and RUNS widen the search.
  await fc.assert(property, {
    seed: Number(process.env['SEED'] ?? 1),
    numRuns: Number(process.env['RUNS'] ?? 4),
    examples: [[['mapAsync', 'flatMap'], [30, 60, 90].map((responseCount) => ({ parallelism: 2, responseCount }))]],
    endOnFailure: true,
  })
})
