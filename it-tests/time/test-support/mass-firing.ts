import { expect } from '@jest/globals'
import { defineJob, tumbling, valueState, type Collector, type TimeDomain } from 'millrace'
import { iterableSource } from 'millrace/io'
import type { TestDriverOptions } from 'millrace/testing'
import { createTestDriver } from '../../../runtime/test-support/drive.ts'

const KEY_COUNT = 12_000
const keys = Array.from({ length: KEY_COUNT }, (_, key) => key)
const count = { createAccumulator: () => 0, add: (_: unknown, n: number) => n + 1, getResult: (n: number) => n }

/** Each key's timer emits the key's record count, and a window downstream counts the timers. */
function createTimerJob(domain: TimeDomain, firedAtCheckpoints: number[]) {
  let firedCount = 0
  return defineJob('mass-firing', (env) => {
    const seen = env
      .fromSource('in', iterableSource<[key: number, ts: number]>([]), { timestamp: ([, ts]) => ts })
      .keyBy(([key]) => key)
      .process('timers', {
        state: { seen: valueState<number>() },
        processElement([, ts], { state, timerService }) {
          state.seen.update((state.seen.value() ?? 0) + 1)
          if (ts === 0 && domain === 'event') timerService.registerEventTimeTimer(100)
          if (ts === 0 && domain === 'processing') timerService.registerProcessingTimeTimer(100)
        },
        onTimer(_time, { key, state }, out: Collector<[number, number]>) {
          firedCount++
          out.collect([key, state.seen.value()!])
        },
        snapshotState: () => void firedAtCheckpoints.push(firedCount),
      })
    seen.print('seen')
    seen
      .keyBy(([key]) => key)
      .window(tumbling(1000), { time: domain })
      .aggregate('count', count)
      .print('counts')
  })
}

/** Fires timers for more keys at once than the cache's limit on dirty keys allows. */
export async function checkMassFiring(
  trigger: 'the watermark' | 'the end of input' | 'the clock',
  options: TestDriverOptions,
): Promise<void> {
  const firedAtCheckpoints: number[] = []
  const job = createTimerJob(trigger === 'the clock' ? 'processing' : 'event', firedAtCheckpoints)
  const driver = await createTestDriver(job, { ...options, cacheMegabytes: 0.2 })
  await driver.send('in', ...keys.map((key) => [key, 0]))
  await driver.checkpoint()

  // The records after the first are in flight while firing is paused, and must still follow their keys' timers.
  if (trigger === 'the watermark') await driver.send('in', [-1, 5000], ...keys.slice(-2000).map((key) => [key, 5000]))
  else await (trigger === 'the clock' ? driver.advanceTime(100) : driver.finish())
  const seen = driver.output<[number, number]>('seen')
  expect(seen.toSorted(([a], [b]) => a - b)).toEqual(keys.map((key) => [key, 1]))
  expect(firedAtCheckpoints.some((firedCount) => firedCount > 0 && firedCount < KEY_COUNT)).toBe(true)

  await driver.finish()
  expect(driver.output('counts')).toHaveLength(KEY_COUNT)
}
