import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { Redis } from 'ioredis'
import { heapBackend, listState, mapState, operatorListState, valueState } from 'millrace'
import { redisBackend } from 'millrace/redis'
import { rocksdbBackend } from 'millrace/rocksdb'
import { createTestDriver, definePipelineJob } from '../../runtime/test-support/drive.ts'
import { answer, CASES, createDescriptors } from '../../state/test-support/flink-vectors.ts'
import { getRedisUrl, createUniqueName } from '../support/index.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-state-'))
afterAll(() => rmSync(directory, { recursive: true }))

const BACKENDS = {
  heap: heapBackend,
  Redis: () => redisBackend({ url: getRedisUrl() }),
  RocksDB: () => rocksdbBackend({ directory }),
}

/** Large enough that a few keys overflow a cache of 20 kB, and that lists and maps are stored in chunks. */
const padded = (n: number) => String(n).padEnd(300, '.')
const key = fc.integer({ min: 0, max: 40 })
const small = fc.integer({ min: 0, max: 9 })
const operation = fc.record({
  key,
  n: small,
  call: fc.constantFrom('set', 'append', 'append', 'put', 'put', 'remove', 'clear'),
})
const action = fc.oneof(
  { weight: 5, arbitrary: fc.array(operation, { minLength: 1, maxLength: 60, size: 'max' }) },
  { weight: 2, arbitrary: fc.constant('checkpoint' as const) },
  { weight: 1, arbitrary: fc.integer({ min: 1, max: 4 }) },
)

/** Applies each operation, and emits the resulting state of its key. A second keyed operator counts the outputs. */
const modelJob = definePipelineJob((input) =>
  input
    .keyBy(({ key }) => key)
    .process('apply', {
      state: { value: valueState(), list: listState(), map: mapState(), seen: operatorListState() },
      processElement({ key, call, n }, { state: { value, list, map, seen } }, out: any) {
        seen.add(key)
        if (call === 'set') value.update({ text: padded(n) })
        if (call === 'append') list.add(padded(n))
        if (call === 'put') map.put(n, padded(n))
        if (call === 'remove') map.remove(n)
        if (call === 'clear') for (const state of [value, list, map]) state.clear()
        out.collect({ key, value: value.value(), list: list.get(), map: Object.fromEntries(map.entries()), count: 1 })
      },
    })
    .keyBy(({ key }) => `second-${key}`)
    .reduce('count', (previous: any, next: any) => ({ ...next, count: previous.count + 1 })),
)

function modelOutput(operations) {
  const byKey = new Map()
  return operations.map(({ key, call, n }) => {
    const empty = { key, value: undefined, list: [], map: {} }
    const before = byKey.get(key) ?? { ...empty, count: 0 }
    const after = { ...structuredClone(before), ...(call === 'clear' && empty), count: before.count + 1 }
    if (call === 'set') after.value = { text: padded(n) }
    if (call === 'append') after.list.push(padded(n))
    if (call === 'put') after.map[n] = padded(n)
    if (call === 'remove') delete after.map[n]
    return byKey.set(key, after).get(key)
  })
}

const inKeyOrder = (records) => records.toSorted((a, b) => a.key - b.key)

function groupBy(items, keyOf) {
  const groups = new Map()
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item)
  return groups
}

