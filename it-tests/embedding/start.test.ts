import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from '@jest/globals'
import { defineJob, memoryStorage, start, text, valueState, type Logger } from 'millrace'
import { iterableSource } from 'millrace/io'
import { kafkaSource } from 'millrace/kafka'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import { createTemporaryDirectory, millrace } from '../cli/test-support/cli.ts'
import { createTopic, createUniqueName, getKafkaBrokers, produce, waitFor } from '../support/index.ts'

const checkpoints = createTemporaryDirectory()
const WORDS = ['a', 'b', 'c', 'd', 'e', 'f']

class Scorer {
  constructor(private readonly points: number) {}

  getScore(word: string): number {
    if (word === 'poison') throw new Error('no score')
    return this.points
  }
}

function createJob(topic: string) {
  return defineJob<{ scorer: Scorer }>(createUniqueName('embedded'), (env) => {
    env
      .fromSource('words', kafkaSource({ topic, format: text() }))
      .keyBy((word) => word)
      .process('score', {
        state: { total: valueState<number>() },
        processElement: (word, { state }) =>
          state.total.update((state.total.value() ?? 0) + env.params.scorer.getScore(word)),
      })
  })
}

function createOptions(points: number, logger: Logger = createRelayLogger(() => {})) {
  return { brokers: getKafkaBrokers(), checkpoints, parallelism: 2, params: { scorer: new Scorer(points) }, logger }
}

async function runHost(options: object) {
  const command = [process.execPath, fileURLToPath(new URL('programs/host.ts', import.meta.url))]
  const host = await millrace([JSON.stringify(options)], { command })
  expect([host.exitCode, host.stderr]).toEqual([0, ''])
  const report = JSON.parse(host.stdout)
  report.subtasks.sort((a: any, b: any) => a.subtask - b.subtask)
  return report
}

test('several jobs run in one process with live dependencies, and the failure of one leaves the others running', async () => {
  const [topic, otherTopic] = await Promise.all([createTopic(), createTopic()])
  const errors: unknown[] = []
  const logger = createRelayLogger((level, ...entry) => level === 'error' && errors.push(entry))
  const [job, otherJob] = [createJob(topic), createJob(otherTopic)]
  const handle = await start(job, createOptions(1))
  await using other = await start(otherJob, createOptions(10, logger))
  expect(await handle.getStatus()).toMatchObject({ name: job.name, phase: 'running', records: 0 })

  await produce(otherTopic, ['poison'])
  await waitFor(() => errors.length > 0)
  expect(errors).toEqual([[{ job: otherJob.name, code: 'HANDLER_FAILED' }, expect.stringContaining('no score')]])
  await expect(other.done).rejects.toMatchObject({ code: 'HANDLER_FAILED' })
  expect((await other.getStatus()).phase).toBe('stopped')

  await produce(topic, [...WORDS, ...WORDS])
  for (const word of WORDS) await waitFor(async () => (await handle.getState('score', word))?.total === 2)
  expect(await handle.getState('score', 'unknown')).toBeUndefined()
  await expect(handle.getState('scores', 'a')).rejects.toMatchObject({ code: 'NOT_FOUND' })
  expect(await handle.getStatus()).toMatchObject({ records: 12, lastCheckpoint: { id: expect.any(Number) } })

  await handle.stop()
  await expect(handle.done).resolves.toBeUndefined()
  expect(await handle.getState('score', 'a')).toEqual({ total: 2 })
})

test('a job object joins a cluster, and has its subtasks when start resolves', async () => {
  const topic = await createTopic({ partitions: 2 })
  await produce(topic, WORDS)
  await using handle = await start(createJob(topic), { ...createOptions(5), cluster: true })
  expect((await handle.getStatus()).phase).toBe('running')
  for (const word of WORDS) await waitFor(async () => (await handle.getState('score', word))?.total === 5)
  await handle.stop()
  expect(await handle.getState('score', 'f')).toEqual({ total: 5 })
})

test('start rejects if the job cannot start', async () => {
  const job = createJob(createUniqueName('missing'))
  await expect(start(job, createOptions(1))).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await expect(start(job, { threads: 2 })).rejects.toThrow('threads must be 1 for a job object')
  await expect(start(job, { signal: AbortSignal.abort(new Error('cancelled')) })).rejects.toThrow('cancelled')
  await expect(start(job, { paralelism: 2 } as object)).rejects.toThrow("start has no option 'paralelism'")
  await expect(start(join(checkpoints, 'missing.ts'))).rejects.toMatchObject({ code: 'NOT_FOUND' })
})

test('params that a worker thread would receive without their methods are refused', async () => {
  const options = { parallelism: 2, threads: 2, params: { services: { scorer: new Scorer(1) } } }
  await expect(start(new URL('programs/job.ts', import.meta.url), options)).rejects.toThrow(
    'params.services.scorer is an instance of Scorer, which cannot be copied to a worker thread',
  )
})

test('the option signal stops a job', async () => {
  const controller = new AbortController()
  const endless = async function* () {
    yield 1
    await new Promise(() => {})
  }
  const job = defineJob('endless', (env) => env.fromSource('input', iterableSource(endless)).map((value) => value))
  const handle = await start(job, { checkpoints: memoryStorage(), signal: controller.signal, logLevel: 'silent' })
  controller.abort()
  await expect(handle.done).resolves.toBeUndefined()
})

test("a job's module runs on worker threads with its params and logs, and leaves the process's events alone", async () => {
  const { subtasks, listenerCounts } = await runHost({ threads: 2 })
  expect(subtasks).toMatchObject([
    { job: 'greetings', operator: 'greet', subtask: 0, threadId: 0, suffix: '!' },
    { job: 'greetings', operator: 'greet', subtask: 1, threadId: expect.any(Number), suffix: '!' },
  ])
  expect(subtasks[1].threadId).not.toBe(0)
  expect(listenerCounts).toEqual([0, 0])
})

test('a job that imports a singleton of the program stays on the calling thread', async () => {
  const { subtasks, state, warnings } = await runHost({ setsGreeting: true })
  expect(subtasks).toMatchObject([0, 1].map((subtask) => ({ subtask, threadId: 0, greeting: 'hello' })))
  expect(state).toEqual({ greeting: 'hello' })
  expect(warnings).toEqual([expect.stringMatching(/greeting\.ts.*on the calling thread.*set the option threads/)])
})

test('with explicit threads, the log names the module of which worker threads have their own copy', async () => {
  const { warnings } = await runHost({ setsGreeting: true, threads: 2 })
  expect(warnings).toContainEqual(expect.stringMatching(/greeting\.ts.*Each worker thread loads its own copy/))
})
