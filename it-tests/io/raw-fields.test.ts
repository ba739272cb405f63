import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from '@jest/globals'
import { killJobs, startJob } from '../support/index.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-raw-fields-'))
afterAll(async () => {
  await killJobs()
  rmSync(directory, { recursive: true })
})

test('raw fields pass through threads, state and a crash', async () => {
  const bodies = Array.from({ length: 6000 }, (_, index) => ({ text: `Größe\n💧 ${index}`, tags: ['a', 'b'] }))
  const lines = bodies.map((body, index) => {
    const line = JSON.stringify({ index, user: index % 50, body })
    return index % 3 === 0 ? line.replaceAll(',', ',\t').replace('ö', '\\u00f6') : line
  })
  writeFileSync(join(directory, 'in.jsonl'), lines.join('\r\n'))
  const flags = { parallelism: 2, threads: 2, checkpoints: join(directory, 'checkpoints'), 'checkpoint-interval': 20 }
  const runJob = (env) => startJob('it-tests/io/jobs/raw-fields.ts', flags, { env: { DIRECTORY: directory, ...env } })

  expect(await runJob({ CRASH_AT: '5000' }).exited).toBeNull()
  expect(await runJob({}).exited).toBe(0)

  const written = readFileSync(join(directory, 'out.jsonl'), 'utf8').trimEnd().split('\n')
  const expected = bodies.map((body, index) => JSON.stringify({ index, bodies: [bodies[index - 50] ?? null, body] }))
  expect(written.toSorted()).toEqual(expected.toSorted())
})
