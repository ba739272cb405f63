import { setImmediate } from 'node:timers/promises'
import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { ManualClock } from '../testing/manual-clock.ts'
import { resolveEventTime } from '../../core/api/event-time.ts'
import { PartitionWatermark } from './partition-watermark.ts'
import { NO_WATERMARK } from './progress.ts'
import { SourceWatermarks } from './source-watermarks.ts'
import { WatermarkHistory } from './watermark-history.ts'

function createSource() {
  const clock = new ManualClock(0)
  const watermarks = new SourceWatermarks('in', resolveEventTime({ idleTimeout: 1000 }, 'in'), clock, [])
  const [ahead, behind] = [new PartitionWatermark('ahead'), new PartitionWatermark('behind')]
  for (const partition of [ahead, behind]) watermarks.add(partition)
  const read = (partition: PartitionWatermark, watermark: number) =>
    Object.assign(partition, { lead: watermark, recordWatermark: watermark, newRecordCount: 1, caughtUp: true })
  const getWatermarkAt = (now: number, isPolled = true) => {
    clock.set(now)
    if (isPolled) watermarks.recordPollTime()
    watermarks.update(NO_WATERMARK)
    return watermarks.progress.watermark
  }
  read(ahead, 50)
  read(behind, 10)
  getWatermarkAt(0)
  return { watermarks, ahead, behind, read, getWatermarkAt }
}

test('an idle partition takes the watermark that its source had idleTimeout ago', () => {
  const { ahead, read, getWatermarkAt } = createSource()
  read(ahead, 90)
  expect([500, 999, 1000, 1499, 1500].map((now) => getWatermarkAt(now))).toEqual([10, 10, 50, 50, 90])
})

test('a partition with a backlog is not idle', () => {
  const { behind, getWatermarkAt } = createSource()
  behind.caughtUp = false
  expect(getWatermarkAt(60_000)).toBe(10)
})

test('a partition is not idle while backpressure keeps its reader from being polled', () => {
  const { getWatermarkAt } = createSource()
  expect([getWatermarkAt(60_000, false), getWatermarkAt(60_000)]).toEqual([10, 50])
})

test('a partition is idle only as of its last confirmation, and is reported as the holder until then', () => {
  const { watermarks, behind, getWatermarkAt } = createSource()
  behind.confirmedEmptyAt = 999
  expect(getWatermarkAt(60_000)).toBe(10)
  expect(watermarks.progress.holder).toEqual({ source: 'in', partition: 'behind' })
  behind.confirmedEmptyAt = 60_000
  expect(getWatermarkAt(60_001)).toBe(50)
})

test('after an outage a partition must be reachable for idleTimeout before it is idle', () => {
  const { behind, getWatermarkAt } = createSource()
  const watermarks = [-Infinity, 20_000, 20_999, 21_000].map((confirmedEmptyAt) => {
    behind.confirmedEmptyAt = confirmedEmptyAt
    return getWatermarkAt(Math.max(confirmedEmptyAt, 10_000))
  })
  expect(watermarks).toEqual([10, 10, 10, 50])
})

test('an idle partition catches up with one that has ended', () => {
  const { watermarks, ahead, getWatermarkAt } = createSource()
  watermarks.remove(ahead)
  expect(getWatermarkAt(1000)).toBe(50)
  expect(watermarks.nextUpdateAt).toBe(Infinity)
})

test('a history never returns a newer watermark than the requested one, and eventually returns the last', async () => {
  const gapsMs = fc.array(fc.oneof(fc.nat(50), fc.nat(100_000)), { minLength: 1, maxLength: 200 })
  const property = fc.property(gapsMs, fc.nat(10_000), fc.nat(20_000), (gaps, delayMs, elapsedMs) => {
    const history = new WatermarkHistory(delayMs)
    let now = 0
    for (const gap of gaps) history.add((now += gap), now)
    expect(history.getDelayed(now + elapsedMs)).toBeLessThanOrEqual(now + elapsedMs - delayMs)
    expect(history.getDelayed(now + delayMs)).toBe(now)
  })
  await fc.assert(property, { seed: 1 })
})

test('a replay stops waiting for discovery once partitions have been listed after a newer record was seen', async () => {
  const { watermarks, ahead, behind, read, getWatermarkAt } = createSource()
  watermarks.startDiscovery({
    discover: async () => {},
    readNewestWatermark: async () => 1_000_000,
    wake: () => {},
    fail: (error) => expect(error).toBeUndefined(),
  })
  const readUntil = async (watermark: number, now: number) => {
    for (const partition of [ahead, behind]) read(partition, watermark)
    getWatermarkAt(now)
    await setImmediate()
    return getWatermarkAt(now)
  }
  expect(await readUntil(5000, 0)).toBe(4000)
  expect(await readUntil(6000, 600)).toBe(6000)
  expect(await readUntil(999_500, 700)).toBe(999_000)
})
