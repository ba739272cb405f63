import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { describe, expect, jest, test } from '@jest/globals'
import { defineJob, type Collector, type DataStream, type Environment } from 'millrace'
import { iterableSource } from 'millrace/io'
import { CheckpointFixture } from '../../../state/checkpoint-store/test-support/fixture.ts'
import { createTestDriver, definePipelineJob } from '../../test-support/drive.ts'
import { blockThread, createRange, startLiveRun, StateSink } from '../../test-support/live-run.ts'
import { estimateBytes } from './size-sampler.ts'

const RECORD_COUNT = 12_000
const FIRST_SLOW_RECORD = 5000
const numbers = createRange(RECORD_COUNT)

type Handler = (n: number) => number

function readNumbers(env: Environment) {
  return env.fromSource('in', iterableSource(numbers), { timestamp: (n) => n })
}

function readOneRecord(env: Environment) {
  return env.fromSource('in', iterableSource([0]))
}

function collectAll<T>(stream: DataStream<number>, getValues: () => Iterable<T>) {
  return stream.process('expand', {
    processElement(_value, _context, out: Collector<T>) {
      for (const value of getValues()) out.collect(value)
    },
  })
}

const dataflows: Record<string, (env: Environment, handle: Handler) => DataStream<number>> = {
  'chained to the source': (env, handle) => readNumbers(env).map(handle),
  'after keyBy': (env, handle) =>
    readNumbers(env)
      .keyBy(() => 'key')
      .map(handle),
  'behind a generator': (env, handle) =>
    readOneRecord(env)
      .flatMap(() => numbers.values())
      .map(handle),
  'behind a loop around out.collect': (env, handle) => collectAll(readOneRecord(env), () => numbers).map(handle),
  'in timers that are due at once': (env, handle) =>
    readNumbers(env)
      .keyBy(() => 'key')
      .process<number>('timers', {
        processElement: (n, { timerService }) => timerService.registerEventTimeTimer(1e6 + n),
        onTimer: (time, _, out) => out.collect(handle(time - 1e6)),
      }),
}

test.each(Object.keys(dataflows))(
  'a handler that turns slow %s yields to the event loop, and commits continue',
  async (name) => {
    let isSlow = true
    let slowCallCount = 0
    const handle: Handler = (n) => {
      if (isSlow && n >= FIRST_SLOW_RECORD) {
        slowCallCount++
        blockThread(20)
      }
      return n
    }
    const sink = new StateSink<number>()
    const job = defineJob('job', (env) => dataflows[name](env, handle).sinkTo('out', sink))
    const fixture = new CheckpointFixture()
    const run = startLiveRun(fixture, job, { parallelism: 2 })
    let maxCallsPerTurn = 0
    const observer = (async () => {
      for (let before = 0; isSlow; before = slowCallCount) {
        await yieldToEventLoop()
        maxCallsPerTurn = Math.max(maxCallsPerTurn, slowCallCount - before)
      }
    })()
    await run.waitUntil(() => slowCallCount > 0)
    await run.waitForCheckpoints(2)
    await run.crash()
    isSlow = false
    await observer
    expect(maxCallsPerTurn).toBeLessThanOrEqual(20)
    expect(slowCallCount).toBeLessThan(500)

    await startLiveRun(fixture, job, { parallelism: 3 }).done
    expect(sink.values).toEqual(numbers)
  },
)

describe('large records are flushed by bytes', () => {
  const payload = 'x'.repeat(2 ** 20)
  const createRecords = () => createRange(60).map((n) => ({ n, payload }))
  const emitters = {
    'a source': (env: Environment) => env.fromSource('in', iterableSource(createRecords)),
    'a generator': (env: Environment) => readOneRecord(env).flatMap(() => createRecords().values()),
    'out.collect': (env: Environment) => collectAll(readOneRecord(env), createRecords),
    'a source, through keyBy': (env: Environment) => env.fromSource('in', iterableSource(createRecords)).keyBy(() => 0),
  }

  test.each(Object.keys(emitters))('from %s', async (name) => {
    const batches: number[][] = [[]]
    const writer = { write: ({ n }) => void batches.at(-1).push(n), flush: () => void batches.push([]) }
    await startLiveRun(
      new CheckpointFixture(),
      defineJob('job', (env) => emitters[name](env).sinkTo('out', { open: () => writer })),
    ).done
    expect(batches.flat()).toEqual(createRange(60))
    expect(Math.max(...batches.map(({ length }) => length))).toBeLessThanOrEqual(5)
  })
})

