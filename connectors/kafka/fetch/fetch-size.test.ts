import { expect, test } from '@jest/globals'
import { FetchSize } from './fetch-size.ts'

test('a fetch size starts small, grows to its maximum, and shrinks to its minimum while throttled', () => {
  const size = new FetchSize(256 * 1024, 2)
  const kibibytes = [false, false, false, false, false, true, true, true, false].map((isThrottled) => {
    const { bytes } = size
    size.adaptToQuota(isThrottled)
    return bytes / 1024
  })
  expect(kibibytes).toEqual([16, 32, 64, 128, 256, 256, 64, 16, 16])
})
