import { expect, jest, test } from '@jest/globals'
import { defineJob, heapBackend, tumbling, valueState, type DataStream } from 'millrace'
import { iterableSource } from 'millrace/io'
import { hashKey } from '../../state/key-groups.ts'
import { KeyedState } from '../../state/keyed/keyed-state.ts'
import { createTestDriver } from '../test-support/drive.ts'
import { createRange } from '../test-support/live-run.ts'
import { checkSweepModel } from './test-support/sweep-model.ts'

/** Stores each record's `level` under its `key`, and sweeps with each value of the source 'changes'. */
function defineSweepJob(fn: object, transform = (stream: DataStream<any>): DataStream<any> => stream) {
  return defineJob('sweep', (env) => {
    const changes = env.fromSource('changes', iterableSource<any>([])).broadcast()
    const results = env
      .fromSource('in', iterableSource<any>([]), { timestamp: ({ time = 0 }) => time })
      .keyBy(({ key }) => key)
      .connect(changes)
      .process('detect', {
        state: { level: valueState<number>() },
        processElement: ({ level }, { state }) => state.level.update(level),
        processBroadcastElement: (change, ctx) => ctx.applyToKeyedState(change),
        processKeyedState: (change, { key }, out) => out.collect([key, change]),
        ...fn,
      })
    transform(results).print('out')
  })
}

test.each([1, 3])(
  'send resolves after the sweep has reached each key with state, at parallelism %i',
  async (parallelism) => {
    const driver = await createTestDriver(defineSweepJob({}), { parallelism })
    await driver.send('changes', 'before')
    await driver.send('in', ...createRange(5000).map((key) => ({ key, level: key % 10 === 0 ? undefined : 1 })))
    await driver.send('changes', 'first', 'second')
    const changesByKey = Map.groupBy(driver.output<[number, string]>('out'), ([key]) => key)
    expect([...changesByKey.keys()].toSorted((a, b) => a - b)).toEqual(createRange(5000).filter((key) => key % 10 > 0))
    expect(new Set(changesByKey.values().map((calls) => calls.map(([, change]) => change).join()))).toEqual(
      new Set(['first,second']),
    )
    expect(await driver.getState('detect', 1)).toEqual({ level: 1 })
  },
)

test('a burst of sweeps shares its passes over the keys', async () => {
  let callCount = 0
  const driver = await createTestDriver(defineSweepJob({ processKeyedState: () => callCount++ }))
  await driver.send('in', ...createRange(20).map((key) => ({ key, level: 1 })))
  const enumerateKeys = jest.spyOn(KeyedState.prototype, 'enumerateKeys')
  await driver.send('changes', ...createRange(10_000))
  expect(callCount).toBe(200_000)
  expect(enumerateKeys.mock.calls.length).toBeLessThan(500)
  enumerateKeys.mockRestore()
})

test('a sweep with a selection reaches only its keys, in order with the other sweeps', async () => {
  const processBroadcastElement = ([name, selection], ctx) => ctx.applyToKeyedState(name, selection)
  const driver = await createTestDriver(defineSweepJob({ processBroadcastElement }), { parallelism: 2 })
  await driver.send('in', ...['a', 'ab', 'b', 1, '1'].map((key) => ({ key, level: 1 })))
  await driver.send(
    'changes',
    ['ab*', { keyPrefix: 'ab' }],
    ['listed', { keys: ['ab', 1, 1, 'unknown'] }],
    ['all'],
    ['a*', { keyPrefix: 'a' }],
    ['none', { keys: [] }],
  )
  await driver.send('changes', ['last', { keys: ['b'] }])
  const getCalls = (key) => driver.output<any>('out').flatMap((call) => (call[0] === key ? call[1] : []))
  expect(['a', 'ab', 'b', 1, '1', 'unknown'].map(getCalls)).toEqual([
    ['all', 'a*'],
    ['ab*', 'listed', 'all', 'a*'],
    ['all', 'last'],
    ['listed', 'all'],
    ['all'],
    [],
  ])
  await expect(driver.send('changes', ['both', { keys: [], keyPrefix: 'a' }])).rejects.toThrow('either keys')
})

