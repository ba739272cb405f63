import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { MatchIndex } from './match-index.ts'

const value = fc.constantFrom('1', 1, null, true)
const values = fc.uniqueArray(value, { minLength: 1, maxLength: 3 })
const match = fc.record({ a: values, b: values }, { requiredKeys: [] })

test('the index finds each item whose match a record satisfies, once', async () => {
  await fc.assert(
    fc.property(fc.array(fc.tuple(match, fc.boolean())), fc.record({ a: value, b: value }), (items, record) => {
      const index = new MatchIndex<number>()
      for (const [item, [match]] of items.entries()) index.add(item, match)
      for (const [item, [, isDeleted]] of items.entries()) if (isDeleted) index.delete(item)
      const found: number[] = []
      index.visitMatches(record, (item) => void found.push(item))
      const expected = items.flatMap(([match, isDeleted], item) =>
        !isDeleted && Object.entries(match).every(([name, list]) => list.includes(record[name])) ? [item] : [],
      )
      expect(found.sort((a, b) => a - b)).toEqual(expected)
    }),
    { seed: 14, numRuns: 500 },
  )
})
