import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, test } from '@jest/globals'
import { startJob, waitFor } from '../support/index.ts'
import { createTemporaryDirectory, jobFile, millrace, millraceJson } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
const job = jobFile('file-commit-log')
const options = { cwd, env: { COMMIT_LOG_DIRECTORY: cwd } }

// The job is killed, so only its commit log identifies the committed checkpoint.
beforeAll(async () => {
  const path = join(cwd, 'file-counts.json')
  const jobProcess = startJob(job, [], options)
  await waitFor(() => existsSync(path) && JSON.parse(readFileSync(path, 'utf8')).output.length === 3, {
    what: 'three committed records',
  })
  await jobProcess.kill()
})

test("inspect, state and savepoint use the provider of the job's file", async () => {
  const { steps } = await millraceJson(['inspect', job], options)
  expect(steps).toContainEqual(expect.objectContaining({ id: 'count', keys: 2 }))
  expect(await millraceJson(['state', 'get', job, 'count', 'a'], options)).toMatchObject([{ state: { count: 2 } }])
  const { path } = await millraceJson(['savepoint', job, './saved'], options)
  expect(await millraceJson(['state', 'get', path, 'count', 'b'], { cwd })).toMatchObject([{ state: { count: 1 } }])
})

test("openState uses the provider of the job's file", async () => {
  const script = `
    const { openState } = await import(process.argv[1])
    const reader = await openState({ job: process.argv[2] })
    console.log(JSON.stringify(await reader.get('count', 'a')))
    await reader.close()`
  const library = new URL('../../dist/index.js', import.meta.url).href
  const command = [process.execPath, '--input-type=module', '--eval', script]
  const { stdout, stderr } = await millrace([library, job], { ...options, command })
  expect([stdout, stderr]).toEqual(['{"count":2}\n', ''])
})

test.each([[['inspect']], [['savepoint', 'file-counts']], [['state', 'list']]])(
  "%j asks for the job's file",
  async (args) => {
    const { exitCode, stderr } = await millrace(args, options)
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining("commit log 'files'. Pass the job's file")])
  },
)

test('--cluster rejects a provider without clusterServices before it writes to storage', async () => {
  const { exitCode, stderr } = await millrace(['run', job, '--cluster', '--checkpoints', 'rejected'], options)
  expect([exitCode, stderr]).toEqual([2, expect.stringMatching(/'files' has no clusterServices.*\[INVALID_JOB\]/)])
  expect(existsSync(join(cwd, 'rejected'))).toBe(false)
})

test("--cluster opens its group through the provider's clusterServices", async () => {
  const env = { ...options.env, CLUSTER_SERVICES: '1' }
  const { stderr } = await millrace(['run', job, '--cluster', '--checkpoints', 'clustered'], { cwd, env })
  expect(stderr).toContain('custom openGroup was called')
})
