import { expect, test } from '@jest/globals'
import { WriteRateMeter } from './write-rate.ts'

test('the average approaches the rate at which the end offset grows, whatever has been read', () => {
  const meter = new WriteRateMeter(undefined, 0)
  for (let second = 1; second <= 3600; second++) {
    meter.observe(0, 200 * second)
    meter.sample(1000 * second)
  }
  expect(meter.sample(3_600_000).recordsPerSecond).toBeCloseTo(200, 0)
  expect(meter.sample(3_900_000).recordsPerSecond).toBeCloseTo(100, 0)
})

test('offsets before the starting position and a truncation count as no records', () => {
  const meter = new WriteRateMeter(undefined, 0)
  expect(meter.sample(0)).toBeUndefined()
  meter.observe(1e9, 1e9)
  meter.observe(1e9, 5)
  expect(meter.sample(0)).toEqual({ endOffset: 5, recordsPerSecond: 0 })
})

test('a restore keeps the rate, and does not count a backlog twice', () => {
  const saved = { endOffset: 1000, recordsPerSecond: 3 }
  const meter = new WriteRateMeter(saved, 5e9)
  meter.observe(10, 1000)
  expect(meter.sample(5e9)).toEqual(saved)
})
