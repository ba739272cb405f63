import { fileURLToPath } from 'node:url'
import { expect, test } from '@jest/globals'
import { openStorage as openDirectory } from '../storage/directory.ts'
import { openStorage } from '../storage/memory.ts'
import { getChildStorage } from '../storage/open.ts'
import { openCommitted } from './committed.ts'
import { writeSavepoint } from './savepoint.ts'
import { createEntries, toEntries } from './test-support/rows.ts'
import { CheckpointFixture, createParts } from './test-support/fixture.ts'

const createDirectory = () => ({ storage: openStorage({}), location: 'the-savepoint' })

async function takeSavepoint(fixture) {
  const directory = createDirectory()
  await writeSavepoint(
    await openCommitted({ ...fixture.directory, peek: async () => fixture.logs.marker }),
    directory.storage,
  )
  return directory
}

test('tools need the commit log while a job runs, but not after a clean stop', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start({ hasLog: true })
  await job.step({ 0: { a: '1' } }, { offsets: '5' })
  await expect(openCommitted(fixture)).rejects.toThrow('--brokers')
  expect((await openCommitted({ ...fixture.directory, peek: async () => fixture.logs.marker })).info.id).toBe(2)
  await job.commit({}, { offsets: '6' })
  await job.checkpointStore.close()
  const { info, saved } = await openCommitted(fixture)
  expect(info).toMatchObject({ job: 'job', id: 3, sizes: { keyedRows: 1, keyedBytes: 4, operatorBytes: 1 } })
  expect(createParts(saved)).toEqual({ offsets: '6' })
})

test('retained checkpoints stay intact through compactions and restarts', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start({ retained: 4 })
  for (let id = 2; id <= 30; id++) await job.step({ 0: { id: `${id}` } })
  await job.checkpointStore.close()
  await (await fixture.start({ retained: 4 })).step()
  expect((await openCommitted(fixture)).info.retained).toEqual([31, 30, 29])
  const { readGroup } = await openCommitted({ ...fixture.directory, checkpointId: 29 })
  expect(toEntries((await readGroup(0)).rows)).toEqual({ id: '29' })
  await expect(openCommitted({ ...fixture.directory, checkpointId: 28 })).rejects.toThrow('It holds: 32, 31, 30, 29')
})

test('a savepoint starts a lineage once, and another savepoint starts another', async () => {
  const fixture = new CheckpointFixture()
  const first = await fixture.start({ hasLog: true })
  await first.step({ 0: { a: 'saved' } }, { large: 'x'.repeat(50_000) })
  const fromSavepoint = await takeSavepoint(fixture)
  const duplicate = await takeSavepoint(fixture)
  await first.step({ 0: { a: 'later' } })

  const restored = await fixture.start({ hasLog: true, fromSavepoint })
  expect(await restored.read(0)).toEqual({ a: 'saved' })
  expect(createParts(restored.claim.saved).large).toHaveLength(50_000)
  expect(restored.claim.versions[0].split('/')[0]).not.toBe(first.claim.versions[0].split('/')[0])
  await restored.step({ 0: { b: 'after' } })

  const moved = { ...fromSavepoint, location: 'elsewhere' }
  for (const same of [fromSavepoint, moved, createDirectory()]) {
    expect(await (await fixture.start({ hasLog: true, fromSavepoint: same })).read(0)).toEqual({
      a: 'saved',
      b: 'after',
    })
  }
  expect(await (await fixture.start({ hasLog: true, fromSavepoint: duplicate })).read(0)).toEqual({ a: 'saved' })
})

test('a savepoint recovers from a lost marker, but a flag left from an earlier restore does not rewind the job', async () => {
  const fixture = new CheckpointFixture()
  await (await fixture.start({ hasLog: true })).step({ 0: { a: 'saved' } })
  const options = { hasLog: true, fromSavepoint: await takeSavepoint(fixture) }
  fixture.logs.marker = undefined
  await (await fixture.start(options)).step({ 0: { a: 'after' } })
  fixture.logs.marker = undefined
  await expect(fixture.start(options)).rejects.toThrow('pass both --from-savepoint and --start-fresh')
  expect(await (await fixture.start({ ...options, startFresh: true })).read(0)).toEqual({ a: 'saved' })
})

test('a wrong path and a directory in use are rejected', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start()
  await expect(fixture.start({ fromSavepoint: createDirectory() })).rejects.toMatchObject({ code: 'NOT_FOUND' })
  await job.step()
  for (const { storage } of [fixture, await takeSavepoint(fixture)]) {
    await expect(writeSavepoint(await openCommitted(fixture), storage)).rejects.toThrow('Choose a new directory')
  }
})

test('a savepoint completes though the job replaces all its files between any two reads', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start()
  let round = 0
  const advance = async () => {
    const rows = createEntries(300, `${++round}`.padEnd(1000))
    await job.step({ 0: rows, 100: rows }, { round: `${round}` })
  }
  await advance()
  let turn = Promise.resolve()
  const read = (name, range) => {
    const result = turn.then(async () => {
      if (round < 60) for (let count = 0; count < 4; count++) await advance()
      return fixture.storage.read(name, range)
    })
    turn = result
    return result
  }
  const target = createDirectory()
  await writeSavepoint(
    await openCommitted({ ...fixture.directory, storage: { ...fixture.storage, read } }),
    target.storage,
  )
  const { saved, readGroup } = await openCommitted(target)
  expect(Number(createParts(saved).round)).toBeLessThan(60)
  for (const group of [0, 100]) {
    expect(toEntries((await readGroup(group)).rows)).toEqual(createEntries(300, createParts(saved).round.padEnd(1000)))
  }
  await advance()
  expect((await fixture.files()).length).toBeLessThan(10)
})

test.each(['savepoint', 'checkpoints'])('a %s in format 1 is restored', async (name) => {
  const fixtures = openDirectory({ path: fileURLToPath(new URL('fixtures/format-1', import.meta.url)) })
  const { claim, read } = await new CheckpointFixture().start({
    fromSavepoint: { storage: getChildStorage(fixtures, name), location: name },
  })
  expect(createParts(claim.saved)).toEqual({ offsets: '11', rules: 'r'.repeat(20_000) })
  expect(await read(0)).toEqual({ count: '11' })
  expect(await read(127)).toEqual({ kept: 'yes' })
})
