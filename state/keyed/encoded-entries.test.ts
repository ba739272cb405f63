import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { mapState, valueState } from '../../core/api/state-descriptors.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'
import { ByteArena, MAX_CONTENT_BYTES, NO_ADDRESS } from './byte-arena.ts'

const DESCRIPTORS = { first: valueState(), second: valueState(), map: mapState() }
/** Around the limits of a block, of an inline record and of an inline value. */
const TEXT_LENGTHS = [0, 5, 40, 41, 300, 1000, 2020, 2040, 3000, 9000]

const ACTIONS = ['first', 'first', 'first', 'second', 'second', 'clear', 'clear', 'put', 'snapshot', 'apply', 'restart']
const step = fc.tuple(
  fc.constantFrom(...ACTIONS),
  fc.array(fc.nat(30), { minLength: 1, maxLength: 6 }),
  fc.constantFrom(...TEXT_LENGTHS),
)

function readStates({ first, second, map }) {
  return [first.value(), second.value(), map.entries()]
}

test.each<any[]>(MODES)('encoded entries behave as plain ones on %s', async (_, cacheBytes) => {
  const property = fc.asyncProperty(
    fc.array(step, { maxLength: 80, size: 'max' }),
    fc.nat(12),
    async (steps, minEncodedEntries) => {
      const harnesses = [
        await KeyedHarness.start(DESCRIPTORS, cacheBytes),
        await KeyedHarness.start(DESCRIPTORS, cacheBytes, { minEncodedEntries }),
      ]
      const results = harnesses.map(async (harness) => {
        const reads: unknown[] = []
        for (const [action, keys, length] of steps) {
          if (action === 'snapshot' || action === 'apply') harness[action]()
          else if (action === 'restart') await harness.restart({ parallelism: 1 + (length % 2) })
          else {
            const applyAction = (states, _state, key) => {
              const before = readStates(states)
              if (action === 'clear') for (const state of Object.values<any>(states)) state.clear()
              else if (action === 'put') states.map.put(length, key)
              else states[action].update({ key, text: 'x'.repeat(length) })
              return before
            }
            reads.push(await harness.each(keys, applyAction))
          }
        }
        harness.checkpoint()
        await harness.restart()
        return [reads, await harness.each(range(31), readStates)]
      })
      expect(await results[1]).toEqual(await results[0])
    },
  )
  await fc.assert(property, { seed: 15, numRuns: 30 })
})

test('a cell that is not set keeps its value, whatever the shapes of the others', async () => {
  const names = ['first', 'second', 'third']
  const nested = fc.array(fc.oneof(fc.record({ a: fc.nat() }), fc.record({ b: fc.string({ unit: 'binary' }) })))
  const latin1 = fc.uint8Array({ maxLength: 200, size: 'max' }).map((bytes) => Buffer.from(bytes).toString('latin1'))
  const value = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.record({ a: nested }),
    nested,
    latin1,
    fc.constant(undefined),
  )
  const update = fc.tuple(fc.nat(3), fc.constantFrom(...names), value, fc.nat(9))
  const property = fc.asyncProperty(fc.array(update, { maxLength: 60, size: 'max' }), async (updates) => {
    const descriptors = Object.fromEntries(names.map((name) => [name, valueState()]))
    const harness = await KeyedHarness.start(descriptors, undefined, { minEncodedEntries: 0 })
    const expected = range(4).map(() => names.map((): unknown => undefined))
    for (const [key, name, generated, choice] of updates) {
      const cell = (expected[key]![names.indexOf(name)] = structuredClone(generated))
      await harness.each([key], (_, state) => state.createRawValue(name).update(cell))
      if (choice <= 1) harness.checkpoint()
      if (choice === 0) await harness.restart()
      const readAll = (_, state) => names.map((each) => state.createRawValue(each).value())
      expect(await harness.each(range(4), readAll)).toEqual(expected)
    }
  })
  await fc.assert(property, { seed: 15, numRuns: 40 })
})

test('entries keep their values when the arena is rebuilt, and when they are renumbered', async () => {
  const harness = await KeyedHarness.start(DESCRIPTORS, undefined, { minEncodedEntries: 1 })
  const keys = range(8000)
  // No block that one round frees fits the next.
  for (const length of [1200, 1400, 1600])
    await harness.each(keys, ({ first }, _, key) => first.update(`${key}`.padEnd(length)))
  await harness.each(keys.slice(0, -100), ({ first }) => first.clear())
  await harness.each([7999], ({ map }) => map.put('resident', 1))
  harness.checkpoint()
  expect(harness.subtasks[0]!.state.cache.entries.end).toBe(101)
  expect(await harness.each(keys.slice(-100), readStates)).toEqual(
    keys.slice(-100).map((key) => [`${key}`.padEnd(1600), undefined, key === 7999 ? [['resident', 1]] : []]),
  )
})

test('an arena reuses freed blocks, and reports free memory that it cannot reuse', () => {
  const arena = new ByteArena()
  const bytes = new DataView(new ArrayBuffer(MAX_CONTENT_BYTES))
  const addresses = range(10_000).map(() => arena.store(NO_ADDRESS, bytes, 0, 1000))
  expect(addresses.map((address) => arena.store(address, bytes, 0, 999))).toEqual(addresses)
  expect(arena.isFragmented).toBe(false)
  for (const address of addresses) arena.store(address, bytes, 0, 1100)
  expect(arena.isFragmented).toBe(true)
})
