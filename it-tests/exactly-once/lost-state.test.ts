import { readdir, readFile, rename, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals'
import { startRedis, startRedisSentinel, startS3, stopReplicating, type RedisServer } from '../services/index.ts'
import { stopAll, type Stoppable } from '../services/server-process.ts'
import { MILLRACE, startFaultProxy, waitFor } from '../support/index.ts'
import { Deployment } from './test-support/deployment.ts'

const servers: Stoppable[] = []
afterAll(() => stopAll(servers))

async function trackServer<Server extends Stoppable>(starting: Promise<Server>) {
  const server = await starting
  servers.push(server)
  return server
}

let s3: Awaited<ReturnType<typeof startS3>>
beforeAll(async () => void (s3 = await trackServer(startS3())))

const getRedisInfo = async (redis: RedisServer) => String(await redis.call('INFO', 'everything'))

test.concurrent('checkpoints in S3 carry a job through crashes, a rescale and a second copy', async () => {
  const job = await Deployment.create()
  const start = (parallelism: number) =>
    job.start({ checkpoints: `s3://${s3.bucket}/jobs`, parallelism }, { env: { ...s3.env, NODE_NO_WARNINGS: '1' } })
  start(2)
  await job.expectProgress()
  await job.send()
  await job.process.kill()
  const first = start(1)
  await job.expectProgress()
  start(3)
  await job.waitForLog('Resumed')
  await job.finish()
  expect(await job.waitForFailure(first)).toContain('[FENCED]')
})

test.concurrent('an outage of S3 is retried until it ends', async () => {
  const job = await Deployment.create()
  const proxy = await trackServer(startFaultProxy(Number(new URL(s3.connection.endpoint).port)))
  const checkpoints = `s3://${s3.bucket}/jobs?endpoint=http://${proxy.address}`
  job.start({ checkpoints }, { env: { ...s3.env, NODE_NO_WARNINGS: '1' } })
  await job.expectProgress()
  proxy.refuse()
  await job.send()
  await job.waitForLog(/(Going back[^]*){2}/)
  proxy.heal()
  await job.finish()
})

describe('state is rebuilt from the checkpoint when Redis', () => {
  test.concurrent('fails over to a stale replica', async () => {
    const { url, master, replica } = await trackServer(startRedisSentinel())
    const job = await Deployment.create(url)
    job.start({ parallelism: 2 })
    await job.expectProgress()
    await job.expectProgress()
    await stopReplicating(replica)
    await job.expectProgress()
    await job.expectProgress()
    await master.kill()

    await job.expectProgress()
    await job.waitForLog('an old copy')
    expect(await getRedisInfo(replica)).toContain('role:master')
    await job.finish()
  })

  test.concurrent('is flushed, or goes back to an old snapshot, while the job is down', async () => {
    const redis = await trackServer(startRedis())
    const job = await Deployment.create(redis.url)
    job.start()
    await job.expectProgress()
    await redis.call('SAVE')
    for (const loseState of [() => redis.call('FLUSHDB'), () => redis.restart()]) {
      await job.finish()
      await loseState()
      job.start()
    }
    await job.finish()
  })

  test.concurrent('is flushed while the job runs', async () => {
    const redis = await trackServer(startRedis())
    const job = await Deployment.create(redis.url)
    job.start({ parallelism: 2 })
    await job.expectProgress()
    await redis.call('FLUSHALL')
    await job.expectProgress()
    await job.waitForLog('STALE_STATE')
    await job.finish()
  })

  test.concurrent('evicts a key that the job has yet to read', async () => {
    const redis = await trackServer(startRedis({ config: ['maxmemory-policy volatile-random'] }))
    const job = await Deployment.create(redis.url)
    job.start()
    await job.finish()
    job.start()
    await job.waitForLog('Resumed')

    const keys = (await redis.call('KEYS', '*')) as string[]
    const sizes = (await Promise.all(keys.map((key) => redis.call('HLEN', key)))) as number[]
    // Only a key with an expiry time is evicted under this policy.
    await redis.call('EXPIRE', keys[sizes.indexOf(Math.max(...sizes))], 3600)
    await redis.call('CONFIG', 'SET', 'maxmemory', 1)
    await waitFor(async () => (await getRedisInfo(redis)).includes('evicted_keys:1'))
    await redis.call('CONFIG', 'SET', 'maxmemory', 0)
    await job.finish()
    expect(job.process.stderr).toContain('has lost key group')
  })
})

test.concurrent('a job waits while Redis is out of memory, and a crash meanwhile loses nothing', async () => {
  const redis = await trackServer(startRedis())
  const job = await Deployment.create(redis.url)
  job.start()
  await job.expectProgress()
  for (const crashes of [false, true]) {
    await redis.call('CONFIG', 'RESETSTAT')
    await redis.call('CONFIG', 'SET', 'maxmemory', 1)
    await job.send()
    await waitFor(async () => (await getRedisInfo(redis)).includes('errorstat_OOM'))
    if (crashes) await job.process.kill().then(() => job.start())
    await redis.call('CONFIG', 'SET', 'maxmemory', 0)
    await job.expectProgress()
  }
  await job.finish()
})

describe('a job fails to continue, and resumes once the cause is fixed, when', () => {
  test.concurrent('its checkpoints are gone', async () => {
    const job = await Deployment.create()
    job.start()
    await job.finish()
    await rename(job.checkpoints, `${job.checkpoints}-moved`)
    job.start()
    expect(await job.waitForFailure()).toMatch(/has run before.*--start-fresh.*\[CHECKPOINT_MISSING\]/)
    job.start({ checkpoints: `${job.checkpoints}-moved` })
    await job.finish()
  })

  test.concurrent.each([
    ['truncated', (bytes: Buffer) => bytes.subarray(0, -9)],
    [
      'changed by a bit',
      (bytes: Buffer) => bytes.map((byte, index) => (index === bytes.length >> 1 ? byte ^ 1 : byte)),
    ],
  ])('a file is %s', async (_, damage) => {
    const job = await Deployment.create()
    job.start()
    await job.finish()
    const directory = join(job.checkpoints, job.name, 'data')
    const newest = (await readdir(directory)).toSorted().findLast((name) => name.endsWith('.proposal'))
    const original = await readFile(join(directory, newest))
    await writeFile(join(directory, newest), damage(original))
    job.start()
    expect(await job.waitForFailure()).toMatch(new RegExp(`${newest}.*\\[CHECKPOINT_DAMAGED\\]`))
    await writeFile(join(directory, newest), original)
    job.start()
    await job.finish()
  })

  test.concurrent('the disk takes only part of a checkpoint', async () => {
    const job = await Deployment.create()
    job.start({}, { command: ['sh', '-c', 'ulimit -f 64; exec "$@"', 'sh', ...MILLRACE] })
    await job.expectProgress()
    await job.send(1000, ['a sensor whose name alone is over the limit '.repeat(3000)])
    expect(await job.waitForFailure()).toMatch(/Cannot write .*EFBIG.*\[STORAGE_FAILED\]/)
    job.start()
    await job.finish()
  })
})
