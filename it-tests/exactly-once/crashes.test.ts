import { expect, test } from '@jest/globals'
import { Redis } from 'ioredis'
import { getRedisUrl, RECOVERY_CODES } from '../support/index.ts'
import { Deployment, BREAKPOINTS } from './test-support/deployment.ts'

test.concurrent.each(BREAKPOINTS)(
  'killed %s, and down past the transaction timeout: every alert once',
  async (breakpoint) => {
    const job = await Deployment.create(getRedisUrl())
    job.startWithBreakpoint(breakpoint, { checkpointInterval: '200ms', checkpointTimeout: '3s' })
    await job.expectProgress()
    await job.triggerBreakpoint()
    await job.process.kill()
    await job.waitForOpenTransactionToEnd()

    job.start()
    await job.finish()
  },
)

test.concurrent.each(BREAKPOINTS)(
  'paused %s, and resumed after a successor began: it changes nothing',
  async (breakpoint) => {
    const job = await Deployment.create(getRedisUrl())
    const zombie = job.startWithBreakpoint(breakpoint)
    await job.expectProgress()
    await job.triggerBreakpoint()

    job.start()
    await job.expectProgress()
    await job.expectProgress()
    // A clean stop leaves Redis up to date, and the next owner finds nothing to change there.
    await job.process.kill('SIGTERM')
    const stored = await readRedisContents(job)
    expect(Object.keys(stored)).toHaveLength(128)
    const successor = job.start()
    await job.waitForLog('Resumed')

    zombie.signal('SIGCONT')
    expect(await zombie.exited).toBe(1)
    expect(zombie.stderr).toContain('FENCED')
    expect(await readRedisContents(job)).toEqual(stored)
    await job.expectProgress()
    expect(successor.stderr).not.toMatch(RECOVERY_CODES)

    // On the heap all state comes from checkpoint storage.
    await successor.kill()
    job.start({ state: 'heap' })
    await job.finish()
  },
)

test.concurrent('paused past the transaction timeout with no successor: it restores the last checkpoint and continues', async () => {
  const job = await Deployment.create(getRedisUrl())
  job.startWithBreakpoint('before the commit is sent', { checkpointInterval: '200ms', checkpointTimeout: '3s' })
  await job.expectProgress()
  await job.triggerBreakpoint()
  await job.waitForOpenTransactionToEnd()
  job.process.signal('SIGCONT')
  await job.waitForLog('TRANSACTION_ABORTED')
  await job.finish()
})

test.concurrent('killed at parallelism 4 and restarted at 2: readers do not wait for the timeout', async () => {
  const job = await Deployment.create()
  job.startWithBreakpoint('before the commit is sent', { parallelism: 4, checkpointTimeout: '10m' })
  await job.expectProgress()
  await job.triggerBreakpoint()
  await job.process.kill()

  job.start({ parallelism: 2 })
  await job.finish()
})

test.concurrent.each(['heap', 'redis', 'rocksdb'])(
  '10 at the checkpoint and 15 at the crash is 15 after the replay, on %s',
  async (backend) => {
    const job = await Deployment.create()
    job.state = { heap: 'heap', redis: getRedisUrl(), rocksdb: `rocksdb:${job.directory}/rocksdb` }[backend]
    job.startWithBreakpoint('before the commit is sent', { parallelism: 1 })
    await job.send(1000, Array(10).fill('a'), 0)
    await job.expectAlerts()
    await job.triggerBreakpoint(Array(5).fill('a'), 0)
    await job.process.kill()

    job.start()
    await job.finish()
    expect((await job.readAlerts()).findLast(({ id }) => id === 'a').breaches).toBe(15)
  },
)

test.concurrent('a second copy fences the first, which says so, and another job is not disturbed', async () => {
  const [job, other] = await Promise.all([Deployment.create(), Deployment.create()])
  const first = job.start({ parallelism: 2 })
  other.start({ checkpoints: job.checkpoints })
  await Promise.all([job.expectProgress(), other.expectProgress()])

  job.start()
  await job.waitForLog('Resumed')
  await job.expectProgress()
  expect(await job.waitForFailure(first)).toMatch(/has taken over.*\[FENCED\]/)
  await Promise.all([job.finish(), other.finish()])
  expect(other.process.stderr).not.toMatch(RECOVERY_CODES)
})

async function readRedisContents({ name }: Deployment) {
  const redis = new Redis(getRedisUrl())
  try {
    const keys = await redis.keys(`millrace:*:${name}:*`)
    return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await redis.hgetallBuffer(key)])))
  } finally {
    redis.disconnect()
  }
}