test('a sink whose flush is slow gets small batches of a fan-out', async () => {
  let elapsedMs = 0
  const clock = jest.spyOn(performance, 'now').mockImplementation(() => elapsedMs)
  const batchSizes = [0]
  const writer = {
    write: () => void (batchSizes[0] += 1),
    flush() {
      elapsedMs += 20 * batchSizes[0]
      batchSizes.unshift(0)
    },
  }
  const job = defineJob('job', (env) =>
    readOneRecord(env)
      .flatMap(() => numbers)
      .sinkTo('out', { open: () => writer }),
  )
  await startLiveRun(new CheckpointFixture(), job).done.finally(() => clock.mockRestore())
  expect(batchSizes.reduce((sum, size) => sum + size)).toBe(RECORD_COUNT)
  expect(Math.max(...batchSizes)).toBeLessThan(200)
})

test('a generator is paused while the operators after it have no credit', async () => {
  let [yieldedCount, writtenCount, maxInFlightCount] = [0, 0, 0]
  function* generateRecords() {
    for (; yieldedCount < 300_000; yieldedCount++) yield yieldedCount
  }
  const job = definePipelineJob((input) =>
    input
      .flatMap(generateRecords)
      .keyBy(() => 0)
      .filter(() => void (maxInFlightCount = Math.max(maxInFlightCount, yieldedCount - writtenCount++))),
  )
  await (await createTestDriver(job)).send('in', 0)
  expect(writtenCount).toBe(300_000)
  expect(maxInFlightCount).toBeLessThan(100_000)
})

describe('buffering does not change a record', () => {
  class Box {
    #n = 0
    setNumber = (n: number) => ((this.#n = n), this)
    getNumber = () => this.#n
  }
  const tag = Symbol('tag')
  const reusedObject = { n: 0 }
  const reusedBox = new Box()
  const cases: Record<string, [create: (n: number) => any, read: (value: any) => number]> = {
    'a reused object': [(n) => Object.assign(reusedObject, { n }), ({ n }) => n],
    'a reused instance of a class': [(n) => reusedBox.setNumber(n), (box) => box.getNumber()],
    'a non-enumerable toJSON': [(n) => Object.defineProperty({}, 'toJSON', { value: () => n }), (v) => v.toJSON()],
    'one object in two fields': [(n) => ((list) => ({ a: list, b: list }))([n]), ({ a, b }) => (a === b ? a[0] : -1)],
    'a symbol key': [(n) => ({ [tag]: n }), (value) => value[tag]],
  }

  test.each(Object.keys(cases))('%s', async (name) => {
    const [create, read] = cases[name]
    const readSlowly = (value: unknown) => (blockThread(3), read(value))
    const job = definePipelineJob((input) =>
      collectAll(input, () => createRange(20).values().map(create)).flatMap(function* (value) {
        yield readSlowly(value)
        yield readSlowly(value)
      }),
    )
    const driver = await createTestDriver(job)
    await driver.send('in', 0)
    expect(driver.output('out')).toEqual(createRange(20).flatMap((n) => [n, n]))
  })
})

test('the size of a cyclic value is estimated, with its large fields', () => {
  const value: any = { bytes: Buffer.alloc(1e6), list: createRange(1e5) }
  value.self = { value }
  expect(estimateBytes(value)).toBeGreaterThan(2e6)
  expect(estimateBytes(value)).toBeLessThan(2e7)
})
