import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, expect, test } from '@jest/globals'
import { millrace } from '../cli/test-support/cli.ts'
import { killJobs, startJob } from '../support/index.ts'

const JOB_PATH = 'it-tests/runtime/jobs/stop-during-calls.ts'
const checkpoints = mkdtempSync(join(tmpdir(), 'millrace-stop-'))
afterEach(killJobs)
afterAll(() => rmSync(checkpoints, { recursive: true }))

test('with checkpoints in memory, a stop processes the in-flight records', async () => {
  const job = startJob(JOB_PATH, { 'stop-timeout': '30s' }, { env: { DELAY_MS: '3000' } })
  expect(await job.exited).toBe(0)
  expect(job.stderr).toContain('Checkpoints go to memory')
  expect(job.stdout).toBe('1\n2\n3\n')
})

test('with checkpoints on disk, a stop stores the in-flight records, and inspect counts them', async () => {
  const job = startJob(JOB_PATH, { checkpoints, 'stop-timeout': '30s' }, { env: { DELAY_MS: '25000' } })
  expect(await job.exited).toBe(0)
  expect(job.stdout).toBe('')
  const { stdout } = await millrace(['inspect', '--checkpoints', checkpoints])
  expect(stdout).toContain("3 records at the mapAsync 'lookup'")
})
