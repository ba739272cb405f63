import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { afterAll, expect, test } from '@jest/globals'
import { resolveBackend, resolveStorage } from './locations.ts'

const directory = mkdtempSync(join(tmpdir(), 'millrace-locations-'))
afterAll(() => rmSync(directory, { recursive: true }))

function writeModule(name, exported) {
  writeFileSync(join(directory, name), `export default ${JSON.stringify(exported)}`)
  return `module:${join(directory, name)}`
}

test('module: takes the descriptor that a file exports by default', async () => {
  const storage = { kind: 'storage', description: 'mine', module: 'file:///mine.js', options: { size: 1 } }
  const backend = { ...storage, kind: 'backend' }
  expect(await resolveStorage(writeModule('my storage.mjs', storage), 'checkpoints')).toEqual(storage)
  expect(await resolveBackend(writeModule('backend.mjs', backend))).toEqual(backend)
})

test('module: rejects a missing file, and another export without showing it', async () => {
  await expect(resolveBackend('module:./missing.ts')).rejects.toThrow(`${resolve('missing.ts')}, which does not exist`)
  await expect(resolveBackend('module:')).rejects.toThrow('takes a .ts or .js file')
  const error = await resolveBackend(writeModule('wrong.mjs', { kind: 'storage', password: 'secret' })).catch(
    (each) => each,
  )
  expect(error.message).toMatch('not a backend descriptor')
  expect(error.message).not.toMatch('secret')
})

test("'kafka' names Kafka only for checkpoints", async () => {
  expect((await resolveStorage('kafka', 'checkpoints')).description).toBe('kafka')
  expect((await resolveStorage('./kafka', 'checkpoints')).description).toBe(resolve('kafka'))
  expect((await resolveStorage('kafka', 'fromSavepoint')).description).toBe(resolve('kafka'))
})
