import { afterEach, expect, jest, test } from '@jest/globals'
import { computeBackoffDelay, sleepWithBackoff } from './backoff.ts'

afterEach(() => void jest.restoreAllMocks())

test('the delay doubles up to maxDelayMs, for any retry count', () => {
  jest.spyOn(Math, 'random').mockReturnValue(0.5)
  const delays = [0, 1, 2, 3, 5000].map((count) => computeBackoffDelay(count, { initialDelayMs: 50, maxDelayMs: 300 }))
  expect(delays).toEqual([50, 100, 200, 300, 300])
})

test('jitter also applies at maxDelayMs', () => {
  jest.spyOn(Math, 'random').mockReturnValueOnce(0).mockReturnValueOnce(1)
  expect([20, 20].map((count) => computeBackoffDelay(count, { initialDelayMs: 50 }))).toEqual([800, 1200])
})

test('an aborted sleep rejects with the reason of the signal', async () => {
  const controller = new AbortController()
  const sleeping = sleepWithBackoff(0, { initialDelayMs: 1000 }, controller.signal)
  controller.abort(new Error('stopped'))
  await expect(sleeping).rejects.toThrow('stopped')
})
