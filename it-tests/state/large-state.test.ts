import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals'
import { listState, mapState } from 'millrace'
import { redisBackend } from 'millrace/redis'
import { createTestDriver, definePipelineJob } from '../../runtime/test-support/drive.ts'
import { startRedis } from '../services/index.ts'
import { killJobs, startJob } from '../support/index.ts'

const JOB_PATH = fileURLToPath(new URL('jobs/large-values.ts', import.meta.url))
const MAX_RSS_MEGABYTES = 512
const directory = mkdtempSync(join(tmpdir(), 'millrace-large-state-'))
let redis

beforeAll(async () => void (redis = await startRedis()))
afterEach(killJobs)
afterAll(async () => {
  await redis.stop()
  rmSync(directory, { recursive: true })
})

async function getBytesSentByRedis() {
  return Number(/total_net_output_bytes:(\d+)/.exec(await redis.call('INFO', 'stats'))![1])
}

test('20,000 keys of 40 kB are written, rebuilt in Redis and rewritten in bounded memory', async () => {
  for (const pass of [1, 2]) {
    const env = { JOB_NAME: 'large-values', KEY_COUNT: '20000', PASS_COUNT: String(pass) }
    const job = startJob(JOB_PATH, { state: redis.url, checkpoints: directory }, { env })
    expect(await job.exited).toBe(0)
    expect(job.stdout.match(/^(pass|wrong).*/gm)).toEqual([`pass ${pass}`])
    expect(Number(/peak RSS: (\d+)/.exec(job.stderr)![1])).toBeLessThan(MAX_RSS_MEGABYTES)
    await redis.call('FLUSHALL')
  }
}, 300_000)

test('an append or a put fetches nothing from Redis when its collection exceeds the cache', async () => {
  const job = definePipelineJob((input) =>
    input
      .keyBy(({ key }) => key)
      .process('collect', {
        state: { list: listState(), map: mapState() },
        processElement({ from, to, isRead }, { state: { list, map } }, out: any) {
          for (let id = from; id < to; id++) {
            list.add(`item-${id}`)
            map.put(id, id)
          }
          if (isRead) out.collect([list.get().length, map.keys().length])
        },
      }),
  )
  const driver = await createTestDriver(job, { state: redisBackend({ url: redis.url }), cacheMegabytes: 1 })
  const itemCount = 50_000
  await driver.send('in', ...['a', 'b'].map((key) => ({ key, from: 0, to: itemCount })))
  await driver.checkpoint()
  const bytesBefore = await getBytesSentByRedis()
  for (let id = itemCount; id < itemCount + 10; id++) {
    await driver.send('in', ...['a', 'b'].map((key) => ({ key, from: id, to: id + 1 })))
    await driver.checkpoint()
  }
  expect((await getBytesSentByRedis()) - bytesBefore).toBeLessThan(100_000)
  await driver.restart()
  await driver.send('in', { key: 'b', isRead: true })
  expect(driver.output('out')).toEqual([[itemCount + 10, itemCount + 10]])
})
