import { renameSync, writeFileSync } from 'node:fs'
import { test } from '@jest/globals'
import { ClusterFixture, stopAll } from './test-support/fixture.ts'

const HOUR_MS = 3_600_000
const PRELOAD_URL = new URL('test-support/clock-step.mjs', import.meta.url)

test.each(['single', 'member'] as const)('commits go on when the wall clock steps by an hour (%s)', async (mode) => {
  const fixture = await ClusterFixture.create()
  const offsetFile = fixture.path('clock-offset')
  const setClockOffset = (offsetMs: number) => {
    writeFileSync(`${offsetFile}.new`, String(offsetMs))
    renameSync(`${offsetFile}.new`, offsetFile)
  }
  setClockOffset(0)
  const job = fixture[mode](
    { parallelism: 2 },
    { NODE_OPTIONS: `--import=${PRELOAD_URL}`, CLOCK_OFFSET_FILE: offsetFile },
  )
  for (const offsetMs of [0, -HOUR_MS, HOUR_MS]) {
    setClockOffset(offsetMs)
    await fixture.send(2)
    await fixture.expectEachOnce()
  }
  await stopAll(job)
})
