import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, describe, test } from '@jest/globals'
import { storageConformance } from '../../state/conformance/index.ts'
import { directoryStorage } from '../../state/storage/directory.ts'
import { memoryStorage } from '../../state/storage/memory.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-storage-'))
afterAll(() => rmSync(directory, { recursive: true }))

describe.each([
  ['memory', memoryStorage()],
  ['directory', directoryStorage(directory)],
])('%s storage', (_, storage) => {
  for (const { name, run } of storageConformance(storage)) test(name, run)
})