test('sweeps that list their keys do not enumerate the other keys', async () => {
  const processBroadcastElement = (keys, ctx) => ctx.applyToKeyedState('listed', { keys })
  const driver = await createTestDriver(defineSweepJob({ processBroadcastElement }), { parallelism: 2 })
  await driver.send('in', ...createRange(100).map((key) => ({ key, level: 1 })))
  const enumerateKeys = jest.spyOn(KeyedState.prototype, 'enumerateKeys')
  await driver.send('changes', [3, 50, 'unknown'], [50, 99])
  const calledKeys = driver.output<[number]>('out').map(([key]) => key)
  expect(calledKeys.toSorted((a, b) => a - b)).toEqual([3, 50, 50, 99])
  expect(enumerateKeys).not.toHaveBeenCalled()
  enumerateKeys.mockRestore()
})

test('keys with the same hash each get one call', async () => {
  const keys = ['costarring', 'liquid']
  expect(hashKey(keys[0]!, 0)).toBe(hashKey(keys[1]!, 0))
  const driver = await createTestDriver(defineSweepJob({}))
  await driver.send('in', ...keys.map((key) => ({ key, level: 1 })))
  await driver.send('changes', 1)
  expect(driver.output<[string]>('out').toSorted(([a], [b]) => a.localeCompare(b))).toEqual(keys.map((key) => [key, 1]))
  expect(await driver.getState('detect', keys[0]!)).toEqual({ level: 1 })
})

test('a key that a sweep empties, or whose state has expired, gets no further call', async () => {
  const driver = await createTestDriver(
    defineSweepJob({
      state: { level: valueState({ ttl: 100 }) },
      processKeyedState: (change, { key, state }, out) => (out.collect([key, change]), state.level.clear()),
    }),
  )
  await driver.send('in', { key: 'expired', level: 1 })
  await driver.advanceTime(100)
  await driver.send('in', { key: 'live', level: 1 })
  await driver.send('changes', 'first', 'second')
  expect(driver.output('out')).toEqual([['live', 'first']])
})

test('its output is not late for a window', async () => {
  const countInWindows = (results: DataStream<any>) =>
    results
      .keyBy(() => 'all')
      .window(tumbling(1000))
      .process('count', (values, { start }) => [start, values.length])
  const driver = await createTestDriver(defineSweepJob({}, countInWindows))
  await driver.send('in', { key: 'a', level: 1, time: 500 }, { key: 'b', level: 1, time: 5500 })
  await driver.send('changes', 1)
  await driver.finish()
  expect(driver.output<{ value: unknown }>('out').map(({ value }) => value)).toEqual([[5000, 2]])
  expect(driver.getLateRecords()).toEqual([])
})

test('the value is a read-only copy, and an error names the key', async () => {
  const driver = await createTestDriver(defineSweepJob({ processKeyedState: (change) => void change.ids.add(1) }))
  await driver.send('in', { key: 'a', level: 1 })
  await expect(driver.send('changes', { ids: new Set() })).rejects.toThrow(
    "'detect' failed on processKeyedState of key 'a': The value that processKeyedState gets is read-only",
  )
})

test.each([
  ['an unstorable value', { processBroadcastElement: (_, ctx) => ctx.applyToKeyedState(() => {}) }, 'UNSTORABLE_VALUE'],
  ['a missing processKeyedState', { processKeyedState: undefined }, 'INVALID_JOB'],
])('applyToKeyedState rejects %s', async (_, fn, code) => {
  const driver = await createTestDriver(defineSweepJob(fn))
  await expect(driver.send('changes', 1)).rejects.toMatchObject({ code })
})

test('processKeyedState requires a keyed stream and a broadcast stream', async () => {
  const fn = { processElement() {}, processKeyedState() {} }
  const job = defineJob('sweep', (env) =>
    env
      .fromSource('in', iterableSource([1]))
      .keyBy(String)
      .process('detect', fn),
  )
  await expect(createTestDriver(job)).rejects.toThrow('needs a keyed stream that is connected to a broadcast stream')
})

test('processKeyedState can be added to a job that has state, and removed again', async () => {
  const withoutSweeps = defineSweepJob({ processKeyedState: undefined })
  const driver = await createTestDriver(withoutSweeps)
  await driver.send('in', { key: 'a', level: 1 })
  await driver.checkpoint()
  await driver.restart({ job: defineSweepJob({}) })
  await driver.send('changes', 1)
  await driver.checkpoint()
  await driver.restart({ job: withoutSweeps })
  expect(driver.output('out')).toEqual([['a', 1]])
  expect(await driver.getState('detect', 'a')).toEqual({ level: 1 })
})

test('each key gets each sweep once, before its next record or timer, through crashes and rescales', () =>
  checkSweepModel(heapBackend, 5))
