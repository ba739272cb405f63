import { describe, expect, test } from '@jest/globals'
import {
  aggregatingState,
  broadcastState,
  countWindow,
  defineJob,
  heapBackend,
  json,
  operatorListState,
  tumbling,
  valueState,
  type Collector,
  type DataStream,
  type Environment,
} from 'millrace'
import { iterableSource } from 'millrace/io'
import { kafkaSource } from 'millrace/kafka'
import { createTestDriver } from '../test-support/drive.ts'
import { createRange } from '../test-support/live-run.ts'
import { checkFailureModel } from './test-support/failure-model.ts'

function createInput(env: Environment, id = 'in', options = {}): DataStream<any> {
  return env.fromSource(id, kafkaSource({ topic: id, format: json(), deadLetterTopic: `${id}-dead` }), options)
}

type Build = (input: DataStream<any>, env: Environment) => DataStream<any>

async function startJob(build: Build, { parallelism = 1, ...options }: Record<string, any> = {}) {
  const job = defineJob(
    'failures',
    (env) => build(createInput(env, 'in', { timestamp: (value) => value.time ?? 0 }), env).print('out'),
    { onError: 'dead-letter', ...options },
  )
  const driver = await createTestDriver(job, { parallelism })
  return Object.assign(driver, { getFailedValues: () => driver.getDeadLetters().map(({ value }) => value) })
}

function rejectNegative(value: number): number {
  if (value < 0) throw new Error(`${value} is negative`)
  return value
}

function* yieldAndReject(value: number) {
  yield value
  rejectNegative(value)
}

test.each<[string, Build]>([
  ['map#1', (input) => input.map(rejectNegative)],
  ['filter#1', (input) => input.filter(rejectNegative)],
  ['flatMap#1', (input) => input.flatMap(yieldAndReject)],
  ['mapAsync#1', (input) => input.mapAsync(async (value) => rejectNegative(value))],
  ['keyBy before out', (input) => input.keyBy(rejectNegative) as any],
  ['latest', (input) => input.keyBy(() => 0).reduce('latest', (_, value) => rejectNegative(value))],
])('a record that fails in %s is one dead letter, also after a crash', async (operatorId, build) => {
  const driver = await startJob(build)
  await driver.send('in', 1, -2, 3)
  await driver.restart({ parallelism: 1 })
  expect(driver.output('out')).toEqual([1, 3])
  expect(driver.getDeadLetters()).toEqual([
    { sourceId: 'in', position: 1, value: -2, operatorId, reason: '-2 is negative' },
  ])
})

test('a thrown value that has no string form is a dead letter', async () => {
  const driver = await startJob((input) =>
    input.map(() => {
      throw Object.create(null)
    }),
  )
  await driver.send('in', 1)
  expect(driver.getFailedValues()).toEqual([1])
})

test("a record whose timestamp cannot be read is a dead letter, and counts towards its source's failure rate", async () => {
  const driver = await startJob((input) => input)
  await driver.send('in', 1, null, { time: 'soon' }, 2)
  expect(driver.output('out')).toEqual([1, 2])
  expect(driver.getDeadLetters()).toMatchObject([{ operatorId: 'in', value: null }, { position: 2 }])
  await expect(driver.send('in', ...Array(100).fill(null))).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' })
})

const collectFunction = {
  createAccumulator: () => ({ values: [] as unknown[] }),
  add: (n: number, accumulator) => (accumulator.values.push(n < 0 ? Symbol() : n), accumulator),
  getResult: ({ values }) => values,
}

test.each<[string, Build]>([
  [
    'a window',
    (input) =>
      input
        .keyBy(() => 0)
        .window(tumbling('1s'))
        .aggregate('collect', collectFunction)
        .map(({ value }) => value),
  ],
  [
    'aggregating state',
    (input) =>
      input
        .keyBy(() => 0)
        .process('collect', {
          state: { seen: aggregatingState(collectFunction) },
          processElement(n, { state }, out: Collector<unknown>) {
            state.seen.add(n)
            out.collect(state.seen.get())
          },
        }),
  ],
])('a record that makes the accumulator of %s unstorable is a dead letter', async (_, build) => {
  const driver = await startJob(build)
  await driver.send('in', -1, 2, -3, 4)
  await driver.checkpoint()
  await driver.finish()
  expect(driver.output('out').at(-1)).toEqual([2, 4])
  expect(driver.getFailedValues()).toEqual([-1, -3])
})

