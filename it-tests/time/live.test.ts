import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from '@jest/globals'
import { startKafka, type KafkaCluster } from '../services/index.ts'
import {
  CliProcess,
  createTopic,
  getKafkaBrokers,
  killJobs,
  produce,
  readCommitted,
  startJavaClient,
  startJob,
  createUniqueName,
  waitFor,
  waitForCommitted,
  withAdmin,
  type JavaClient,
} from '../support/index.ts'
import type { Settings } from './jobs/live.ts'

// The cases mostly wait for the default idleTimeout of 5 s to pass, so they run concurrently.

const JOB_PATH = 'it-tests/time/jobs/live.ts'
const temporaryDirectory = mkdtempSync(join(tmpdir(), 'millrace-live-'))
let java: JavaClient
let twoBrokers: Promise<KafkaCluster>

beforeAll(async () => {
  twoBrokers = startKafka({ brokers: 2, proxied: true })
  java = await startJavaClient()
})
afterAll(async () => {
  await killJobs()
  await Promise.all([java.stop(), twoBrokers.then((cluster) => cluster.stop())])
  rmSync(temporaryDirectory, { recursive: true })
})

function startLiveJob(settings: Settings, flags: Record<string, string | number | true> = {}) {
  const defaults = { brokers: getKafkaBrokers(), checkpoints: join(temporaryDirectory, settings.topic) }
  return startJob(JOB_PATH, { ...defaults, ...flags }, { env: { SETTINGS: JSON.stringify(settings) } })
}

function getPrinted(job: CliProcess): [number, number][] {
  return (job.stdout.match(/\[\d+,\d+\]/g) ?? []).map((line) => JSON.parse(line)).toSorted((a, b) => a[0] - b[0])
}

const produceTimestamps = (topic: string, partition: number, timestamps: number[], brokers?: string) =>
  produce(topic, timestamps.map(String), { partition, brokers })

/** Resolves once event time has been held for twice `idleTimeout`, which a wrongly idle partition would not do. */
const waitUntilHeld = (job: CliProcess, holder: string) => waitFor(() => job.stderr.includes(`held back by ${holder}`))

test.concurrent('records on a broker that the job cannot reach are not late', async () => {
  const { brokers, directBrokers, proxies } = await twoBrokers
  const topic = createUniqueName('topic')
  const replicaAssignment = [0, 1].map((partition) => ({ partition, replicas: [partition + 1] }))
  await withAdmin(directBrokers, (admin) => admin.createTopics({ topics: [{ topic, replicaAssignment }] }))
  await Promise.all([
    produceTimestamps(topic, 0, [1, 1001], directBrokers),
    produceTimestamps(topic, 1, [2, 1002], directBrokers),
  ])
  const job = startLiveJob({ shape: 'count', topic }, { brokers })
  await waitFor(() => getPrinted(job).length === 1)

  proxies[1]!.refuse()
  await produceTimestamps(topic, 1, [1003, 2002], directBrokers)
  await produceTimestamps(topic, 0, [2001, 9001], directBrokers)
  await waitUntilHeld(job, `partition ${topic}-1`)
  proxies[1]!.heal()
  await waitFor(() => getPrinted(job).length === 3)
  expect(getPrinted(job).map(([, count]) => count)).toEqual([2, 3, 2])
})

test.concurrent('records of a transaction that stays open are not late, and a metric names their partition', async () => {
  const topic = await createTopic({ partitions: 2 })
  const producer = await java.producer({ 'transactional.id': createUniqueName() })
  await producer.begin()
  await producer.send(topic, [{ value: '2', partition: 1 }])
  await produceTimestamps(topic, 0, [1, 9001])
  const job = startLiveJob({ shape: 'count', topic }, { parallelism: 2, metrics: 0 })
  await waitUntilHeld(job, `partition ${topic}-1`)
  const metrics = await (await fetch(/http:\/\/127\.0\.0\.1:\d+/.exec(job.stderr)![0] + '/metrics')).text()
  expect(metrics).toMatch(new RegExp(`watermark_held_seconds{.*source="${topic}",partition="${topic}-1".*} \\d+`))

  await producer.commit()
  await waitFor(() => getPrinted(job).length === 1)
  expect(getPrinted(job)).toEqual([[0, 2]])
})

test.concurrent('records of a partition that is added and written to at once are not late', async () => {
  const topic = await createTopic()
  await produceTimestamps(topic, 0, [1, 1001])
  const job = startLiveJob({ shape: 'count', topic }, { parallelism: 2 })
  await waitFor(() => getPrinted(job).length === 1)

  await withAdmin(getKafkaBrokers(), (admin) => admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] }))
  await Promise.all([
    produceTimestamps(topic, 0, [2001, 3001, 60_000]),
    produceTimestamps(topic, 1, [1002, 2002]),
    produceTimestamps(topic, 2, [3002]),
  ])
  await waitFor(() => getPrinted(job).length === 4)
  expect(getPrinted(job).map(([, count]) => count)).toEqual([1, 2, 2, 2])
})

