import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterEach, expect, test } from '@jest/globals'
import { useTemporaryDirectories } from '../../connectors/io/test-support/harness.ts'
import { getKafkaBrokers, killJobs, startJob, waitFor } from '../support/index.ts'

const JOB = fileURLToPath(new URL('jobs/copy-file.ts', import.meta.url))
const createDirectory = useTemporaryDirectories()

afterEach(killJobs)

const readNumbers = (...paths) =>
  paths.flatMap((path) => readFileSync(path, 'utf8').split('\n').slice(0, -1).map(Number)).sort((a, b) => a - b)

test('copies every line once through kills and rescales', async () => {
  const cwd = createDirectory()
  const numbers = Array.from({ length: 40_000 }, (_, index) => index)
  writeFileSync(join(cwd, 'in.jsonl'), numbers.join('\n'))
  const start = (parallelism) =>
    startJob(JOB, { parallelism, checkpoints: 'checkpoints', 'checkpoint-interval': '50ms' }, { cwd })
  const getOutputSize = () => statSync(join(cwd, 'out.jsonl'), { throwIfNoEntry: false })?.size ?? 0

  for (const parallelism of [3, 1, 2]) {
    const before = getOutputSize()
    const job = start(parallelism)
    await waitFor(() => getOutputSize() > before + 15_000 || job.exitCode !== undefined)
    await job.kill()
  }
  const last = start(2)
  expect({ exitCode: await last.exited, log: last.stderr }).toMatchObject({ exitCode: 0 })

  const parts = readdirSync(join(cwd, 'parts')).map((name) => join(cwd, 'parts', name))
  expect(readNumbers(join(cwd, 'out.jsonl'))).toEqual(numbers)
  expect(readNumbers(...parts)).toEqual(numbers)
  expect(readdirSync(cwd).filter((name) => name.startsWith('.'))).toEqual([])
})

test('a cluster rejects a sink to one file, before it creates any file', async () => {
  const cwd = createDirectory()
  const job = startJob(JOB, { cluster: true, brokers: getKafkaBrokers(), checkpoints: 'checkpoints' }, { cwd })
  expect(await job.exited).toBe(2)
  expect(job.stderr).toContain("'file' cannot run in a cluster. Give fileSink a directory in place of a path")
  expect(readdirSync(cwd)).toEqual([])
})
