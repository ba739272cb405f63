import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { KeyedHarness, MODES, range } from '../../state/test-support/keyed-harness.ts'
import { Dependants, dependantStates } from './dependants.ts'

const KEY_FORMS = [
  (index: number) => index,
  (index: number) => BigInt(index),
  (index: number) => `${index}n`,
  (index: number) => `é${index}`.padEnd(70, '-'),
  (index: number) => `鍵${index}`,
  (index: number) => `${index}`.padEnd(128, '-'),
]

function listAll(dependants: Dependants) {
  const { buckets, unpacked } = dependants
  return [
    ...dependants.listPacked(),
    ...unpacked.keys(),
    ...range(buckets.count).flatMap((index) => buckets.listKeys(index)),
  ]
}

test.each<any[]>(MODES)('dependants behave as a set on %s', async (_, cacheBytes) => {
  const step = fc.record({
    action: fc.constantFrom('add', 'add', 'add', 'remove', 'remove', 'checkpoint', 'restart'),
    key: fc.nat(2),
    createKey: fc.constantFrom(...KEY_FORMS),
    start: fc.nat(5),
    count: fc.constantFrom(1, 1, 3, 10, 300),
  })
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), async (steps) => {
    const harness = await KeyedHarness.start(dependantStates, cacheBytes, { minEncodedEntries: 1 })
    const expected = range(3).map(() => new Set<unknown>())
    for (const { action, key, createKey, start, count } of steps) {
      if (action === 'checkpoint' || action === 'restart') harness.checkpoint()
      if (action === 'restart') await harness.restart()
      const [actual] = await harness.each([key], (_handles, state) => {
        const dependants = new Dependants(state)
        for (const index of action === 'add' || action === 'remove' ? range(count) : []) {
          dependants[action](createKey(start + index))
          expected[key]![action === 'add' ? 'add' : 'delete'](createKey(start + index))
        }
        return listAll(dependants)
      })
      expect([actual!.length, new Set(actual).isSupersetOf(expected[key]!)]).toEqual([expected[key]!.size, true])
    }
  })
  await fc.assert(property, { seed: 15, numRuns: 25 })
})
