import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from '@jest/globals'
import { createTemporaryDirectory, millrace, millraceJson, waitForLog } from '../cli/test-support/cli.ts'
import {
  createTopic,
  createUniqueName,
  getKafkaBrokers,
  getRedisUrl,
  produce,
  readCommitted,
  startJob,
  waitFor,
  withAdmin,
  type CliProcess,
} from '../support/index.ts'

const JOB_FILE = fileURLToPath(new URL('jobs/counts.ts', import.meta.url))
const directory = createTemporaryDirectory()

/** Gives the same flags to `run` and to every command, as an operator's shell would. */
async function createFixture(flags: Record<string, string>, partitions = 1) {
  const name = createUniqueName('repair')
  const [input, output] = await Promise.all([createTopic({ partitions }), createTopic()])
  const variables = { brokers: getKafkaBrokers(), checkpoints: join(directory, name), ...flags }
  const env = Object.fromEntries(
    Object.entries(variables).map(([flag, value]) => [`MILLRACE_${flag.toUpperCase()}`, value]),
  )
  const options = { env: { ...env, JOB_NAME: name } }
  const params = ['--param', `input=${input}`, '--param', `output=${output}`]
  const readOutput = async () => (await readCommitted(output)).map(({ value }): string => JSON.parse(value!)).sort()
  return {
    name,
    input,
    params,
    send: (keys: string[], partition = 0) =>
      produce(
        input,
        keys.map((key) => JSON.stringify(key)),
        { partition },
      ),
    start: (...extraFlags: string[]) => startJob(JOB_FILE, [...params, ...extraFlags], options),
    command: (...args: string[]) => millrace(args, options),
    json: (...args: string[]) => millraceJson(args, options),
    /** Waits for as many records as `expected` has, stops `job`, and then compares all of the output. */
    expectOutput: async (job: CliProcess, expected: string[]) => {
      await waitFor(async () => job.exitCode !== undefined || (await readOutput()).length >= expected.length)
      expect([await job.kill('SIGTERM'), job.stderr]).toEqual([0, expect.any(String)])
      expect(await readOutput()).toEqual(expected.toSorted())
    },
  }
}

async function expectFailure(job: CliProcess, message: string) {
  expect([await job.exited, job.stderr]).toEqual([1, expect.stringContaining(message)])
}

test.concurrent('skip passes over exactly one record, though the good ones before it were not committed', async () => {
  const { name, input, send, start, command, json, expectOutput } = await createFixture({
    state: `rocksdb:${join(directory, 'rocks')}`,
  })
  await send(['a', 'b', 'poison', 'a'])
  await produce(input, ['not JSON', '"b"'])
  await expectFailure(start('--checkpoint-interval', '5m'), 'read a bad record')
  const position = { source: 'keys', topic: input, partition: 0, offset: 0 }
  await json('offsets', 'skip', name, `${input}:0:4`, '--dry-run')
  expect(await json('offsets', 'list', name)).toEqual([{ ...position, skipped: [] }])

  await json('offsets', 'skip', name, `${input}:0:4`)
  expect(await json('offsets', 'list', name)).toEqual([{ ...position, skipped: [4] }])
  await expectFailure(start(), `'count' failed on the record at ${input}-0, offset 2`)
  await json('offsets', 'skip', name, `${input}:0:2`)
  await expectOutput(start('--parallelism', '2'), ['a=1', 'b=1', 'a=2', 'b=2'])

  for (const [args, message] of [
    [['skip', name, `${input}:0:1`], 'has already processed offset 1'],
    [['skip', name, `${input}:0:6`], 'There is no offset 6'],
    [['skip', name, `${input}:1:6`], `partition 1. It reads: ${input}:0`],
    [['reset', name, '--source', 'key', '--to-latest'], "no Kafka source 'key'. It has: keys"],
    [['reset', name, '--to-offset', `${input}:0:7`], 'Offset 7 is outside the log'],
    [['reset', name, '--to-timestamp', '1767225600'], 'looks like epoch seconds'],
  ] as const) {
    const { exitCode, stderr } = await command('offsets', ...args)
    expect([exitCode === 0, stderr]).toEqual([false, expect.stringContaining(message)])
  }
  expect(await json('offsets', 'list', name)).toEqual([{ ...position, offset: 6, skipped: [] }])
})

