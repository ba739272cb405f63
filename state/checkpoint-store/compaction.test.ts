import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { MillraceError } from '../../core/util/errors.ts'
import { KEY_GROUPS } from '../key-groups.ts'
import { mergeRows, withoutTombstones } from './layers/merge.ts'
import { applyEntries, createEntries, toEntries, toRows } from './test-support/rows.ts'
import { CheckpointFixture } from './test-support/fixture.ts'

const ALL_GROUPS = Array.from({ length: KEY_GROUPS }, (_, group) => group)
const entries = fc.dictionary(
  fc.string({ unit: fc.constantFrom('a', 'b', 'é'), minLength: 1, maxLength: 6 }),
  fc.option(fc.string({ maxLength: 200, size: 'medium' })),
)

test('merging keeps the newest row of each field', async () => {
  await fc.assert(
    fc.property(fc.array(entries, { maxLength: 6 }), (oldestFirst) => {
      const merged = mergeRows(oldestFirst.map(toRows).toReversed())
      expect(toEntries(merged)).toEqual(Object.assign({}, ...oldestFirst))
      expect(toEntries(withoutTombstones(merged))).toEqual(oldestFirst.reduce(applyEntries, {}))
    }),
    { seed: 1, numRuns: 300 },
  )
})

test('fields with the same hash remain distinct', () => {
  const [one, other] = ['3d2172418ce', '2980006c31b']
  const layers = [{ [one]: '1' }, { [other]: '2' }, { [other]: '3', [one]: '4' }]
  expect(toEntries(mergeRows(layers.map(toRows)))).toEqual(Object.assign({}, ...layers.toReversed()))
})

test('what is read since any checkpoint turns that state into the newest', async () => {
  const history = fc.array(fc.oneof(entries, fc.constant({})), { maxLength: 50, size: 'max' })
  await fc.assert(
    fc.asyncProperty(history, async (steps) => {
      const fixture = new CheckpointFixture()
      const job = await fixture.start()
      const states = [{}]
      for (const changes of steps) {
        await job.step({ 7: changes })
        states.push(applyEntries({ ...states.at(-1) }, changes))
      }
      const { checkpointStore } = await fixture.start()
      for (const [at, state] of states.entries()) {
        const { rows, whole } = await checkpointStore.readGroup(7, job.claim.checkpointId + at)
        expect(applyEntries(whole ? {} : { ...state }, toEntries(rows))).toEqual(states.at(-1))
      }
    }),
    { seed: 2, numRuns: 40 },
  )
})

test('changes that are not yet applied can be read alone, however long ago their group last changed', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start()
  await job.step({ 0: createEntries(100, 'old') })
  for (let round = 0; round < 40; round++) await job.step({ 1: createEntries(200, `round ${round}`) })
  await job.commit({ 0: { key1: 'new', key2: null } })
  const { rows, whole } = await (await fixture.start()).checkpointStore.readGroup(0, 2)
  expect({ whole, ...toEntries(rows) }).toEqual({ whole: false, key1: 'new', key2: null })
})

test('after 10,000 checkpoints, size and restore work are in proportion to live state', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start()
  const model = ALL_GROUPS.map(() => ({}))
  for (let round = 0; round < 10_000; round++) {
    const changes = { [`key${round % 11}`]: `${round}`.repeat(25), [`key${(round + 5) % 11}`]: round % 3 ? 'v' : null }
    applyEntries(model[round % KEY_GROUPS], changes)
    await job.commit({ [round % KEY_GROUPS]: changes }, { offsets: `${round}` })
    job.checkpointStore.markApplied(round + 2)
  }
  await job.checkpointStore.close()
  const liveBytes = model.reduce((sum, rows) => sum + toRows(rows).length, 0)
  expect(await fixture.size()).toBeLessThan(4 * liveBytes + 256 * 1024)

  let reads = 0
  const read = (name, range) => (reads++, fixture.storage.read(name, range))
  const restored = await fixture.start({ storage: { ...fixture.storage, read } })
  expect(await Promise.all(ALL_GROUPS.map(restored.read))).toEqual(model)
  expect(reads).toBeLessThan(100)
})

