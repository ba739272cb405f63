import { afterAll, beforeAll, describe, expect, test } from '@jest/globals'
import { findFreePort } from '../services/index.ts'
import {
  deleteTopic,
  produce,
  readCommitted,
  startJavaClient,
  createUniqueName,
  type JavaClient,
} from '../support/index.ts'
import { Deployment } from './test-support/deployment.ts'

let java: JavaClient
beforeAll(async () => void (java = await startJavaClient()))
afterAll(() => java.stop())

async function openTransaction(topic: string, records: { key: string; value: string; partition?: number }[]) {
  const producer = await java.producer({ 'transactional.id': createUniqueName(), 'transaction.timeout.ms': 600_000 })
  await producer.begin()
  await producer.send(topic, records)
  return producer
}

describe('rules', () => {
  test.concurrent('at the end of a long topic come before readings that are ready first', async () => {
    const job = await Deployment.create()
    await produce(job.topics.rules, Array(60_000).fill({ key: 'other'.repeat(20), value: '1' }))
    await job.setThreshold(100)
    await job.send(50)
    job.start({ parallelism: 2 })
    await job.finish()
  })

  test.concurrent('behind an open transaction are waited for', async () => {
    const job = await Deployment.create()
    const blocker = await openTransaction(job.topics.rules, [{ key: '*', value: '1' }])
    await job.setThreshold(100)
    await job.send(50)
    job.start({ parallelism: 2 })
    await job.waitForLog('Started')
    await job.send(50)
    await blocker.abort()
    await job.finish()
  })

  test.concurrent('that end in a commit marker, or in an aborted batch, do not block the start', async () => {
    const job = await Deployment.create()
    await (await openTransaction(job.topics.rules, [{ key: '*', value: '100' }])).commit()
    job.threshold = 100
    job.start()
    await job.expectProgress()
    await job.process.kill()

    await (await openTransaction(job.topics.rules, [{ key: '*', value: '1' }])).abort()
    await job.send(50)
    job.start()
    await job.finish()
  })

  test.concurrent('that change during a checkpoint reach all subtasks after a crash and a rescale', async () => {
    const job = await Deployment.create()
    await job.setThreshold(100)
    job.startWithBreakpoint('after the commit is sent')
    await job.expectProgress()
    await job.triggerBreakpoint([])
    await job.setThreshold(200)
    await job.process.kill()

    await job.send(150)
    job.start({ parallelism: 5 })
    await job.finish()
  })

  test.concurrent('hold when garbage follows them, before and after a restart', async () => {
    const job = await Deployment.create()
    await job.setThreshold(100)
    await produce(job.topics.rules, [{ key: '*', value: 'garbage' }])
    await job.send(50)
    job.start({ parallelism: 2 })
    await job.expectProgress()
    await job.process.kill()

    await job.send(50)
    job.start({ parallelism: 3 })
    await job.finish()
    expect(await readCommitted(job.topics.dead)).toMatchObject([{ key: '*', value: 'garbage' }])
  })
})

describe('readings', () => {
  test.concurrent('that come while a job that started at latest is down arrive once, from every partition', async () => {
    const job = await Deployment.create()
    const env = { START_AT_LATEST: 'yes' }
    await produce(job.topics.readings, ['{"id":"early","ts":0,"vc":1000}'])
    for (const logMessage of ['Started', 'Resumed']) {
      job.start({}, { env })
      await job.waitForLog(logMessage)
      await job.process.kill()
    }
    await job.send()
    job.start({ parallelism: 3 }, { env })
    await job.finish()
  })

  test.concurrent('of aborted transactions are left out, though a restart falls among them', async () => {
    const job = await Deployment.create()
    const abortedRecords = [{ key: 'ghost', value: '{"id":"ghost","ts":0,"vc":1000}', partition: 0 }]
    const sendReal = () =>
      produce(job.topics.readings, [{ key: Buffer.alloc(4), value: job.expectReading('a', 1000) }], { partition: 0 })
    const first = await openTransaction(job.topics.readings, abortedRecords)
    await sendReal()
    const second = await openTransaction(job.topics.readings, abortedRecords)
    await first.abort()
    job.start()
    await job.expectAlerts()
    await job.process.kill()

    await sendReal()
    await second.abort()
    job.start()
    await job.finish()
  })

  test.concurrent('that are bad stop the job, or with a dead-letter topic go there once despite a crash', async () => {
    const job = await Deployment.create()
    const records = [job.expectReading('a', 1), '{bad', job.expectReading('a', 2)]
    await produce(job.topics.readings, records, { partition: 2 })
    job.start({}, { env: { NO_DEAD_LETTERS: 'yes' } })
    const message = await job.waitForFailure()
    for (const part of [job.topics.readings, 'partition 2', 'offset 1', 'deadLetterTopic', '[BAD_RECORD]']) {
      expect(message).toContain(part)
    }

    job.startWithBreakpoint('before the commit is sent')
    await job.triggerBreakpoint([], 2)
    await job.process.kill()
    job.start()
    await job.finish()
    const headers = { 'millrace-partition': '2', 'millrace-offset': '1', 'millrace-reason': expect.any(String) }
    expect(await readCommitted(job.topics.dead)).toMatchObject([{ value: '{bad', headers }])
  })
})

test.concurrent('the newest checkpoint is found behind an open transaction on the marker topic', async () => {
  const job = await Deployment.create()
  job.start()
  await job.expectProgress()
  await openTransaction(`millrace-${job.name}-commits`, [{ key: 'other', value: 'open' }])
  await job.expectProgress()
  await job.process.kill()
  job.start()
  await job.finish()
})

describe('the job fails with one message and no data loss on', () => {
  test.concurrent.each([
    ['brokers', '', /Cannot reach Kafka at 127.0.0.1:\d+.*--brokers.*\[UNREACHABLE\]/],
    ['state', 'redis://', /Redis at redis:\/\/127.0.0.1:\d+.*\[UNREACHABLE\]/],
  ])('--%s where nothing listens', async (flag, scheme, message) => {
    const job = await Deployment.create()
    await job.send()
    job.start({ [flag]: `${scheme}127.0.0.1:${await findFreePort()}`, parallelism: 2 })
    expect(await job.waitForFailure()).toMatch(message)
    job.start()
    await job.finish()
  })

  test.concurrent('a missing topic', async () => {
    const job = await Deployment.create()
    await deleteTopic(job.topics.readings)
    job.start({ parallelism: 2 })
    expect(await job.waitForFailure()).toMatch(new RegExp(`${job.topics.readings}.*\\[NOT_FOUND\\]`))
  })
})
