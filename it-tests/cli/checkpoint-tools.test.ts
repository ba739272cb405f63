import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, test } from '@jest/globals'
import { openState, type Key } from 'millrace'
import { jobFile, millrace, millraceJson, createTemporaryDirectory } from './test-support/cli.ts'

const cwd = createTemporaryDirectory()
const counts = jobFile('counts')
const checkpoints = join(cwd, '.millrace/checkpoints')

beforeAll(async () => {
  const { exitCode } = await millrace(['run', counts, '--checkpoints', checkpoints, '-p', '2', '--threads', '1'], {
    cwd,
  })
  expect(exitCode).toBe(0)
})

test('the key 1 finds the number, the string and the bigint, and a type picks one', async () => {
  const found = await millraceJson(['state', 'get', '1'], { cwd })
  const byType = Object.fromEntries(found.map(({ keyType, state }) => [keyType, state.count]))
  expect(byType).toEqual({ number: 1, string: 2, bigint: 3 })
  const { stdout } = await millrace(['state', 'get', counts, 'count', '1', '--key-type', 'bigint'], { cwd })
  expect(stdout).toMatch(/^count +1n +\{ count: 3 \}\n$/)
})

test('a list holds every key, with maps and dates in a JSON form', async () => {
  const entries = await millraceJson(['state', 'list', 'count'], { cwd })
  expect(entries).toHaveLength(4)
  const state = { count: 1, seen: { first: '1970-01-01T00:00:00.000Z' } }
  expect(entries).toContainEqual({ step: 'count', key: 'a', keyType: 'string', state })
  expect(await millraceJson(['state', 'list', 'counts', '--limit', '2'], { cwd })).toHaveLength(2)
})

test.each([
  [['state', 'get', 'nobody'], 'The key nobody has no committed state'],
  [['state', 'list', 'counts', 'cuont'], "no operator 'cuont' with keyed state. It has: count"],
  [['savepoint', 'cuonts'], 'The jobs there are: counts'],
])('%j says what is missing', async (args, message) => {
  const { exitCode, stderr } = await millrace(args, { cwd })
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining(message)])
})

test('among several jobs one must be named', async () => {
  for (const name of ['one', 'two'])
    cpSync(join(checkpoints, 'counts'), join(cwd, 'several', name), { recursive: true })
  const { exitCode, stderr } = await millrace(['inspect', '--checkpoints', 'several'], { cwd })
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining('Name one: one, two')])
})

test('a savepoint can be inspected and started from, and is never overwritten', async () => {
  const { stdout } = await millrace(['savepoint', './saved'], { cwd })
  expect(stdout).toBe(`${join(cwd, 'saved')}\n`)
  const report = await millraceJson(['inspect', 'saved'], { cwd })
  expect(report).toMatchObject({ job: 'counts', parallelism: 2, savepointId: expect.any(String) })
  expect(report.steps).toContainEqual(expect.objectContaining({ id: 'count', keys: 4 }))
  expect((await millrace(['savepoint', './saved'], { cwd })).stderr).toContain('already holds a savepoint')
  expect((await millrace(['savepoint', 'counts', '.'], { cwd })).stderr).toContain('or other files')

  const restored = await millrace(['run', counts, '--from-savepoint', 'saved', '--checkpoints', 'next'], { cwd })
  expect([restored.exitCode, restored.stdout]).toEqual([0, ''])
})

test('a service reads the same through openState', async () => {
  const reader = await openState({ checkpoints })
  const keys: Key[] = []
  await reader.forEach('count', (_, key) => void keys.push(key))
  expect(new Set(keys)).toEqual(new Set(['a', 1, '1', 1n]))
  expect(await reader.get('count', 1n)).toEqual({ count: 3 })
  expect(await reader.get('count', 2)).toBeUndefined()
  await reader.close()
})