test('a table does not apply a row on which a function of a consumer throws, so a replay is a change', async () => {
  let isCorrected = false
  let callCount = 0
  const driver = await startJob((input) =>
    input
      .toTable('rows')
      .mapValues((n: any) => (callCount++, isCorrected ? n : rejectNegative(n)))
      .groupBy((n) => (n === 13 ? (Symbol() as any) : 'all'))
      .aggregate('total', {
        createAccumulator: () => 0,
        add: (n, total) => total + n,
        retract: (n, total) => total - n,
        getResult: (total) => total,
      })
      .toStream()
      .map(({ value }) => value),
  )
  await driver.send('in', { key: 'a', value: 1 }, { key: 'b', value: 2 })
  expect(callCount).toBe(2)
  await driver.send('in', { key: 'a', value: -5 }, { key: 'b', value: 13 }, { key: 'b', value: 3 })
  expect(driver.output('out')).toEqual([1, 3, 4])
  expect(driver.getDeadLetters()).toMatchObject([{ operatorId: 'rows', position: 2 }, { position: 3 }])
  isCorrected = true
  await driver.send('in', { key: 'a', value: -5 })
  expect(driver.output('out').at(-1)).toBe(-2)
})

test("a record on which an as-of join's function throws is a dead letter, although it waited for the watermark", async () => {
  const driver = await startJob((input, env) => {
    const rows = createInput(env, 'rows', { timestamp: () => 0 }).toTable('table')
    return input.keyBy(() => 'a').join('join', rows, ({ n }) => rejectNegative(n), { asOf: 'eventTime' })
  })
  await driver.send('rows', { key: 'a', value: 1 })
  await driver.send('in', ...[1, -2, 3].map((n) => ({ n, time: 10 })))
  await driver.checkpoint()
  await driver.restart()
  await driver.finish()
  expect(driver.output('out')).toEqual([1, 3])
  expect(driver.getDeadLetters()).toMatchObject([{ sourceId: 'in', position: 1, operatorId: 'join' }])
})

test('operators before the failing one keep their changes, and a record that fails twice is one dead letter', async () => {
  const driver = await startJob(
    (input) =>
      input
        .keyBy(() => 'all')
        .reduce('sum', (sum, value) => sum + value)
        .flatMap((sum) => createRange(10).map((key) => ({ key, sum })))
        .keyBy(({ key }) => key)
        .map(({ sum }) => rejectNegative(sum)),
    { parallelism: 3 },
  )
  await driver.send('in', 1, -2, 5)
  expect(Object.keys(Object.groupBy(driver.output<number>('out'), (sum) => sum))).toEqual(['1', '4'])
  expect(driver.getFailedValues()).toEqual([-2])
})

test('output is as it was when it was emitted', async () => {
  class Reading {}
  const driver = await startJob((input) =>
    input
      .process('reuse', {
        processElement(count, _, out: Collector<any>) {
          const result = { nested: { indexes: [] as number[] }, reading: new Reading(), raw: JSON.rawJSON('1e3') }
          for (const index of createRange(count)) {
            result.nested.indexes.push(index)
            out.collect(result)
          }
        },
      })
      .map(({ nested, reading, raw }) => [nested.indexes, reading instanceof Reading, JSON.stringify(raw)]),
  )
  await driver.send('in', 2)
  expect(driver.output('out')).toEqual([
    [[0], true, '1e3'],
    [[0, 1], true, '1e3'],
  ])
})

test('a failed broadcast record leaves no broadcast state, operator state or sweep', async () => {
  const driver = await startJob(
    (input, env) =>
      input
        .keyBy(String)
        .connect(createInput(env, 'limits').broadcast({ limits: broadcastState<string, number>() }))
        .process('detect', {
          state: { isSeen: valueState<true>(), history: operatorListState<number>() },
          processElement(_, { state, broadcast }, out: Collector<unknown>) {
            state.isSeen.update(true)
            out.collect([broadcast.limits.get('max'), state.history.get()])
          },
          processBroadcastElement(limit, { state, broadcast, applyToKeyedState }) {
            broadcast.limits.put('max', limit)
            state.history.add(limit)
            applyToKeyedState(limit)
            rejectNegative(limit)
          },
          processKeyedState: (limit, _, out) => out.collect(limit),
        }),
    { parallelism: 2 },
  )
  await driver.send('in', 'a')
  await driver.send('limits', 1, -2)
  await driver.send('in', 'a')
  expect(driver.output('out')).toEqual([[undefined, []], 1, [1, [1]]])
  expect(driver.getDeadLetters()).toMatchObject([{ sourceId: 'limits', value: -2 }])
})

