import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { FormatNotReady } from '../../../core/util/errors.ts'
import { json, text } from '../../../core/formats/index.ts'
import { createConnectorContext, createErrorMatcher, useTemporaryDirectories } from '../test-support/harness.ts'
import { fileSink } from './file-sink.ts'

const createDirectory = useTemporaryDirectories()

async function startSink(options, { parallelism = 1, saved, ...overrides } = {}) {
  const sink = fileSink({ format: text(), ...options })
  const subtasks = Array.from({ length: parallelism }, (_, subtaskIndex) =>
    createConnectorContext(sink, saved, { subtaskIndex, parallelism, ...overrides }),
  )
  const writers = await Promise.all(subtasks.map(async ({ context }) => sink.open(context)))
  return {
    writers,
    async write(...values) {
      values.forEach((value, index) => writers[index % parallelism].write(value))
      for (const writer of writers) await writer.flush()
    },
    async snapshot(id) {
      for (const writer of writers) await writer.snapshotState(id)
      return subtasks.flatMap((subtask) => subtask.saved())
    },
    commit: (id, notified = writers) => Promise.all(notified.map(async (writer) => writer.checkpointCommitted(id))),
    close: () => Promise.all(writers.map(async (writer) => writer.close())),
  }
}

async function runOnce(options, values, overrides) {
  const job = await startSink(options, overrides)
  await job.write(...values)
  await job.snapshot(1)
  await job.commit(1)
  await job.close()
}

const listHiddenFiles = (directory) => readdirSync(directory).filter((name) => name.startsWith('.'))

function readVisibleLines(directory) {
  const names = readdirSync(directory).filter((name) => !name.startsWith('.'))
  return names.sort().flatMap((name) => readFileSync(join(directory, name), 'utf8').split('\n').slice(0, -1))
}

describe.each([
  ['directory', (directory) => ({ directory })],
  ['path', (directory) => ({ path: join(directory, 'out.txt') })],
])('with a %s', (_, createOptions) => {
  test('publishes nothing before the commit', async () => {
    const directory = join(createDirectory(), 'made', 'on demand')
    const job = await startSink(createOptions(directory))
    await job.write('a', 'é')
    await job.snapshot(1)
    await job.write('later')
    expect(readVisibleLines(directory)).toEqual([])
    await job.commit(1)
    await job.close()
    expect([readVisibleLines(directory), listHiddenFiles(directory)]).toEqual([['a', 'é'], []])
  })

  test('contains exactly the committed records, in order, after any crashes and rescales', async () => {
    const run = fc.record({
      parallelism: fc.integer({ min: 1, max: 4 }),
      batches: fc.array(fc.nat(5), { minLength: 1, maxLength: 3 }),
      crash: fc.constantFrom('writing', 'sealed', 'committed', 'half published', 'published'),
    })
    const property = fc.asyncProperty(fc.array(run, { maxLength: 4 }), async (runs) => {
      const directory = createDirectory()
      const committed = []
      let saved
      let id = 0
      for (const { parallelism, batches, crash } of runs) {
        const job = await startSink(createOptions(directory), { parallelism, saved })
        saved = await job.snapshot(++id)
        await job.commit(id)
        for (const [index, count] of batches.entries()) {
          const stop = index === batches.length - 1 ? crash : 'published'
          const values = Array.from({ length: count }, (_, n) => `${id + 1}:${n}`)
          await job.write(...values)
          if (stop === 'writing') break
          const state = await job.snapshot(id + 1)
          if (stop === 'sealed') break
          saved = state
          id++
          committed.push(...values)
          if (stop !== 'committed') await job.commit(id, stop === 'published' ? job.writers : job.writers.slice(1))
        }
        await job.close()
      }
      await startSink(createOptions(directory), { parallelism: 2, saved })

      const lines = readVisibleLines(directory)
      expect(lines.toSorted()).toEqual(committed.toSorted())
      expect(lines.map((line) => parseInt(line))).toEqual(committed.map((line) => parseInt(line)))
      expect(listHiddenFiles(directory)).toEqual([])
    })
    await fc.assert(property, { seed: 1, numRuns: 40 })
  })

  test('handles existing output according to ifExists', async () => {
    const directory = createDirectory()
    const options = createOptions(directory)
    await runOnce(options, ['a', 'b'], { parallelism: 2 })
    await expect(startSink(options)).rejects.toMatchObject(
      createErrorMatcher('OUTPUT_REFUSED', /already contains output/),
    )
    await runOnce({ ...options, ifExists: 'append' }, ['c'])
    expect(readVisibleLines(directory)).toEqual(['a', 'b', 'c'])
    await runOnce({ ...options, ifExists: 'replace' }, ['d'])
    expect(readVisibleLines(directory)).toEqual(['d'])
  })
})

test('finishes an append that a crash interrupted', async () => {
  const path = join(createDirectory(), 'out')
  const job = await startSink({ path })
  await job.write('first', 'second')
  const saved = await job.snapshot(1)
  writeFileSync(path, 'first\nsec')
  await startSink({ path }, { saved })
  expect(readFileSync(path, 'utf8')).toBe('first\nsecond\n')
})

test('appends on a new line to a file whose last line has no terminator', async () => {
  const path = join(createDirectory(), 'out')
  writeFileSync(path, 'first')
  await runOnce({ path, ifExists: 'append' }, ['second'])
  expect(readFileSync(path, 'utf8')).toBe('first\nsecond\n')
})

test('does not overwrite data that another writer appended', async () => {
  const path = join(createDirectory(), 'out')
  const job = await startSink({ path })
  await job.write('a')
  await job.snapshot(1)
  appendFileSync(path, 'note\n')
  await expect(job.commit(1)).rejects.toMatchObject(
    createErrorMatcher('OUTPUT_REFUSED', /was modified outside the job/),
  )
})

test('isolates sinks that share a directory, for any operator id', async () => {
  const directory = createDirectory()
  const other = await startSink({ directory }, { operatorId: '../a' })
  await other.write('one')
  await other.snapshot(1)
  await runOnce({ directory }, ['two'], { operatorId: 'a' })
  await other.commit(1)
  expect(readdirSync(directory).sort()).toEqual(['job.%2e%2e%2fa.000001-0000000001-0', 'job.a.000001-0000000001-0'])
})

test('copies records that wait for the format, and keeps their order', async () => {
  const directory = createDirectory()
  let isReady = false
  const encode = (value) => {
    if (isReady) return json().encode(value)
    throw new FormatNotReady(Promise.resolve().then(() => void (isReady = true)))
  }
  const job = await startSink({ directory, format: { ...json(), encode } })
  const record = { n: 1 }
  job.writers[0].write(record)
  record.n = 2
  await job.write(record)
  await job.snapshot(1)
  await job.commit(1)
  expect(readVisibleLines(directory)).toEqual(['{"n":1}', '{"n":2}'])
})

test('rejects a record with a line break, and invalid options', async () => {
  const job = await startSink({ directory: createDirectory() })
  await expect(job.write('a\nb')).rejects.toMatchObject(createErrorMatcher('OUTPUT_REFUSED', /line break/))
  expect(() => fileSink({ format: text() })).toThrow(/either a directory or a path/)
  expect(() => fileSink({ path: 'a', directory: 'b', format: text() })).toThrow(/either a directory or a path/)
  expect(() => fileSink({ path: 'a', format: text(), ifExists: 'overwrite' })).toThrow(/'fail', 'append', 'replace'/)
})
