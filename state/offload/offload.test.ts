import { afterEach, expect, jest, test } from '@jest/globals'
import * as fc from 'fast-check'
import { listState, mapState } from '../../core/api/state-descriptors.ts'
import { KeyedHarness, range } from '../test-support/keyed-harness.ts'
import { TemporaryFile } from './temporary-file.ts'

const CACHE_BYTES = 100_000
const ITEM_COUNT = 25_000
const harnesses: KeyedHarness[] = []

afterEach(() => {
  jest.restoreAllMocks()
  for (const harness of harnesses.splice(0)) harness.close()
})

async function startHarness(options?, cacheBytes = CACHE_BYTES, stateOptions = {}) {
  const descriptors = { list: listState(stateOptions), map: mapState(stateOptions) }
  harnesses.push(await KeyedHarness.start(descriptors, cacheBytes, options))
  return harnesses.at(-1)!
}

function fillCollections({ list, map }) {
  list.addAll(range(ITEM_COUNT).map((index) => `item-${index}`))
  for (const id of range(ITEM_COUNT)) map.put(`id-${id}`, id)
}

test.each([{}, { ttl: '1h' }])(
  'small changes to collections that exceed the cache read little, with %j',
  async (ttl) => {
    const harness = await startHarness({}, CACHE_BYTES, ttl)
    const keys = ['a', 'b', 'c']
    await harness.each(keys, fillCollections)
    harness.checkpoint()
    await harness.restart()
    await harness.each(keys, () => {})
    const { readBytes } = harness.table
    const read = jest.spyOn(TemporaryFile.prototype, 'read')
    for (const round of range(20)) {
      await harness.each(keys, ({ list, map }) => {
        list.add(-round)
        map.put('id-7', map.get('id-7') + 1)
        map.put(round, round)
        map.remove(`id-${100 + round}`)
      })
      expect(harness.checkpoint()).toBeLessThan(500)
    }
    expect(harness.table.readBytes).toBe(readBytes)
    expect(Math.max(...read.mock.calls.map(([, length]) => length))).toBeLessThan(100)
    expect(harness.subtasks[0].state.cache.budgetedBytes).toBeLessThan(CACHE_BYTES)
    const found = await harness.at('b', ({ list, map }) => [list.get().length, map.keys().length, map.get('id-7')])
    expect(found).toEqual([ITEM_COUNT + 20, ITEM_COUNT, 27])
  },
)

test('a key with more timers than the cache holds is fetched once', async () => {
  const harness = await startHarness()
  await harness.at('k', (_, state) => range(120_000).forEach((time) => state.registerTimer('event', time)))
  for (const round of range(5)) {
    harness.checkpoint()
    await harness.at('k', (_, state) => state.registerTimer('event', -round))
  }
  expect(harness.table.readBytes).toBe(0)
})

test('a file is closed when its collection is cleared', async () => {
  const harness = await startHarness()
  const close = jest.spyOn(TemporaryFile.prototype, 'close')
  await harness.at('k', fillCollections)
  harness.checkpoint()
  await harness.at('k', ({ list, map }) => [list.clear(), map.clear()])
  harness.checkpoint()
  expect(close).toHaveBeenCalledTimes(2)
})

test('a full temporary directory is reported once, and loses nothing', async () => {
  const onOffloadFailure = jest.fn()
  const harness = await startHarness({ onOffloadFailure })
  await harness.at('k', fillCollections)
  harness.checkpoint()
  jest.spyOn(TemporaryFile.prototype, 'write').mockImplementation(() => {
    throw Object.assign(new Error('no space left on device'), { code: 'ENOSPC', syscall: 'write' })
  })
  for (const round of range(3)) {
    expect(await harness.at('k', ({ list }) => (list.add(round), list.get().length))).toBe(ITEM_COUNT + round + 1)
    harness.checkpoint()
  }
  expect(onOffloadFailure.mock.calls).toEqual([['ENOSPC']])
})

test('an offloaded map agrees with a Map, in its order too', async () => {
  const IDS = [0, -0, NaN, 1.5, 1n, '1', '', true, null, undefined, ...range(150)]
  const action = fc.constantFrom('put', 'put', 'put', 'remove', 'remove', 'get', 'checkpoint', 'checkpoint', 'iterate')
  const step = fc.tuple(action, fc.nat(IDS.length - 1), fc.constantFrom(1, 1, 1, 25))
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 150, size: 'max' }), async (steps) => {
      const harness = await startHarness({ minOffloadBytes: 2500 }, 0)
      const expected = new Map<unknown, unknown>(range(100).map((id) => [id, { text: 'x'.repeat(30) }]))
      await harness.at('k', ({ map }) => map.putAll(expected))
      harness.checkpoint()
      for (const [index, [name, first, count]] of steps.entries()) {
        if (name === 'checkpoint') harness.checkpoint()
        await harness.at('k', ({ map }) => {
          if (name === 'iterate') expect(map.entries()).toEqual([...expected])
          for (const id of IDS.slice(first, first + count)) {
            const value = index % 7 === 0 ? undefined : { text: String(index).padEnd(30) }
            if (name === 'put') map.put(id, expected.set(id, value).get(id))
            if (name === 'remove') map.remove(id)
            if (name === 'remove') expected.delete(id)
            if (name === 'get') expect([map.contains(id), map.get(id)]).toEqual([expected.has(id), expected.get(id)])
          }
        })
      }
      harness.checkpoint()
      await harness.restart()
      expect(await harness.at('k', ({ map }) => map.entries())).toEqual([...expected])
    }),
    { seed: 8, numRuns: 20 },
  )
})
