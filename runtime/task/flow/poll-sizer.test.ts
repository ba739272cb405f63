import { afterEach, beforeEach, expect, jest, test } from '@jest/globals'
import { PollSizer } from './poll-sizer.ts'

beforeEach(() => void jest.useFakeTimers())
afterEach(() => void jest.useRealTimers())

/** Returns the size of each poll of a backlog whose records take no time, and are buffered past `capacity`. */
function listPollSizes(isPartitioned, capacity) {
  const sizer = new PollSizer(0, isPartitioned, { fetchCount: 0, maxBatchRecords: Infinity })
  return Array.from({ length: 500 }, () => {
    const size = sizer.startPoll()
    jest.advanceTimersByTime(1)
    sizer.endPoll(true, size > capacity ? capacity : undefined)
    return size
  })
}

test('a poll is larger if it is divided among subtasks', () => {
  expect([false, true].map((isPartitioned) => listPollSizes(isPartitioned, Infinity).at(-1))).toEqual([4096, 16_384])
})

test('polls seldom exceed the record count at which the chain is suspended', () => {
  const sizes = listPollSizes(true, 10_000).slice(20)
  expect(Math.min(...sizes)).toBeGreaterThanOrEqual(8000)
  expect(sizes.reduce((sum, size) => sum + Math.max(size - 10_000, 0), 0)).toBeLessThan(1000)
})
