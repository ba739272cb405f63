import { renameSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, test } from '@jest/globals'
import { openState } from 'millrace'
import {
  createTopic,
  getKafkaBrokers,
  produce,
  readCommitted,
  getRedisUrl,
  startJob,
  waitFor,
  waitForCommitted,
  type CliProcess,
} from '../support/index.ts'
import { reading, setUpAlerts, type AlertsSetup } from './test-support/alerts.ts'
import { jobFile, millrace, millraceJson, createTemporaryDirectory } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
const alerts = jobFile('alerts')
let setup: AlertsSetup
let options: { cwd: string; env: Record<string, string> }
let job: CliProcess

beforeAll(async () => {
  setup = await setUpAlerts()
  options = { cwd, env: { ...setup.env, MILLRACE_STATE: getRedisUrl() } }
  await produce(setup.topics.rules, [{ key: '*', value: '30' }])
  await produce(setup.topics.in, [reading('a', 40), reading('a', 10), reading('a', '50')], {
    partition: 1,
    headers: { trace: 't' },
  })
  job = startJob(alerts, { parallelism: 2, threads: 1 }, options)
  await waitForCommitted(setup.topics.dead, 1)
})

test('rules are set, listed and deleted, and one that the job would refuse is not written', async () => {
  const { rules } = setup.topics
  await Promise.all([
    millrace(['rules', 'set', alerts, 'b', '-5'], options),
    millrace(['rules', 'set', rules, 'c', '7'], options),
  ])
  await millrace(['rules', 'delete', 'c', '--topic', rules], options)
  const refused = await millrace(['rules', 'set', alerts, 'd', '"high"'], options)
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining('The job would refuse')])

  expect(await millraceJson(['rules', 'list', rules], options)).toMatchObject([
    { key: '*', value: 30 },
    { key: 'b', value: -5 },
  ])
  expect((await readCommitted(rules)).at(-1)).toMatchObject({ key: 'c', value: null })
})

test('a rule is changed in the partition where another client put it', async () => {
  const topic = `${setup.name}-wide`
  await createTopic({ name: topic, partitions: 2 })
  for (const partition of [0, 1]) {
    await produce(topic, [{ key: 'k', value: '1' }], { partition })
    await millrace(['rules', 'set', topic, 'k', `${partition + 10}`], options)
    expect(await readCommitted(topic)).toContainEqual(
      expect.objectContaining({ partition, value: `${partition + 10}` }),
    )
  }
})

test("a job's name is not taken for a new rules topic", async () => {
  const { exitCode, stderr } = await millrace(['rules', 'set', setup.name, 'k', '1'], options)
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining('is a job, and not a topic')])
})

test("inspect shows a running job's offsets, given the brokers", async () => {
  const { partitions } = await millraceJson(['inspect'], options)
  const readingPartitions = partitions.filter(({ step }) => step === 'readings')
  expect(readingPartitions).toContainEqual(expect.objectContaining({ topic: setup.topics.in, partition: 1, offset: 3 }))
  expect(readingPartitions.map(({ subtask }) => subtask)).toEqual([0, 1])
  expect((await millrace(['inspect'], { cwd })).stderr).toContain('Pass --brokers')
})

test('a dead letter is listed, and replayed once into the fixed job', async () => {
  const { dead, out, in: input } = setup.topics
  const [letter] = await millraceJson(['dead-letters', 'list', alerts], options)
  expect(letter).toMatchObject({
    origin: { topic: input, partition: 1, offset: 2 },
    ...reading('a', '50'),
    step: 'readings',
  })

  expect(await job.kill('SIGTERM')).toBe(0)
  job = startJob(alerts, [], { cwd, env: { ...options.env, LENIENT: '1' } })
  expect(await millraceJson(['dead-letters', 'replay', dead], options)).toMatchObject({ replayed: 1, to: [input] })
  expect(await millraceJson(['dead-letters', 'replay', dead], options)).toMatchObject({ replayed: 0 })
  const replayed = (await readCommitted(input)).at(-1)!
  expect([replayed.partition, replayed.offset, replayed.headers]).toEqual([1, 3, { trace: 't' }])
  expect(JSON.parse((await waitForCommitted(out, 2))[1]!.value!)).toEqual({ id: 'a', vc: 50, breaches: 2 })
})

test('a reader follows the job through Redis, and then needs no checkpoint', async () => {
  const checkpoints = join(cwd, '.millrace/checkpoints')
  const reader = await openState({ checkpoints, brokers: getKafkaBrokers(), state: getRedisUrl() })
  try {
    await produce(setup.topics.in, [reading('z', 99)])
    await waitFor(() => reader.get('detect', 'z'))
    expect(await job.kill('SIGTERM')).toBe(0)
    expect(await reader.get('detect', 'z')).toEqual({ breaches: 1 })
    renameSync(checkpoints, `${checkpoints}-away`)
    expect(await reader.get('detect', 'z')).toEqual({ breaches: 1 })
  } finally {
    await reader.close()
  }
})
