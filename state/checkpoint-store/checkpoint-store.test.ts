import { describe, expect, test } from '@jest/globals'
import { MillraceError } from '../../core/util/errors.ts'
import { openStorage } from '../storage/memory.ts'
import { createEntries, toEntries, toRows } from './test-support/rows.ts'
import { CheckpointFixture, createParts, keep, snapshot } from './test-support/fixture.ts'

const rejection = (code, text) => ({ code, message: expect.stringMatching(text) })

describe.each([false, true])('with a commit log: %s', (hasLog) => {
  test('a job is restored only once a barrier has been committed', async () => {
    const fixture = new CheckpointFixture()
    await fixture.start({ hasLog })
    const second = await fixture.start({ hasLog })
    expect(second.claim).toMatchObject({ checkpointId: 2, isRestored: false, saved: undefined, isEmpty: true })
    await second.commit({ 3: { a: '1' } }, { offsets: '7' })
    const { claim } = await fixture.start({ hasLog })
    expect(claim).toMatchObject({ checkpointId: 4, isRestored: true, isEmpty: false })
    expect(claim.versions[3]).toBe(`${second.claim.versionPrefix}3`)
    expect(claim.versions[4]).toBe(second.claim.versions[4])
  })

  test('a second copy fences the first, which cannot take the job back', async () => {
    const fixture = new CheckpointFixture()
    const first = await fixture.start({ hasLog })
    const second = await fixture.start({ hasLog })
    await expect(first.commit({ 0: { a: 'zombie' } })).rejects.toMatchObject({ code: 'FENCED' })
    await expect(first.checkpointStore.claim(keep)).rejects.toMatchObject({ code: 'FENCED' })
    await second.step({ 0: { b: 'successor' } })
    expect(await (await fixture.start({ hasLog })).read(0)).toEqual({ b: 'successor' })
  })

  test('a job that cannot use the checkpoint does not fence the running one', async () => {
    const fixture = new CheckpointFixture()
    const running = await fixture.start({ hasLog })
    await running.step({ 0: { a: '1' } })
    const upgrade = () => {
      throw new MillraceError('INCOMPATIBLE_STATE', 'renamed')
    }
    await expect(fixture.start({ hasLog, upgrade })).rejects.toThrow('renamed')
    await expect(running.step({ 0: { a: '2' } })).resolves.toBeDefined()
  })

  test('a migration rewrites rows and versions, and one that throws leaves the checkpoint intact', async () => {
    const fixture = new CheckpointFixture()
    await (await fixture.start({ hasLog })).step({ 0: { a: '1' }, 9: { b: '2' } })
    const migrating = (migrate) => ({ hasLog, upgrade: (saved) => ({ ...saved, rewriteGroup: migrate }) })
    const failing = async (group) => (group === 9 ? Promise.reject(new Error('no')) : toRows({ a: 'half' }))
    await expect(fixture.start(migrating(failing))).rejects.toThrow('no')
    const marking = async (_, rows) => toRows({ ...toEntries(rows), migrated: 'yes' })
    const { claim, read, checkpointStore } = await fixture.start(migrating(marking))
    expect(await read(0)).toEqual({ a: '1', migrated: 'yes' })
    expect(new Set(claim.versions)).toEqual(new Set([claim.versionPrefix + claim.checkpointId]))
    expect((await checkpointStore.readGroup(0, 2)).whole).toBe(true)
  })

  test('a full disk fails the commit and leaves the last checkpoint valid', async () => {
    const fixture = new CheckpointFixture()
    let isFull = false
    const create = (name, bytes) =>
      isFull ? Promise.reject(new MillraceError('STORAGE_FAILED', 'full')) : fixture.storage.create(name, bytes)
    const job = await fixture.start({ hasLog, storage: { ...fixture.storage, create } })
    await job.step({ 0: { a: '1' } })
    isFull = true
    await expect(job.commit({ 0: { a: '2' } })).rejects.toMatchObject({ code: 'STORAGE_FAILED' })
    await expect(job.commit()).rejects.toThrow('does not follow')
    await job.checkpointStore.close()
    expect(await (await fixture.start({ hasLog })).read(0)).toEqual({ a: '1' })
  })

  test('storage that is emptied under a running job stops it', async () => {
    const fixture = new CheckpointFixture()
    const job = await fixture.start({ hasLog })
    for (const name of [...(await fixture.files()), ...(await fixture.storage.list('owners'))])
      await fixture.storage.delete(name)
    await expect(job.commit()).rejects.toMatchObject(rejection('CHECKPOINT_MISSING', /removed while the job ran/))
  })

  test('a recovery that an outage interrupted is not mistaken for another owner by the next', async () => {
    const fixture = new CheckpointFixture()
    let isDown = false
    const create = async (name, bytes) => {
      const isCreated = await fixture.storage.create(name, bytes)
      if (isDown) throw new Error('The reply was lost')
      return isCreated
    }
    const { checkpointStore, commit } = await fixture.start({ hasLog, storage: { ...fixture.storage, create } })
    await commit({ 0: { a: '1' } })
    isDown = true
    await expect(checkpointStore.claim(keep)).rejects.toThrow('The reply was lost')
    isDown = false
    expect(await checkpointStore.claim(keep)).toMatchObject({ isRestored: true })
  })

  test('a write that storage retried is not mistaken for another owner', async () => {
    const fixture = new CheckpointFixture()
    const create = (name, bytes) => fixture.storage.create(name, bytes).then(() => fixture.storage.create(name, bytes))
    await (await fixture.start({ hasLog, storage: { ...fixture.storage, create } })).step({ 0: { a: '1' } })
    expect(await (await fixture.start({ hasLog })).read(0)).toEqual({ a: '1' })
  })
})

