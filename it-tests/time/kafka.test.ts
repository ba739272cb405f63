import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals'
import {
  createTopic,
  getKafkaBrokers,
  killJobs,
  produce,
  readCommitted,
  startJob,
  createUniqueName,
  waitFor,
} from '../support/index.ts'
import type { Settings } from './jobs/counts.ts'

const temporaryDirectory = mkdtempSync(join(tmpdir(), 'millrace-time-'))
let rules: string

beforeAll(async () => void (rules = await createTopic()))
afterEach(killJobs)
afterAll(() => rmSync(temporaryDirectory, { recursive: true }))

async function createTopicWithRecords(...partitions: unknown[][]) {
  const topic = await createTopic({ partitions: partitions.length })
  for (const [partition, values] of partitions.entries()) {
    if (values.length > 0) await produce(topic, values.map(String), { partition })
  }
  return topic
}

function startCountJob(settings: Omit<Settings, 'rules'>, parallelism = 1) {
  const flags = { brokers: getKafkaBrokers(), parallelism, checkpoints: join(temporaryDirectory, createUniqueName()) }
  const job = startJob('it-tests/time/jobs/counts.ts', flags, {
    env: { SETTINGS: JSON.stringify({ ...settings, rules }) },
  })
  const getLines = (kind: string) => job.stdout.match(new RegExp(`${kind} .*`, 'g'))?.toSorted() ?? []
  const expectSuccess = async () => expect({ code: await job.exited, stderr: job.stderr }).toMatchObject({ code: 0 })
  return { job, getLines, expectSuccess }
}

test.each([1, 4])(
  'an empty partition and an idle broadcast input do not stall windows, at parallelism %i',
  async (parallelism) => {
    const { getLines } = startCountJob(
      { topic: await createTopicWithRecords([1, 1001, 2001], [], [2, 1002, 2002]) },
      parallelism,
    )
    await waitFor(() => getLines('window').length === 2)
    expect(getLines('window')).toEqual(['window 0 2', 'window 1000 2'])
  },
)

describe('a backlog with one partition far ahead, and output that blocks for longer than the idle timeout', () => {
  const RECORD_COUNT = 200_000
  const createTimestamps = (start: number) => Array.from({ length: RECORD_COUNT }, (_, index) => start + index)
  let topic: string
  beforeAll(async () => void (topic = await createTopicWithRecords(createTimestamps(1e9), createTimestamps(0))))

  test.each([1, 2])(
    'has no late records and is read with aligned watermarks, at parallelism %i',
    async (parallelism) => {
      const { getLines, expectSuccess } = startCountJob(
        { topic, bounded: true, blocks: true, probe: RECORD_COUNT - 1 },
        parallelism,
      )
      await expectSuccess()
      expect(getLines('late')).toEqual([])
      expect(getLines('window').map((line) => line.split(' ')[2])).toEqual(
        Array((2 * RECORD_COUNT) / 1000).fill('1000'),
      )
      expect(Number(getLines('ahead')[0]!.split(' ')[1])).toBeLessThan(130_000)
    },
  )
})

test('a record dated years ahead, or with no number for a time, is a dead letter', async () => {
  const yearsAhead = Date.now() + 1e11
  const [topic, deadLetterTopic] = await Promise.all([
    createTopicWithRecords([1, yearsAhead, 2, '"soon"', 1001]),
    createTopic(),
  ])
  const { getLines, expectSuccess } = startCountJob({ topic, deadLetterTopic, bounded: true })
  await expectSuccess()
  expect(getLines('(window|late)')).toEqual(['window 0 2', 'window 1000 1'])
  expect((await readCommitted(deadLetterTopic)).map(({ value }) => value)).toEqual([String(yearsAhead), '"soon"'])
})

test('with no dead-letter topic a bad timestamp stops the job, and names its position', async () => {
  const topic = await createTopicWithRecords([1, '"soon"'])
  const { job } = startCountJob({ topic, bounded: true })
  expect(await job.exited).not.toBe(0)
  expect(job.stderr).toContain(`partition 0, offset 1: its timestamp is 'soon'`)
})

test('a late record stops a job that has no Kafka connector, and the error names the alternatives', async () => {
  const job = startJob('it-tests/time/jobs/late-without-kafka.ts')
  expect(await job.exited).toBe(1)
  expect(job.stderr).toMatch(
    /'count' failed on the record at iterable, record 3: .*behind the watermark.*lateData: 'drop'/,
  )
})
