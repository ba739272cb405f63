import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { ValueMap } from './value-map.ts'

const KEYS = [
  ...Array.from({ length: 60 }, (_, index) => `s${index}`),
  '',
  'é€',
  'x'.repeat(500),
  '1',
  1,
  1n,
  true,
  null,
]

test('a ValueMap behaves as a Map', async () => {
  const operation = fc.tuple(fc.constantFrom(...KEYS), fc.option(fc.nat(), { freq: 3 }))
  await fc.assert(
    fc.property(fc.array(operation, { maxLength: 300, size: 'max' }), (operations) => {
      const [actual, expected] = [new ValueMap<number>(), new Map()]
      for (const map of [actual, expected]) {
        for (const [key, value] of operations) {
          if (value === null) map.delete(key)
          else map.set(key, value)
        }
      }
      expect(actual.size).toBe(expected.size)
      expect(KEYS.map((key) => actual.get(key))).toEqual(KEYS.map((key) => expected.get(key)))
    }),
    { seed: 14, numRuns: 200 },
  )
})
