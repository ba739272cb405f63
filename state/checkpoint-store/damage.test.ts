import { expect, test } from '@jest/globals'
import { crc32 } from '@node-rs/crc32'
import { openCommitted } from './committed.ts'
import { createEntries } from './test-support/rows.ts'
import { CheckpointFixture } from './test-support/fixture.ts'

async function createSingleFileFixture() {
  const fixture = new CheckpointFixture()
  await (await fixture.start()).step({ 5: { a: '1', b: '2' } }, { offsets: '7' })
  const [name] = await fixture.files()
  return { fixture, name, file: await fixture.storage.read(name) }
}

const damageFile = (name) => ({ code: 'CHECKPOINT_DAMAGED', message: expect.stringContaining(name) })
const readAll = async (fixture) => (await openCommitted(fixture)).readGroup(5)

test('a flipped bit or truncation anywhere in a file is detected, and the file named', async () => {
  const { fixture, name, file } = await createSingleFileFixture()
  for (let at = 0; at < file.length; at++) {
    for (const corrupted of [file.with(at, file[at] ^ (1 << (at % 8))), file.subarray(0, at)]) {
      await fixture.replace(name, corrupted)
      await expect(readAll(fixture)).rejects.toMatchObject(damageFile(name))
    }
  }
})

test('startFresh does not ignore corruption', async () => {
  const { fixture, name, file } = await createSingleFileFixture()
  await fixture.replace(name, file.subarray(0, 100))
  await expect(fixture.start({ startFresh: true })).rejects.toMatchObject(damageFile(name))
  expect(await fixture.files()).toEqual([name])
})

test('a missing layer is found at the claim, before anything reads it', async () => {
  const { fixture, name } = await createSingleFileFixture()
  await fixture.start()
  await fixture.storage.delete(name)
  await expect(fixture.start()).rejects.toMatchObject(damageFile(name))
})

test('corruption that a compaction detects stops the job at its next commit', async () => {
  const { fixture, name, file } = await createSingleFileFixture()
  const job = await fixture.start()
  await fixture.replace(name, Buffer.from(file.toString('latin1').replace('\x01a\x021', '\x01a\x029'), 'latin1'))
  await job.step({ 5: createEntries(50_000, 'value') })
  await expect(job.commit()).rejects.toMatchObject(damageFile(name))
})

async function createFixtureInFormat(version: number) {
  const { fixture, name, file } = await createSingleFileFixture()
  file.writeUInt32LE(version, 4)
  file.writeUInt32LE(crc32(file.subarray(16, 16 + file.readUInt32LE(8)), crc32(file.subarray(0, 12))), 12)
  await fixture.replace(name, file)
  return { fixture, name }
}

test('a file from a newer version is rejected as such', async () => {
  const { fixture, name } = await createFixtureInFormat(4)
  await expect(fixture.start()).rejects.toMatchObject({ ...damageFile(name), code: 'CHECKPOINT_TOO_NEW' })
})

test('files are written in format 3, and one in format 2 is restored', async () => {
  expect((await createSingleFileFixture()).file.readUInt32LE(4)).toBe(3)
  const { fixture } = await createFixtureInFormat(2)
  expect(await (await fixture.start()).read(5)).toEqual({ a: '1', b: '2' })
})

test.each([
  ['{"version":2}', 'CHECKPOINT_TOO_NEW'],
  ['{"version":1,"file":"../elsewhere"}', 'CHECKPOINT_DAMAGED'],
  ['not json', 'CHECKPOINT_DAMAGED'],
])('the marker %s is rejected', async (marker, code) => {
  const fixture = new CheckpointFixture()
  fixture.logs.marker = marker
  await expect(fixture.start({ hasLog: true })).rejects.toMatchObject({ code })
})
