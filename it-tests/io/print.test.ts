import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { afterEach, expect, test } from '@jest/globals'
import { killJobs, startJob } from '../support/index.ts'

const resolvePath = (relative) => fileURLToPath(new URL(relative, import.meta.url))

afterEach(killJobs)

test('prints strings as they are, JSON where possible, and no prefix for one subtask', async () => {
  const job = startJob(resolvePath('jobs/print-values.ts'), { parallelism: 1 })
  expect([await job.exited, job.stdout]).toEqual([0, `a "b"\n1\n{"a":[null]}\nMap(1) { 'a' => 1n }\n`])
})

test('neither mixes nor loses the long lines of several threads', async () => {
  const job = startJob(resolvePath('jobs/print-lines.ts'), { parallelism: 2 }, { env: { COUNT: '1000' } })
  expect(await job.exited).toBe(0)
  const lines = job.stdout.split('\n').slice(0, -1)
  expect(new Set(lines.map((line) => line.slice(0, 3)))).toEqual(new Set(['1> ', '2> ']))
  const indexes = lines.map((line) => parseInt(line.slice(3)))
  expect(lines.filter((line, index) => line.slice(3) !== `${indexes[index]}:`.repeat(5000))).toHaveLength(0)
  expect(indexes.sort((a, b) => a - b)).toEqual(Array.from({ length: 1000 }, (_, index) => index))
})

test.each(['1', '2'])('exits without an error when the pipe is closed, at parallelism %s', (parallelism) => {
  const command = [process.execPath, resolvePath('../../dist/cli/main.js'), 'run', resolvePath('jobs/print-lines.ts')]
  const { status, stderr } = spawnSync('bash', ['-o', 'pipefail', '-c', '"$@" | head -c 1', 'bash', ...command], {
    env: { ...process.env, COUNT: 'Infinity', MILLRACE_PARALLELISM: parallelism },
    encoding: 'utf8',
    timeout: 60_000,
  })
  expect(stderr).not.toMatch(/error|OUTPUT_CLOSED|EPIPE/i)
  expect(status).toBe(0)
})