describe('the failure rate', () => {
  const createValues = (count: number, isBad: (index: number) => boolean) =>
    createRange(count).map((index) => (isBad(index) ? -1 : 1) * (index + 1))
  const byKey: Build = (input) => input.keyBy((value) => Math.abs(value) % 4).map(rejectNegative)

  test.each<[string, Build]>([
    ['an operator', byKey],
    ['a key function', (input) => input.keyBy(rejectNegative) as any],
  ])('stops the job once %s has failed on more than 100 records, on all subtasks together', async (_, build) => {
    const driver = await startJob(build, { parallelism: 4 })
    await driver.send('in', ...createValues(100, () => true))
    await expect(driver.send('in', -7)).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
      message: expect.stringContaining(
        "failed on 101 of its last 101 records, most recently on the one at 'in', index 100: -7 is negative",
      ),
    })
  })

  test('stops the job after a long run without failures', async () => {
    const driver = await startJob(byKey)
    await driver.send('in', ...createValues(20_000, () => false))
    await expect(driver.send('in', ...createValues(5000, () => true))).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' })
  })

  test('is that of all subtasks, so one key that always fails does not stop the job', async () => {
    const driver = await startJob(byKey, { parallelism: 8 })
    await driver.send('in', ...createValues(4000, (index) => index % 4 === 0))
    expect(driver.getDeadLetters()).toHaveLength(1000)
  })

  test.each<[string, Build]>([
    ['a key function', (input) => input.keyBy(rejectNegative) as any],
    ['mapAsync', (input) => input.mapAsync(async (value) => rejectNegative(value))],
  ])('of %s is that of the records that it has processed', async (_, build) => {
    const driver = await startJob(build)
    await driver.send('in', ...createValues(2000, (index) => index % 4 === 0))
    expect(driver.getDeadLetters()).toHaveLength(500)
    await driver.restart()
    await expect(driver.send('in', ...createValues(2000, () => true))).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' })
  })

  test('includes the failures before a restart, until the job has been corrected', async () => {
    const driver = await startJob(byKey, { parallelism: 2 })
    for (const parallelism of [3, 1]) {
      await driver.send('in', ...createValues(50, () => true))
      await driver.checkpoint()
      await driver.restart({ parallelism })
      await driver.checkpoint()
      await driver.restart()
    }
    await expect(driver.send('in', -1)).rejects.toThrow('failed on 101 of its last 101 records')

    const corrected = await startJob(byKey)
    await corrected.send('in', ...createValues(100, () => true))
    await corrected.checkpoint()
    await corrected.restart()
    await corrected.send('in', ...createValues(300, (index) => index % 10 === 9))
    await corrected.checkpoint()
    await corrected.restart()
    await corrected.send('in', -1)
    expect(corrected.getDeadLetters()).toHaveLength(131)
  })

  test('has no limit with a maxFailureRate of 1', async () => {
    const driver = await startJob(byKey, { maxFailureRate: 1 })
    await driver.send('in', ...createValues(500, () => true))
    expect(driver.getDeadLetters()).toHaveLength(500)
  })
})

describe('the job stops', () => {
  const emitAndReject =
    (count: number, value: unknown): Build =>
    (input) =>
      input
        .process('fan-out', {
          processElement(n, _, out: Collector<unknown>) {
            for (let index = 0; index < count; index++) out.collect(value)
            rejectNegative(n)
          },
        })
        .filter(() => false)

  test.each<[string, Build, string]>([
    ['after too many outputs', emitAndReject(100_001, 1), 'more than can be rolled back'],
    ['after too many bytes of output', emitAndReject(40, 'x'.repeat(2 ** 20)), 'more than can be rolled back'],
    [
      'after too many elements of an iterator',
      (input) =>
        input
          .flatMap(function* (n) {
            yield* createRange(100_001)
            rejectNegative(n)
          })
          .filter(() => false),
      'more than can be rolled back',
    ],
    ['at an async handler', (input) => input.map(async (n) => n), 'must be synchronous'],
    [
      'at the output of a timer',
      (input) =>
        input
          .keyBy((n) => n)
          .process('delay', {
            processElement: (_, { timerService }) => timerService.registerProcessingTimeTimer(0),
            onTimer: (_, { key }, out: Collector<number>) => out.collect(key),
          })
          .map(rejectNegative),
      'cannot be dead-lettered, since a timer or a window emitted it',
    ],
    [
      'at the result of a window that a record has fired',
      (input) =>
        input
          .keyBy(() => 0)
          .window(countWindow(1))
          .reduce('sum', (a, b) => a + b)
          .map(({ value }) => rejectNegative(value)),
      'cannot be dead-lettered, since a timer or a window emitted it',
    ],
  ])('%s', async (_, build, message) => {
    const driver = await startJob(build)
    await expect(driver.send('in', -1)).rejects.toThrow(message)
  })

  test('if the source has no dead-letter topic', async () => {
    const driver = await startJob((input, env) =>
      input.union(env.fromSource('plain', iterableSource([]))).map(rejectNegative),
    )
    await expect(driver.send('plain', -1)).rejects.toMatchObject({
      code: 'HANDLER_FAILED',
      message: expect.stringContaining(
        '-1 is negative. The record cannot be dead-lettered, since its source has no deadLetterTopic',
      ),
    })
  })

  test('by default', async () => {
    const driver = await startJob((input) => input.map(rejectNegative), { onError: undefined })
    await expect(driver.send('in', -1)).rejects.toMatchObject({ code: 'HANDLER_FAILED' })
  })
})

test.each([{ onError: 'skip' }, { maxFailureRate: 50 }, { maxFailureRate: NaN }])('defineJob rejects %j', (options) => {
  expect(() => defineJob('job', () => {}, options as any)).toThrow(/^defineJob's (onError|maxFailureRate) must be/)
})

test('a record that throws leaves nothing but one dead letter, through crashes and rescales', () =>
  checkFailureModel(heapBackend, 5))
