import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import pLimit from 'p-limit'
import type { CheckpointStorage, StorageDescriptor } from '../../core/spi/storage.ts'
import { getChildStorage, openStorage } from '../storage/open.ts'
import { type ConformanceCase, createPatternedBytes } from './case.ts'

/** Every directory that a case writes to. */
const DIRECTORIES = ['', 'a', 'a/b', 'ab']
const BYTES = Buffer.from('0123456789')

const readText = async (reading: Promise<Buffer | undefined>): Promise<string | undefined> =>
  (await reading)?.toString()

/** Sorted, and copied because under jest an array from Node's own modules is not strictly equal to a literal. */
const listNames = async (storage: CheckpointStorage, directory: string): Promise<string[]> =>
  [...(await storage.list(directory))].sort()

/** `other` is a second handle on the same files, as another process would have. */
const CASES: Record<string, (storage: CheckpointStorage, other: CheckpointStorage) => Promise<void>> = {
  async 'a missing file reads as undefined, and a missing directory is empty'(storage) {
    assert.equal(await storage.read('a/missing'), undefined)
    assert.equal(await storage.read('a/missing', { offset: 0, length: 1 }), undefined)
    assert.deepEqual(await listNames(storage, 'a'), [])
  },

  async 'a file of any size comes back as it was written'(storage, other) {
    for (const size of [0, 1, 9_000_000]) {
      const bytes = createPatternedBytes(size + 2).subarray(1, -1)
      assert.equal(await storage.create(`a/${size}`, new Uint8Array(bytes.buffer, bytes.byteOffset, size)), true)
      assert.ok((await other.read(`a/${size}`))?.equals(bytes), `The file of ${size} bytes differs`)
    }
  },

  async 'a file is never overwritten, nor reported as created twice'(storage, other) {
    await storage.create('file', BYTES)
    assert.equal(await storage.create('file', BYTES), false)
    assert.equal(await other.create('file', Buffer.from('other')), false)
    assert.equal(await readText(storage.read('file')), '0123456789')
  },

  async 'of creations that race for one name, exactly one wins'(storage, other) {
    for (let round = 0; round < 3; round++) {
      const competitors = [storage, other, storage, other]
      const won = await Promise.all(
        competitors.map((competitor, index) => competitor.create(`a/${round}`, Buffer.from(`${index}`))),
      )
      assert.equal(won.filter(Boolean).length, 1)
      assert.equal(await readText(storage.read(`a/${round}`)), `${won.indexOf(true)}`)
    }
  },

  async 'a reader never sees part of a file'(storage, other) {
    const bytes = createPatternedBytes(4_000_000)
    let isDone = false
    const watch = async (): Promise<void> => {
      while (!isDone) assert.ok((await other.read('file'))?.equals(bytes) ?? true, 'A read gave part of the file')
    }
    await Promise.all([storage.create('file', bytes).finally(() => (isDone = true)), watch()])
  },

  async 'a range gives the part of it that the file holds'(storage) {
    await storage.create('file', BYTES)
    const range = (offset: number, length: number): Promise<unknown> =>
      readText(storage.read('file', { offset, length }))
    const parts = await Promise.all([range(0, 1), range(2, 3), range(8, 5), range(10, 1), range(20, 5), range(4, 0)])
    assert.deepEqual(parts, ['0', '234', '89', '', '', ''])
  },

  async 'a list has the full names of the files directly in the directory'(storage) {
    for (const name of ['top', 'a/1', 'a/x%2F_y-z.2', 'a/b/deep', 'ab/1']) await storage.create(name, BYTES)
    assert.deepEqual(await listNames(storage, 'a'), ['a/1', 'a/x%2F_y-z.2'])
    assert.deepEqual(await listNames(storage, 'a/b'), ['a/b/deep'])
    assert.deepEqual(await listNames(storage, ''), ['top'])
  },

  async 'a list is complete past a thousand files'(storage) {
    const names = Array.from({ length: 1010 }, (_, index) => `a/${index}`).sort()
    await pLimit(16).map(names, (name) => storage.create(name, Buffer.alloc(0)))
    assert.deepEqual(await listNames(storage, 'a'), names)
  },

  async 'a deleted file is gone, may be deleted again, and frees its name'(storage, other) {
    await storage.create('a/file', BYTES)
    await storage.delete('a/file')
    await storage.delete('a/file')
    assert.deepEqual([await other.read('a/file'), await listNames(other, 'a')], [undefined, []])
    assert.equal(await other.create('a/file', BYTES), true)
  },
}

/**
 * Returns the test cases that every `CheckpointStorage` must pass. Each case uses its own directory and empties it.
 * `storage` may be a function, for a server that starts after the cases are created.
 *
 * @example
 * for (const { name, run } of storageConformance(myStorage())) test(name, run)
 */
export function storageConformance(storage: StorageDescriptor | (() => StorageDescriptor)): ConformanceCase[] {
  return Object.entries(CASES).map(([name, check]) => ({
    name,
    async run() {
      const descriptor = typeof storage === 'function' ? storage() : storage
      const directory = `conformance-${randomUUID()}`
      const [first, second] = [
        getChildStorage(await openStorage(descriptor), directory),
        getChildStorage(await openStorage(descriptor), directory),
      ]
      try {
        await check(first, second)
        const remaining = await Promise.all(DIRECTORIES.map((each) => first.list(each)))
        await pLimit(16).map(remaining.flat(), (file) => first.delete(file))
      } finally {
        await Promise.all([first.close(), second.close()])
      }
    },
  }))
}
