import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer, type AddressInfo, type Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, expect, test } from '@jest/globals'
import { CliProcess, killJobs, startJob, waitFor } from '../support/index.ts'

const temporaryDirectory = mkdtempSync(join(tmpdir(), 'millrace-examples-'))
afterEach(killJobs)
afterAll(() => rmSync(temporaryDirectory, { recursive: true }))

async function runExample(example: string, flags = {}) {
  const job = startJob(`examples/${example}.ts`, flags)
  expect({ code: await job.exited, stderr: job.stderr }).toMatchObject({ code: 0 })
  return job.stdout.split('\n').slice(0, -1)
}

const formatLine = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value))
const createAlert = (ts: number, vc: number, threshold: number, breaches: number) => ({
  id: 'ws1',
  ts,
  vc,
  threshold,
  breaches,
})
const createTotals = (category: string, total: number, mean: number) => ({ category, total, mean })

test.each(
  Object.entries({
    'water-alerts/local': [createAlert(2, 40, 30, 1), createAlert(3, 50, 30, 2), createAlert(4, 10, 8, 3)],
    'seen-sensors': [['ws1'], ['ws1', 'ws2'], ['ws1', 'ws2'], ['ws1', 'ws2', 'ws3']],
    blacklist: ['a is served', 'b is refused', 'b is refused'],
    'log-filter': ['warn: disk is 80% full', 'error: disk is full', 'critical: shutting down'],
    'clicks-per-user': [
      { user: 'a', clicks: 1 },
      { user: 'b', clicks: 1 },
      { user: 'a', clicks: 2 },
    ],
    'recent-searches': ['weir', 'weir sluice', 'weir sluice flume', 'sluice flume wheel'].map((words) => ({
      user: 'a',
      keywords: words.split(' '),
    })),
    'clicks-per-category': [{ books: 1 }, { books: 1, tools: 1 }, { books: 2, tools: 1 }].map((counts) => ({
      user: 'a',
      counts,
    })),
    'sales-per-category': [createTotals('books', 10, 10), createTotals('tools', 7, 7), createTotals('books', 40, 20)],
    'user-sessions': [['phone'], ['laptop', 'phone']].map((sessions) => ({ user: 'a', sessions })),
    'silent-sensor': ['ws2 has been silent since 2026-03-01T08:10:00.000Z'],
    deduplicate: [30, 12, 7].map((amount, index) => ({ id: `p${index + 1}`, amount })),
    'shapes-by-colour': [{ rule: 'square, then circle', colour: 'red', items: [1, 3] }],
  }),
)('%s prints its result', async (example, expected) => {
  expect(await runExample(example)).toEqual(expected.map(formatLine))
})

test('npm start prints the alerts of the bundled rules', async () => {
  const start = new CliProcess(['start', '--silent'], { command: ['npm'] })
  expect(await start.exited).toBe(0)
  const alerts = start.stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  expect(alerts.map(({ ruleId, status, group }) => `${ruleId} ${status} ${group.id}`).sort()).toEqual([
    'high-average firing ws1',
    'high-average resolved ws1',
    'high-water firing ws1',
    'high-water resolved ws1',
    'silent-sensor firing ws2',
  ])
})

test('each of two subtasks counts 1 to 4', async () => {
  const counts = [0, 1].flatMap((subtask) =>
    [1, 2, 3, 4].map((count) => `${subtask + 1}> ${formatLine({ subtask, count })}`),
  )
  expect((await runExample('count-per-subtask', { parallelism: 2 })).toSorted()).toEqual(counts)
})

test('a rescale redistributes a list, and gives every subtask the whole union list', async () => {
  const runAtParallelism = async (parallelism: number, checkpoints: string) =>
    (await runExample('list-rescale', { parallelism, checkpoints: join(temporaryDirectory, checkpoints) }))
      .toSorted()
      .map((line) => JSON.parse(line.slice(3)))
  const union = [1, 2, 3, 4, 5, 6]
  await Promise.all([runAtParallelism(3, 'rescaled'), runAtParallelism(3, 'unchanged')])
  expect(await runAtParallelism(2, 'rescaled')).toEqual(
    [
      [1, 3, 5],
      [2, 4, 6],
    ].map((dealt) => ({ dealt, union })),
  )
  expect(await runAtParallelism(3, 'unchanged')).toEqual(
    [
      [1, 2],
      [3, 4],
      [5, 6],
    ].map((dealt) => ({ dealt, union })),
  )
})

test('alerts over sockets follow the threshold as it is typed', async () => {
  const listen = async () => {
    const server = createServer().listen(0, '127.0.0.1').unref()
    await once(server, 'listening')
    const client = once(server, 'connection').then(([socket]) => (socket as Socket).on('error', () => {}))
    return {
      port: String((server.address() as AddressInfo).port),
      write: async (text: string) => (await client).write(text),
    }
  }
  const [readings, thresholds] = [await listen(), await listen()]
  const env = { READINGS_PORT: readings.port, THRESHOLDS_PORT: thresholds.port }
  const job = startJob('examples/water-alerts/sockets.ts', { parallelism: 2 }, { env })
  const waitForOutput = (...texts: string[]) => waitFor(() => texts.every((text) => job.stdout.includes(text)))

  await thresholds.write('30\n')
  await waitForOutput('1> the threshold is now 30', '2> the threshold is now 30')
  await readings.write('ws1,1,10\nws1,2,40\nws1,3,50\n')
  await waitForOutput('level 40', 'level 50')
  await thresholds.write('8\n')
  await waitForOutput('1> the threshold is now 8', '2> the threshold is now 8')
  await readings.write('ws1,4,10\n')
  await waitForOutput('level 10')

  expect(await job.kill('SIGINT')).toBe(0)
  expect(job.stdout.match(/.*level.*/g)!.toSorted()).toEqual([
    '1> ws1: level 50 is over 30',
    '2> ws1: level 10 is over 8',
    '2> ws1: level 40 is over 30',
  ])
})
