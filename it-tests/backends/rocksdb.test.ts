import { randomBytes } from 'node:crypto'
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeEach, describe, expect, test } from '@jest/globals'
import { rocksdbBackend } from 'millrace/rocksdb'
import { backendConformance } from '../../state/conformance/index.ts'
import { assertReads, assertScans, createWrite, toRows } from '../../state/conformance/store-fixture.ts'
import { listKeyGroups } from '../../state/key-groups.ts'
import { waitFor } from '../support/index.ts'
import { createRows, open } from './test-support/stores.ts'

const root = mkdtempSync(join(tmpdir(), 'millrace-rocksdb-'))
const first = createWrite(0, undefined, 's1', [['a', '1']])
let directory, backend

beforeEach(() => {
  directory = mkdtempSync(join(root, 'case-'))
  backend = rocksdbBackend({ directory })
})
afterAll(() => rmSync(root, { recursive: true }))

const databases = () => readdirSync(join(directory, 'job'))
const files = (pattern) =>
  readdirSync(directory, { recursive: true })
    .filter((name) => pattern.test(name))
    .map((name) => join(directory, name))
const dataSize = () => files(/\.(sst|log)$/).reduce((sum, file) => sum + statSync(file).size, 0)
const randomValue = () => randomBytes(100).toString('latin1')

async function writeAndClose(writes, groups?) {
  const { store } = await open(backend, 'job', groups)
  await store.write(writes)
  await store.close()
}

describe('conformance', () => {
  for (const { name, run } of backendConformance(() => backend)) test(name, run)
})

test('each subtask finds its own rows after a restart', async () => {
  await writeAndClose([first], listKeyGroups(0, 2))
  await writeAndClose([{ ...first, group: 127 }], listKeyGroups(1, 2))
  await assertScans((await open(backend, 'job', listKeyGroups(1, 2))).store, 127, 's1', [['a', '1']])
  await assertScans((await open(backend, 'job', listKeyGroups(0, 2))).store, 0, 's1', [['a', '1']])
})

test('a rescale deletes the databases of the old ranges', async () => {
  for (const subtask of [0, 1, 2])
    await writeAndClose([{ ...first, group: listKeyGroups(subtask, 3)[0] }], listKeyGroups(subtask, 3))
  await Promise.all([0, 1].map((subtask) => open(backend, 'job', listKeyGroups(subtask, 2))))
  expect(
    databases()
      .map((name) => name.slice(0, -7))
      .sort(),
  ).toEqual(['v1-0-63', 'v1-64-127'])
})

test('a predecessor that still has its database open neither blocks nor affects its successor', async () => {
  const [predecessor, successor] = [await open(backend, 'job'), await open(backend, 'job')]
  await predecessor.store.write([first])
  await assertScans(successor.store, 0, undefined, [])
  await assertScans(predecessor.store, 0, 's1', [['a', '1']])
})

test('a torn write-ahead log loses the last write atomically, with its version', async () => {
  const { store } = await open(backend, 'job')
  await store.write([first])
  await store.write([createWrite(0, 's1', 's2', createRows(100, randomValue))])
  await store.close()
  const log = files(/\.log$/)
    .sort()
    .at(-1)
  writeFileSync(log, readFileSync(log).subarray(0, -1000))
  await assertScans((await open(backend, 'job')).store, 0, 's1', [['a', '1']])
})

test('a database that does not open is discarded', async () => {
  await writeAndClose([first])
  writeFileSync(files(/CURRENT$/)[0], 'garbage')
  const { store, warnings } = await open(backend, 'job')
  await assertScans(store, 0, undefined, [])
  expect([warnings.length, databases().length]).toEqual([1, 1])
})

test('corruption that only a read detects clears the store, including its versions', async () => {
  const rows = createRows(5000, randomValue)
  await writeAndClose([createWrite(0, undefined, 's1', rows)])
  // Opening the database flushes the write-ahead log to a table file.
  await writeAndClose([])
  const [table] = files(/\.sst$/)
  writeFileSync(table, readFileSync(table).fill(0, 200_000, 200_100))

  const { store, warnings } = await open(backend, 'job')
  await assertReads(store, 0, 's1', [])
  const [reply] = await store.read([{ group: 0, rows: toRows(rows.map(([field]) => [field])) }])
  expect(reply.stamp).toBeUndefined()
  expect(warnings).toEqual([expect.stringContaining('checksum mismatch')])
  expect(await store.write([first])).toEqual(['s1'])
})

test.each(['deleted', 'dropped'])('the disk shrinks when rows are %s, with no further writes', async (how) => {
  const rows = createRows(20_000, randomValue)
  await writeAndClose([createWrite(0, undefined, 's1', rows)], [0, 1])
  const { store } = await open(backend, 'job', [0, 1])
  expect(dataSize()).toBeGreaterThan(2_000_000)
  if (how === 'dropped') await store.drop([0])
  else
    await store.write([
      createWrite(
        0,
        's1',
        's2',
        rows.map(([field]) => [field]),
      ),
    ])
  await waitFor(() => dataSize() < 50_000)
})

test('the error for an unusable directory includes its path', async () => {
  const file = join(directory, 'file')
  writeFileSync(file, '')
  await expect(open(rocksdbBackend({ directory: file }))).rejects.toMatchObject({
    code: 'BACKEND_FAILED',
    message: expect.stringContaining(file),
  })
})

test('a missing or misspelt directory is rejected', () => {
  expect(() => rocksdbBackend({ dir: 'x' })).toThrow("no option 'dir'")
  expect(() => rocksdbBackend({ directory: ' ' })).toThrow('needs a directory')
})
