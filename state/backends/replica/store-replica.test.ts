import { afterEach, expect, jest, test } from '@jest/globals'
import { MemoryStore } from '../../checkpoint-store/test-support/memory-store.ts'
import { createEntries, toEntries, toRows } from '../../checkpoint-store/test-support/rows.ts'
import { CheckpointFixture, silentLog, snapshot } from '../../checkpoint-store/test-support/fixture.ts'
import { StoreReplica } from './store-replica.ts'

afterEach(() => void jest.restoreAllMocks())

async function start(fixture, store) {
  const { claim, checkpointStore, commit } = await fixture.start()
  const readGroup = jest.fn((group, since) => checkpointStore.readGroup(group, since))
  const options = { ...claim, store, groups: [0, 1], readGroup, log: silentLog }
  store.writes.length = 0
  const replica = await StoreReplica.open(options)
  let id = claim.checkpointId
  return {
    options,
    async writeId(changes) {
      await commit(changes)
      await replica.apply(++id, snapshot(changes).changes)
    },
    get: async (group, field) =>
      toEntries((await replica.read([{ group, rows: toRows({ [field]: null }) }]))[0])[field],
  }
}

/** Runs `action` just before the store's nth write from now. */
function beforeWrite(store, nth, action) {
  const write = store.write.bind(store)
  let count = 0
  store.write = async (writes) => {
    if (++count === nth) await action(writes)
    return write(writes)
  }
}

test('a restart with an intact store reads and writes no rows', async () => {
  const [fixture, store] = [new CheckpointFixture(), new MemoryStore()]
  await (await start(fixture, store)).writeId({ 0: createEntries(100, 'v') })
  const { options, get } = await start(fixture, store)
  expect(options.readGroup).not.toHaveBeenCalled()
  expect(store.writes).toEqual([])
  expect(await get(0, 'key7')).toBe('v')
})

test('a crash in the middle of applying costs only the changes of that checkpoint', async () => {
  const [fixture, store] = [new CheckpointFixture(), new MemoryStore()]
  const job = await start(fixture, store)
  await job.writeId({ 0: createEntries(100, 'v', 'old') })
  const changes = { ...createEntries(9000, 'new'), old1: null }
  beforeWrite(store, 2, () => Promise.reject(new Error('crash')))
  await expect(job.writeId({ 0: changes })).rejects.toThrow('crash')
  await start(fixture, store)
  expect(store.writes.map(({ rows, replace }) => [Object.keys(toEntries(rows)).length, replace])).toEqual([
    [4000, false],
    [4000, false],
    [1001, false],
  ])
  expect(Object.keys(store.entries(0))).toHaveLength(9099)
})

test('an interrupted rebuild restarts', async () => {
  const [fixture, store] = [new CheckpointFixture(), new MemoryStore()]
  await (await start(fixture, store)).writeId({ 0: createEntries(9000, 'v') })
  await store.drop([0])
  beforeWrite(store, 2, () => Promise.reject(new Error('crash')))
  await expect(start(fixture, store)).rejects.toThrow('crash')
  await start(fixture, store)
  expect(store.entries(0)).toEqual(createEntries(9000, 'v'))
})

test('an evicted key group never reads as empty, even if it was', async () => {
  const store = new MemoryStore()
  const job = await start(new CheckpointFixture(), store)
  expect(await job.get(1, 'a')).toBeNull()
  await store.drop([1])
  await expect(job.get(1, 'a')).rejects.toMatchObject({ code: 'STALE_STATE' })
})

test('reads continue during an apply, and a failover between its writes is detected', async () => {
  const store = new MemoryStore()
  const job = await start(new CheckpointFixture(), store)
  await job.writeId({ 0: { a: '1' } })
  const standby = structuredClone(store.groups)
  beforeWrite(store, 2, async () => expect(await job.get(0, 'a')).toBe('1'))
  beforeWrite(store, 3, async () => {
    store.groups = standby
    await expect(job.get(0, 'a')).rejects.toMatchObject({ code: 'STALE_STATE' })
  })
  await expect(job.writeId({ 0: createEntries(9000, 'v') })).rejects.toMatchObject({ code: 'STALE_STATE' })
})

test('a read that an apply overtakes is still valid', async () => {
  const store = new MemoryStore()
  const job = await start(new CheckpointFixture(), store)
  const read = store.read.bind(store)
  store.read = (requests) => read(requests).finally(() => job.writeId({ 0: { b: '2' } }))
  expect(await job.get(0, 'a')).toBeNull()
})

test('a write that the store retried is a success', async () => {
  const store = new MemoryStore()
  const job = await start(new CheckpointFixture(), store)
  const write = store.write.bind(store)
  store.write = (writes) => write(writes).then(() => write(writes))
  await job.writeId({ 0: createEntries(9000, 'v') })
  expect(store.entries(0)).toEqual(createEntries(9000, 'v'))
})

test('an idle job detects a flush, checking at most every five seconds', async () => {
  const now = jest.spyOn(performance, 'now').mockReturnValue(0)
  const store = new MemoryStore()
  const job = await start(new CheckpointFixture(), store)
  store.groups.clear()
  await job.writeId({})
  now.mockReturnValue(5000)
  await expect(job.writeId({})).rejects.toMatchObject({ code: 'STALE_STATE' })
})

test("a zombie neither reads nor restores over its successor's key group", async () => {
  const [fixture, store] = [new CheckpointFixture(), new MemoryStore()]
  const zombie = await start(fixture, store)
  await (await start(fixture, store)).writeId({ 0: { a: 'successor' } })
  await expect(zombie.get(0, 'a')).rejects.toMatchObject({ code: 'FENCED' })
  await expect(StoreReplica.open(zombie.options)).rejects.toMatchObject({ code: 'FENCED' })
  expect(store.entries(0)).toEqual({ a: 'successor' })
})

test("another lineage's state is replaced at the start, and stops a job that is running", async () => {
  const store = new MemoryStore()
  const first = await start(new CheckpointFixture(), store)
  await first.writeId({ 0: { a: '1' } })
  await start(new CheckpointFixture(), store)
  expect(store.entries(0)).toEqual({})
  await expect(first.writeId({ 0: { a: '2' } })).rejects.toMatchObject({
    code: 'BACKEND_FAILED',
    message: expect.stringContaining('another deployment of this job uses this store'),
  })
})