describe.each(Object.entries(BACKENDS))('on %s', (_, backend) => {
  test('keyed state returns the same results as Flink, with checkpoints, crashes and rescales between steps', async () => {
    for (const [ttl, cases] of groupBy(CASES, ({ ttl }) => JSON.stringify(ttl))) {
      const job = definePipelineJob((input) =>
        input
          .keyBy((step) => step.key)
          .process('calls', {
            state: createDescriptors(JSON.parse(ttl)),
            processElement: (step, { state }, out: any) => out.collect(answer(step, state)),
          }),
      )
      // Cases with the same TTL run concurrently, with distinct keys.
      const steps = cases.flatMap(({ seed, steps }) => steps.map((step) => ({ ...step, key: `${seed}/${step.key}` })))
      const moments = [...groupBy(steps, ({ now }) => now)].toSorted(([a], [b]) => a - b)
      const driver = await createTestDriver(job, { state: backend() })
      for (const [index, [now, due]] of moments.entries()) {
        await driver.advanceTime(now - (moments[index - 1]?.[0] ?? 0))
        await driver.send('in', ...due)
        if (index % 17 === 3) await driver.checkpoint()
        if (index % 70 === 30) await driver.restart({ parallelism: 1 + ((index + 1) % 3) })
      }
      expect(groupBy(driver.output('out'), ({ key }) => key)).toEqual(groupBy(steps, ({ key }) => key))
      await driver.close()
    }
  })

  test('random operations, checkpoints, crashes and rescales over a tiny cache agree with a plain model', () => {
    const agrees = fc.asyncProperty(fc.array(action, { minLength: 10, maxLength: 30 }), async (actions) => {
      const driver = await createTestDriver(modelJob, { state: backend(), cacheMegabytes: 0.02 })
      for (const next of actions) {
        if (Array.isArray(next)) await driver.send('in', ...next)
        else await (next === 'checkpoint' ? driver.checkpoint() : driver.restart({ parallelism: next }))
      }
      expect(inKeyOrder(driver.output('out'))).toEqual(inKeyOrder(modelOutput(actions.filter(Array.isArray).flat())))
      await driver.close()
    })
    return fc.assert(agrees, { seed: 7, numRuns: 10, endOnFailure: true })
  })

  test('an object is never shared between state, a handler and the output', async () => {
    const shared = { n: 0 }
    const job = definePipelineJob((input) =>
      input
        .keyBy(([key]) => key)
        .process('p', {
          state: { stored: valueState<{ n: number }>() },
          processElement([, step], { state: { stored } }, out: any) {
            if (step === 'share') return stored.update(shared)
            const value = stored.value()!
            value.n++
            if (step === 'update') stored.update(value)
            out.collect(value)
          },
        }),
    )
    const driver = await createTestDriver(job, { state: backend() })
    await driver.send('in', ['a', 'share'], ['b', 'share'], ['a', 'update'], ['a', 'only change'], ['b', 'only change'])
    await driver.checkpoint()
    await driver.restart()
    await driver.send('in', ['a', 'only change'], ['b', 'only change'])
    expect(driver.output<any>('out').map(({ n }) => n)).toEqual([1, 2, 1, 2, 1])
  })
})

test('all state is carried over from each backend to the next', async () => {
  const driver = await createTestDriver(
    definePipelineJob((input) => input.keyBy(() => 'k').reduce('sum', (a, b) => a + b)),
  )
  for (const backend of [BACKENDS.Redis, BACKENDS.RocksDB, BACKENDS.heap, BACKENDS.Redis]) {
    await driver.send('in', 1)
    await driver.checkpoint()
    await driver.restart({ state: backend() })
  }
  await driver.send('in', 1)
  expect(driver.output('out')).toEqual([1, 2, 3, 4, 5])
})

test('100,000 keys that expire unread are deleted from Redis', async () => {
  const job = definePipelineJob((input) =>
    input.keyBy(Number).process('p', {
      state: { seen: valueState({ ttl: '1m' }) },
      processElement: (n, { state }) => state.seen.update(n),
    }),
  )
  const name = createUniqueName('expiry')
  const driver = await createTestDriver({ ...job, name }, { state: BACKENDS.Redis(), cacheMegabytes: 4 })
  async function fieldsInRedis() {
    await driver.checkpoint()
    const redis = new Redis(getRedisUrl())
    const sizes = await Promise.all((await redis.keys(`*${name}*`)).map((key) => redis.hlen(key)))
    redis.disconnect()
    return sizes.reduce((a, b) => a + b)
  }
  for (let from = 0; from < 100_000; from += 10_000) {
    await driver.send('in', ...Array.from({ length: 10_000 }, (_, index) => from + index))
  }
  const full = await fieldsInRedis()
  await driver.advanceTime('2m')
  expect(await fieldsInRedis()).toBeLessThan(full / 100)
})