test.concurrent('an edit is refused while the job runs, and skip removes a record that the checkpoint stored', async () => {
  const { name, input, send, start, command, json, expectOutput } = await createFixture({ checkpoints: 'kafka' })
  await send(['a', 'poison', 'a'])
  const job = start('--param', 'hangs=yes', '--checkpoint-interval', '200ms')
  await waitFor(async () => (await json('offsets', 'list', name))[0].offset === 3)
  // An idle job commits too seldom for a test.
  let refused: CliProcess | undefined
  void command('offsets', 'skip', name, `${input}:0:1`, '--force').then((result) => (refused = result))
  let fillerCount = 0
  await waitFor(async () => {
    if (!refused) await send([`filler${fillerCount++}`])
    return refused
  })
  expect([refused!.exitCode, refused!.stderr]).toEqual([
    2,
    expect.stringContaining(`(pid ${job.pid}), so nothing was changed`),
  ])

  process.kill(job.pid!, 'SIGSTOP')
  expect((await command('offsets', 'skip', name, `${input}:0:1`)).stderr).toContain(`this machine (pid ${job.pid})`)

  await job.kill('SIGKILL')
  expect(await json('offsets', 'skip', name, `${input}:0:1`)).toMatchObject({ wasInFlight: true })
  const fillers = Array.from({ length: fillerCount }, (_, index) => `filler${index}=1`)
  await expectOutput(start(), ['a=1', 'a=2', ...fillers])
})

test.concurrent('import bootstraps a job, and a changed startingOffsets logs the reset that applies it', async () => {
  const { name, input, params, send, start, command, json, expectOutput } = await createFixture({
    state: getRedisUrl(),
  })
  const path = join(directory, `${name}.jsonl`)
  writeFileSync(path, '{"key":"a","state":{"count":10}}\n{"key":"b","state":{"count":20}}\n')
  expect(await json('state', 'import', JOB_FILE, path, ...params)).toMatchObject({ keys: { count: 2 } })
  await send(['a'])
  const first = start('--param', 'startingOffsets=latest')
  await waitForLog(first, /Resumed/)
  await send(['b'])
  await expectOutput(first, ['b=21'])

  // Redis still has the state from before the edit.
  await json('state', 'set', name, 'b', '{"count":30}')
  expect(await json('state', 'get', name, 'b')).toMatchObject([{ state: { count: 30 } }])
  const second = start()
  const logged = await waitForLog(second, /"warn".*: millrace (offsets reset [^"]*)/)
  expect(logged).toBe(`offsets reset ${name} --source keys --to-earliest`)
  await waitForLog(second, /Resumed/)
  await expectOutput(second, ['b=21'])
  expect((await command(...logged.split(' '))).stdout).toMatch(new RegExp(`${input} +0 +2 +0`))
  const third = start()
  await expectOutput(third, ['b=21', 'a=11', 'b=31'])
  expect(third.stderr).not.toContain('startingOffsets')
})

test.concurrent('a cluster is edited with records in its repartition topics', async () => {
  const flags = { cluster: 'true', parallelism: '2', session_timeout: '6s', state: getRedisUrl() }
  const { name, input, send, start, command, json, expectOutput } = await createFixture(flags, 2)
  await send(['a', 'poison', 'a', 'b', 'c'])
  await expectFailure(start(), `'count' failed on the record at ${input}-0, offset 1`)
  expect(await json('offsets', 'skip', name, `${input}:0:1`)).toMatchObject({ wasInFlight: true })
  const expected = ['a=1', 'a=2', 'b=1', 'c=1']
  const member = start()
  await waitForLog(member, /runs 2 of 2 subtasks/)
  const refused = await command('state', 'delete', name, 'a')
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining('is running as a cluster')])
  await expectOutput(member, expected)

  await withAdmin(getKafkaBrokers(), (admin) =>
    admin.createPartitions({ topicPartitions: [{ topic: input, count: 3 }] }),
  )
  await send(['unread', 'd'], 2)
  await json('offsets', 'reset', name, '--source', 'keys', '--to-offset', `${input}:0:2`, `${input}:2:1`)
  const path = join(directory, `${name}.jsonl`)
  writeFileSync(path, ['a', 'b', 'd'].map((key) => `{"key":"${key}","state":{"count":10}}\n`).join(''))
  await json('state', 'import', name, 'count', path)
  await expectOutput(start(), [...expected, 'a=11', 'b=11', 'c=2', 'd=11'])
  expect((await command('state', 'export', name)).stdout.trim().split('\n')).toHaveLength(4)
})