test('runs that are each too short to compact do not accumulate files', async () => {
  const fixture = new CheckpointFixture()
  for (let run = 0; run < 150; run++) {
    const job = await fixture.start()
    await job.commit({ 0: { count: `${run}`, [`gone${run - 1}`]: null, [`gone${run}`]: 'x' } })
    await job.checkpointStore.close()
  }
  expect((await fixture.files()).length).toBeLessThan(40)
  expect(await fixture.storage.list('owners')).toHaveLength(1)
  expect(await (await fixture.start()).read(0)).toEqual({ count: '149', gone149: 'x' })
})

test.each([
  ['many keys', createEntries(20_000, 'value'), createEntries(20_000, null)],
  ['most of each value', createEntries(200, 'x'.repeat(2000)), createEntries(200, '')],
  ['one large value among many keys', { large: 'x'.repeat(100_000) }, { large: null }],
])('deleting %s shrinks storage even if the job then becomes idle', async (_, written, deleted) => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start()
  await job.step({ 0: written, 1: createEntries(100, 'stays') })
  await job.step({ 0: deleted })
  for (let idle = 0; idle < 8; idle++) await job.step()
  expect(await fixture.size()).toBeLessThan(8000)
})

test('a layer too large for one file is compacted and read back', async () => {
  const fixture = new CheckpointFixture()
  const job = await fixture.start()
  const createValue = (group, round) => ({ blob: `${group} ${round} `.padEnd(75_000, '.') })
  for (const round of [1, 2, 3, 4])
    await job.step(Object.fromEntries(ALL_GROUPS.map((g) => [g, createValue(g, round)])))
  const countManifests = async () => (await fixture.files()).filter((name) => name.endsWith('.checkpoint')).length
  for (let idle = 0; idle < 1000 && (await countManifests()) > 1; idle++) await job.step()
  expect((await fixture.files()).filter((name) => name.endsWith('.rows'))).toHaveLength(3)
  const { read } = await fixture.start()
  for (const group of ALL_GROUPS) expect(await read(group)).toEqual(createValue(group, 4))
})

test('a restart with large state reads no layer for a compaction until its second checkpoint', async () => {
  const fixture = new CheckpointFixture()
  const first = await fixture.start()
  for (const group of [0, 1]) await first.commit({ [group]: { blob: 'x'.repeat(5_000_000) } })
  let readCount = 0
  const read = (name, range) => (readCount++, fixture.storage.read(name, range))
  const job = await fixture.start({ storage: { ...fixture.storage, read } })
  readCount = 0
  await job.step()
  expect(readCount).toBe(0)
  await job.step()
  expect(readCount).toBeGreaterThan(0)
  await job.checkpointStore.close()
})

test('a failed compaction or deletion is retried, and compactions that keep failing stop the job', async () => {
  const fixture = new CheckpointFixture()
  const failures = { compaction: 2, delete: 5 }
  const fail = () => Promise.reject(new MillraceError('STORAGE_FAILED', 'flaky'))
  const storage = {
    ...fixture.storage,
    create: (name, bytes) =>
      name.endsWith('.rows') && failures.compaction-- > 0 ? fail() : fixture.storage.create(name, bytes),
    delete: (name) => (failures.delete-- > 0 ? fail() : fixture.storage.delete(name)),
  }
  const job = await fixture.start({ storage })
  const run = async () => {
    for (let round = 0; round < 30; round++) await job.step({ 0: { a: `${round}` } })
  }
  await run()
  expect((await fixture.files()).length).toBeLessThan(12)
  failures.compaction = Infinity
  await expect(run()).rejects.toThrow('flaky')
})