test('parts absent from a snapshot are kept, large ones without a rewrite, until the first barrier of the next claim', async () => {
  const fixture = new CheckpointFixture()
  const rules = 'r'.repeat(100_000)
  const first = await fixture.start()
  await first.step({}, { rules, offsets: '1', small: 's' })
  expect((await first.step({}, { offsets: '2' })).bytes).toBeLessThan(2000)
  const second = await fixture.start()
  expect(createParts(second.claim.saved)).toEqual({ rules, offsets: '2', small: 's' })
  await second.step({}, { offsets: '3' })
  expect(await fixture.files()).toHaveLength(1)
  expect(createParts((await fixture.start()).claim.saved)).toEqual({ offsets: '3' })
})

test('the marker is offered to the commit log before the files are stored', async () => {
  const fixture = new CheckpointFixture()
  const log = fixture.logs.open()
  const wasStored = []
  const commit = async (marker, durable) => {
    wasStored.push((await fixture.files()).includes(JSON.parse(marker).file))
    return log.commit(marker, durable)
  }
  await (await fixture.start({ commitLog: { kind: 'log', log: { ...log, commit } } })).commit()
  expect(wasStored).toEqual([false, false])
})

test('a key group that is in the snapshots of two subtasks is rejected', async () => {
  const { checkpointStore } = await new CheckpointFixture().start()
  const twice = [snapshot({ 0: { a: '1' } }), snapshot({ 0: { b: '1' } })]
  await expect(checkpointStore.commit(2, twice)).rejects.toThrow('occurs twice in checkpoint 2')
})

test('zstd shrinks files, and a job can turn it off again', async () => {
  const fixture = new CheckpointFixture()
  const rows = createEntries(5000, 'the same value')
  const parts = { empty: '', large: 'p'.repeat(50_000) }
  const { bytes } = await (await fixture.start({ compression: 'zstd' })).step({ 1: rows }, parts)
  expect(bytes).toBeLessThan(toRows(rows).length / 4)
  const { read, claim } = await fixture.start()
  expect(await read(1)).toEqual(rows)
  expect(createParts(claim.saved)).toEqual(parts)
})

describe('when a job that has committed output cannot find its checkpoint', () => {
  const losses = {
    'storage is empty': (fixture) => (fixture.storage = openStorage({})),
    'the marker is gone': (fixture) => (fixture.logs.marker = undefined),
    'the marker is an old one': (fixture, oldMarker) => (fixture.logs.marker = oldMarker),
  }

  test.each(Object.keys(losses))('%s: it refuses, unless told to start fresh', async (loss) => {
    const fixture = new CheckpointFixture()
    await (await fixture.start({ hasLog: true })).step({ 0: { a: '1' } })
    const oldMarker = fixture.logs.marker
    const { claim } = await fixture.start({ hasLog: true })
    losses[loss](fixture, oldMarker)
    await expect(fixture.start({ hasLog: true })).rejects.toMatchObject(
      rejection('CHECKPOINT_MISSING', /the-directory.*--from-savepoint.*--start-fresh/),
    )
    const fresh = await fixture.start({ hasLog: true, startFresh: true })
    expect(fresh.claim).toMatchObject({ isRestored: false, isEmpty: true })
    expect(fresh.claim.versionPrefix.split('/')[0]).not.toBe(claim.versionPrefix.split('/')[0])
    await fresh.step({ 0: { b: '2' } })
    expect(await (await fixture.start({ hasLog: true, startFresh: true })).read(0)).toEqual({ b: '2' })
  })

  test('the refusal does not fence a copy that runs on other storage', async () => {
    const fixture = new CheckpointFixture()
    const running = await fixture.start({ hasLog: true })
    await expect(fixture.start({ hasLog: true, storage: openStorage({}) })).rejects.toThrow('has run before')
    await expect(running.commit()).resolves.toBeDefined()
  })
})

test('after a clean stop the last sink can be removed without its commit log', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start({ hasLog: true })
  await job.step({ 0: { a: '1' } })
  await job.checkpointStore.close()
  const { read } = await fixture.start({ openFormerLog: () => Promise.reject(new Error('unreachable')) })
  expect(await read(0)).toEqual({ a: '1' })
})
