import { expect, test } from '@jest/globals'
import { CacheBudget } from './cache-budget.ts'

/** Returns the bytes that each cache keeps of a budget of 1,000. */
function trimCaches(...caches: [budgetedBytes: number, shareWeight: number][]): number[] {
  const budget = new CacheBudget(true, 1000, {})
  for (const [budgetedBytes, shareWeight] of caches) {
    const evict = (bytes: number) => void (cache.budgetedBytes -= Math.max(bytes, 0))
    const cache = { budgetedBytes, shareWeight, canEvict: true, evict }
    budget.caches.push(cache)
  }
  budget.trim()
  return budget.caches.map(({ budgetedBytes }) => budgetedBytes)
}

test('caches that exceed the budget are trimmed to shares in proportion to their weights', () => {
  expect(trimCaches([900, 1], [900, 1])).toEqual([500, 500])
  expect(trimCaches([900, 0.25], [900, 1])).toEqual([200, 800])
})

test('a cache keeps the memory that the others do not use, whatever its weight', () => {
  expect(trimCaches([950, 0.25], [100, 1])).toEqual([900, 100])
})
