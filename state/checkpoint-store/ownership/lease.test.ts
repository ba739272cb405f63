import { afterEach, beforeEach, expect, jest, test } from '@jest/globals'
import { LeaseTracker } from './lease.ts'

const HOUR_MS = 3_600_000
const createListing = (...leases) => ({ newest: 1, outdated: [], keepAlives: [], leases })

beforeEach(() => void jest.useFakeTimers())
afterEach(() => void jest.useRealTimers())

test.each([-HOUR_MS, HOUR_MS])('a lease lasts a minute when the wall clock steps by %d ms', (stepMs) => {
  const tracker = new LeaseTracker()
  tracker.update(createListing())
  const listing = createListing({ name: 'lease', expiryTime: Date.now() + 60_000 })
  jest.setSystemTime(Date.now() + stepMs)
  tracker.update(listing)
  jest.advanceTimersByTime(59_000)
  expect([tracker.update(listing), tracker.isLeased]).toEqual([[], true])
  jest.advanceTimersByTime(1000)
  expect([tracker.update(listing), tracker.isLeased]).toEqual([['lease'], false])
})

test('a lease that expired before the owner started does not delay deletions', () => {
  const tracker = new LeaseTracker()
  const expired = tracker.update(createListing({ name: 'lease', expiryTime: Date.now() - 1 }))
  expect([expired, tracker.isLeased]).toEqual([['lease'], false])
})
