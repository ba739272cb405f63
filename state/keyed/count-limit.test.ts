import { expect, test } from '@jest/globals'
import { CountLimit } from './count-limit.ts'

const MAX_BYTES = 8_000_000

test('it recovers from one large item, though each sample is a small part of the limit', () => {
  const limit = new CountLimit(MAX_BYTES, Infinity)
  limit.addSample(1, 100_000)
  expect(limit.maxCount).toBe(80)
  for (let index = 0; index < 200; index++) {
    const itemCount = Math.ceil(Math.min(limit.maxCount, 16_384) / 20)
    limit.addSample(itemCount, itemCount * 100)
  }
  expect(limit.maxCount).toBeGreaterThan(50_000)
})

test('one large item among small ones hardly lowers it, and a full sample of them does at once', () => {
  const limit = new CountLimit(MAX_BYTES, Infinity)
  limit.addSample(10_000, 1_000_000)
  limit.addSample(1, 40_000)
  expect(limit.maxCount).toBeGreaterThan(70_000)
  limit.addSample(200, MAX_BYTES)
  expect(limit.maxCount).toBe(200)
})

test('it rises to at most four times the items sampled', () => {
  const limit = new CountLimit(MAX_BYTES, 32)
  limit.addSample(32, 3200)
  expect(limit.maxCount).toBe(128)
})
