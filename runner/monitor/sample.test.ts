import { expect, test } from '@jest/globals'
import { createOperatorLogger } from '../../runtime/operators/operator-logger.ts'
import type { OperatorContext } from '../../runtime/operators/operator.ts'
import { LagHistory } from './lag-history.ts'
import { Monitor } from './monitor.ts'
import type { MonitoredJob } from './monitored-job.ts'
import { takeSample } from './sample.ts'

/** A job with one source on one subtask, whose totals are those of `state`. */
function createJob() {
  const state = { time: 0, records: 0, busy: 0, createdAt: 0, blocked: undefined as Promise<void> | undefined }
  const nodes = [{ name: 'readings' }]
  const runner = {
    phase: 'running',
    checkpoints: [{ id: 1, time: Date.now(), duration: 1 }],
    restored: { groups: 0, bytes: 0 },
    async getMetrics() {
      await state.blocked
      const { records, busy, createdAt, time } = state
      const partitions = [{ name: 'readings-0', lag: 5, caughtUp: false, paused: false }]
      const operator = {
        name: 'readings',
        records,
        busy,
        waiting: 0,
        backpressure: 0,
        counters: {},
        deadLetters: [],
        partitions,
      }
      return [{ subtask: 0, threadId: 0, createdAt, monotonicTime: time, operators: [operator] }]
    },
  }
  const job = {
    parallelism: 1,
    maxCheckpointPauseMs: 10_000,
    problems: [],
    executionPlan: { nodes, sources: nodes },
    execution: () => ({ runners: () => [runner] }),
  } as unknown as MonitoredJob
  return { job, state, runner }
}

test('a metrics timeout gives unknown figures and an issue, and then the true rate', async () => {
  const { job, state } = createJob()
  Object.assign(state, { time: 10_000, records: 10_000 })
  expect(await takeSample(job)).toMatchObject({ rate: undefined, records: 10_000, issues: [] })
  Object.assign(state, { time: 11_000, records: 11_000 })
  expect(await takeSample(job)).toMatchObject({ rate: 1000, lag: 5, bottleneck: undefined })

  const { promise, resolve } = Promise.withResolvers<void>()
  state.blocked = promise
  const unknown = { rate: undefined, records: undefined, lag: undefined }
  expect(await takeSample(job)).toMatchObject({ ...unknown, issues: [{ kind: 'unresponsive' }] })
  Object.assign(state, { time: 14_000, records: 14_000, busy: 3600 })
  resolve()
  expect(await takeSample(job)).toMatchObject({ rate: 1000, issues: [], bottleneck: 'readings' })
})

test('a recovery, which resets the totals, gives no rate until there are two readings', async () => {
  const { job, state } = createJob()
  await takeSample(job)
  Object.assign(state, { time: 1000, records: 7, createdAt: 900 })
  expect(await takeSample(job)).toMatchObject({ rate: undefined, records: 7 })
})

test('a checkpoint that is overdue is an error', async () => {
  const { job, runner } = createJob()
  runner.checkpoints[0].time -= 20_000
  expect((await takeSample(job)).issues).toMatchObject([{ kind: 'checkpoint_overdue', severity: 'error' }])
})

test("a handler's warnings are no issue, and do not displace the runtime's", async () => {
  const { log, problems } = await Monitor.create({ logLevel: 'silent', logFormat: 'text' })
  const job = { ...createJob().job, problems }
  const handlerLog = createOperatorLogger({ log, operatorId: 'total', subtaskIndex: 0 } as OperatorContext)
  handlerLog.warn('Over the limit')
  expect((await takeSample(job)).issues).toEqual([])

  log.warn({}, 'Waiting for Redis')
  for (let index = 0; index < 100; index++) handlerLog.warn('Over the limit')
  expect((await takeSample(job)).issues).toMatchObject([{ kind: 'warning', message: 'Waiting for Redis' }])
  expect(problems).toHaveLength(50)
})

test.each([
  ['falling', (second: number) => 10_000 - 500 * second, 10_000],
  ['rising', (second: number) => 500 * second, undefined],
  ['falling', (second: number) => (second < 5 ? 0 : 10_000 - 500 * second), 10_000],
  ['rising', (second: number) => 5000 * (1 + Math.floor(second / 6)) - 200 * second, undefined],
  ['steady', (second: number) => 5000 + 150 * (second % 2), undefined],
])('a lag is recognized as %s', (direction, getLag, catchUpMs) => {
  const history = new LagHistory()
  for (let second = 0; second <= 10; second++) history.add(second * 1000, getLag(second))
  expect(history.getTrend(100)).toMatchObject({ direction, catchUpMs })
  history.add(11_000, undefined)
  expect(history.getTrend(100)).toBeUndefined()
})