test.concurrent('a join waits for a source that is quiet for longer than idleTimeout', async () => {
  const [topic, other] = await Promise.all([createTopic(), createTopic()])
  await Promise.all([produceTimestamps(topic, 0, [1000, 8000, 20_000]), produceTimestamps(other, 0, [1000])])
  const job = startLiveJob({ shape: 'join', topic, other })
  await waitFor(() => job.stderr.includes(`held back by source '${other}'`))
  await produceTimestamps(other, 0, [8000])
  await waitFor(() => getPrinted(job).length === 2)
  expect(getPrinted(job).map(([ts]) => ts)).toEqual([1000, 8000])
})

test.concurrent('a window after a window gives the same results when its source is also joined to a newer topic', async () => {
  const [topic, other] = await Promise.all([createTopic({ partitions: 2 }), createTopic()])
  await Promise.all([
    produceTimestamps(topic, 0, [1, 2, 1001]),
    produceTimestamps(topic, 1, [3, 1002]),
    produceTimestamps(other, 0, [3_600_000]),
  ])
  const jobs = [1, 3].map((parallelism) =>
    startLiveJob(
      { shape: 'rollup', topic, other },
      { parallelism, checkpoints: join(temporaryDirectory, createUniqueName()) },
    ),
  )
  for (const job of jobs) await waitUntilHeld(job, `source '${topic}'`)
  await produceTimestamps(topic, 1, [1003, 2001, 3001])
  for (const job of jobs) {
    await waitFor(() => getPrinted(job).length === 3)
    expect(getPrinted(job).map(([, count]) => count)).toEqual([3, 3, 1])
  }
})

test.concurrent('records that reach an idle partition while its cluster member is down are not late', async () => {
  const [topic, output] = await Promise.all([createTopic({ partitions: 2 }), createTopic()])
  const flags = { cluster: true, parallelism: 2, 'session-timeout': '10s' } as const
  const first = startLiveJob({ shape: 'count', topic, output }, flags)
  await produceTimestamps(topic, 0, [1, 1001])
  await waitForCommitted(output, 1)
  const second = startLiveJob({ shape: 'count', topic, output }, flags)
  await waitFor(() => second.stderr.includes('Resumed with saved state'))
  // The member that has subtask 1 reads partition 1.
  const owner = /"subtask":1[,}].*Resumed/.test(second.stderr) ? second : first
  await owner.kill()

  await produceTimestamps(topic, 1, [1002, 2002])
  await produceTimestamps(topic, 0, [2001, 9001])
  const counts = (await waitForCommitted(output, 3))
    .map(({ value }) => JSON.parse(value!))
    .toSorted((a, b) => a[0] - b[0])
  expect(counts.map(([, count]) => count)).toEqual([1, 2, 2])
})

test.concurrent('a timestamp far in the future does not stop a job that has no dead-letter topic', async () => {
  const topic = await createTopic()
  await produceTimestamps(topic, 0, [1, Date.now() + 1e11, 2 ** 63, 2, 1001])
  const job = startLiveJob({ shape: 'count', topic })
  await waitFor(() => getPrinted(job).length === 1)
  expect(getPrinted(job)).toEqual([[0, 2]])
  expect(job.stderr).toContain('offset 1 does not move the watermark')
})

test.concurrent.each(['Kafka', 'printed'])('a late record is in the late topic once, with %s output', async (kind) => {
  const topic = await createTopic()
  const settings = { shape: 'count', topic, output: kind === 'Kafka' ? await createTopic() : undefined } as const
  const lateTopic = `millrace-${topic}-late`
  const listLateRecords = async () => {
    const env = { SETTINGS: JSON.stringify(settings) }
    const command = new CliProcess(['dead-letters', 'list', JOB_PATH, '--brokers', getKafkaBrokers(), '--json'], {
      env,
    })
    expect(await command.exited).toBe(0)
    return JSON.parse(command.stdout)
  }
  const countResults = async (job: CliProcess) =>
    (settings.output ? await readCommitted(settings.output) : getPrinted(job)).length
  await produceTimestamps(topic, 0, [1, 60_000])
  const first = startLiveJob(settings)
  await waitFor(async () => (await countResults(first)) === 1)
  expect(await listLateRecords()).toEqual([])

  await produceTimestamps(topic, 0, [2])
  await waitFor(() => first.stderr.includes('set aside a late record'))
  await waitFor(async () => (await listLateRecords()).length === 1)
  await first.kill()
  await produceTimestamps(topic, 0, [3])
  startLiveJob(settings, { parallelism: 2 })
  await waitForCommitted(lateTopic, 2)
  expect(await listLateRecords()).toMatchObject([
    { value: '[0,1]', key: '0', step: 'count', origin: { topic, partition: 0, offset: 2 } },
    { origin: { offset: 3 }, reason: expect.stringMatching(/ms behind the watermark.*allowedLateness of \d+ ms/) },
  ])
})
