import { mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, describe, expect, jest, test } from '@jest/globals'
import { directoryStorage } from './directory.ts'
import { memoryStorage } from './memory.ts'
import { getChildStorage, openStorage } from './open.ts'

const root = mkdtempSync(join(tmpdir(), 'millrace-storage-'))
const newDirectory = () => mkdtempSync(join(root, 'case-'))
const bytes = (text) => Buffer.from(text)

afterEach(() => void jest.restoreAllMocks())
afterAll(() => rmSync(root, { recursive: true }))

describe.each([
  ['memory', memoryStorage],
  ['directory', () => directoryStorage(join(newDirectory(), 'not', 'yet'))],
])('%s storage', (_, describeStorage) => {
  test('exactly one concurrent creation of a name succeeds, and its file outlives the connection', async () => {
    const descriptor = describeStorage()
    const storage = await openStorage(descriptor)
    const wins = await Promise.all([0, 1, 2, 3].map((racer) => storage.create('a/b', bytes(`racer ${racer}`))))
    expect(wins.filter(Boolean)).toHaveLength(1)
    await storage.close()
    expect(String(await (await openStorage(descriptor)).read('a/b'))).toBe(`racer ${wins.indexOf(true)}`)
    expect(await (await openStorage(describeStorage())).read('a/b')).toBeUndefined()
  })

  test('reads ranges, lists one directory and deletes', async () => {
    const storage = await openStorage(describeStorage())
    expect(await storage.list('a')).toEqual([])
    for (const name of ['top', 'a/one', 'a/deep/two', 'ab/three']) await storage.create(name, bytes('012345'))
    const range = async (offset, length) => String(await storage.read('top', { offset, length }))
    expect([await range(1, 2), await range(4, 2 ** 32), await range(9, 1)]).toEqual(['12', '45', ''])
    expect([await storage.list(''), await storage.list('a')]).toEqual([['top'], ['a/one']])
    await storage.delete('a/one')
    await storage.delete('a/one')
    expect(await storage.list('a')).toEqual([])
  })

  test('any string names a distinct directory', async () => {
    const storage = getChildStorage(await openStorage(describeStorage()), 'outer')
    const texts = ['', '.', '..', '../up', 'a/b', 'a%2Fb', 'a\\b', 'é 水\0', 'x'.repeat(300), `${'x'.repeat(300)}y`]
    for (const text of texts) expect(await getChildStorage(storage, text).create('file', bytes(text))).toBe(true)
    for (const text of texts) expect(await getChildStorage(storage, text).list('')).toEqual(['file'])
    expect(await storage.list('')).toEqual([])
  })
})

test.each([
  ['a full disk', { code: 'ENOSPC' }, 'The disk is full'],
  ['a lack of hard links', { code: 'EPERM', syscall: 'link' }, 'a file system with hard links'],
])('%s is named as such, and leaves nothing behind', async (_, fault, remedy) => {
  const path = newDirectory()
  const handle = await open(path)
  jest.spyOn(Object.getPrototypeOf(handle), 'datasync').mockRejectedValue({ ...fault, message: 'refused' })
  await handle.close()
  await expect((await openStorage(directoryStorage(path))).create('file', bytes('x'))).rejects.toMatchObject({
    code: 'STORAGE_FAILED',
    message: expect.stringContaining(remedy),
  })
  expect(readdirSync(path)).toEqual([])
})

test('temporary files are hidden, and removed once stale', async () => {
  const path = newDirectory()
  for (const name of ['old.millrace~', 'new.millrace~']) writeFileSync(join(path, name), '')
  utimesSync(join(path, 'old.millrace~'), 0, 0)
  expect(await (await openStorage(directoryStorage(path))).list('')).toEqual([])
  expect(readdirSync(path)).toEqual(['new.millrace~'])
})

test('a path that is blank, or is a file, is rejected', async () => {
  expect(() => directoryStorage(' ')).toThrow('takes the path of a directory')
  const path = join(newDirectory(), 'file')
  writeFileSync(path, '')
  await expect((await openStorage(directoryStorage(path))).list('data')).rejects.toThrow(`Cannot list ${path}`)
})

test('a write survives a listing after the wall clock is set forward', async () => {
  const directory = newDirectory()
  const storage = await openStorage(directoryStorage(directory))
  const handle = await open(join(newDirectory(), 'probe'), 'w')
  await handle.close()
  const datasync = jest.spyOn(Object.getPrototypeOf(handle), 'datasync').mockImplementationOnce(async () => {
    jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000)
    await storage.list('')
  })
  expect(await storage.create('file', bytes('content'))).toBe(true)
  expect(datasync).toHaveBeenCalledTimes(2)
  expect(readdirSync(directory)).toEqual(['file'])
})
