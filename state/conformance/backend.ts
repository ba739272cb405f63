import assert from 'node:assert/strict'
import type { BackendDescriptor, StateStore } from '../../core/spi/backend.ts'
import { listKeyGroups } from '../key-groups.ts'
import { type ConformanceCase, createPatternedBytes } from './case.ts'
import {
  ALL_GROUPS,
  assertReads,
  assertScans,
  createWrite,
  fromRows,
  type Row,
  StoreFixture,
  toRows,
} from './store-fixture.ts'

const CASES: Record<string, (store: StateStore, fixture: StoreFixture) => Promise<void>> = {
  async 'an unknown key group has no stamp and no rows'(store) {
    await assertReads(store, 0, undefined, [['a']])
    await assertScans(store, 0, undefined, [])
  },

  async 'a read gives the fields asked for, in order, with or without values'(store) {
    assert.deepEqual(
      await store.write([
        createWrite(0, undefined, 's1', [
          ['a', '1'],
          ['empty', ''],
        ]),
      ]),
      ['s1'],
    )
    await assertReads(store, 0, 's1', [['empty', ''], ['missing'], ['a', '1'], ['a', '1']])
    await assertReads(store, 0, 's1', [])
  },

  async 'a call may name no key group'(store) {
    assert.deepEqual([await store.read([]), await store.write([])], [[], []])
    await store.drop([])
  },

  async 'a write updates, deletes and leaves the rest'(store) {
    await store.write([
      createWrite(0, undefined, 's1', [
        ['a', '1'],
        ['b', '1'],
        ['c', '1'],
      ]),
    ])
    await store.write([createWrite(0, 's1', 's2', [['a', '2'], ['b'], ['missing']])])
    await assertScans(store, 0, 's2', [
      ['a', '2'],
      ['c', '1'],
    ])
  },

  async 'a key group with no rows keeps its stamp, which may be any text'(store) {
    await store.write([createWrite(0, undefined, '', [['a', '1']])])
    assert.deepEqual(await store.write([createWrite(0, undefined, 'other', [])]), [''])
    await store.write([createWrite(0, '', 'é/1+2 \r\n', [['a']])])
    await assertScans(store, 0, 'é/1+2 \r\n', [])
  },

  async 'a write that expects another stamp changes nothing, and the rest of its call goes ahead'(store) {
    await store.write([0, 1].map((group) => createWrite(group, undefined, 's1', [['a', '1']])))
    const versions = await store.write([
      { ...createWrite(0, 'stale', 's2', [['a', '2']]), replace: true },
      createWrite(1, undefined, 's2', [['a']]),
      createWrite(2, 's1', 's2', [['a', '2']]),
      createWrite(3, undefined, 's2', [['a', '2']]),
    ])
    assert.deepEqual(versions, ['s1', 's1', undefined, 's2'])
    for (const group of [0, 1]) await assertScans(store, group, 's1', [['a', '1']])
    await assertScans(store, 2, undefined, [])
  },

  async 'of writes that race from one stamp, exactly one wins'(store) {
    const competitors = ['a', 'b', 'c', 'd']
    const results = await Promise.all(
      competitors.map((name) => store.write([createWrite(0, undefined, name, [[name, '1']])])),
    )
    const winners = [...new Set(results.flat())]
    assert.equal(winners.length, 1)
    await assertScans(store, 0, winners[0], [[winners[0]!, '1']])
  },

  async 'a read sees rows and stamp as of one moment'(store) {
    const createRows = (version: string): Row[] => Array.from({ length: 50 }, (_, index) => [`f${index}`, version])
    const request = { group: 0, rows: toRows(createRows('').map(([field]) => [field])) }
    await store.write([createWrite(0, undefined, '0', createRows('0'))])
    for (let step = 1; step <= 30; step++) {
      const write = createWrite(0, String(step - 1), String(step), createRows(String(step)))
      const [before, , after] = await Promise.all([store.read([request]), store.write([write]), store.read([request])])
      for (const { stamp: version, rows } of [...before, ...after])
        assert.deepEqual(fromRows(rows), createRows(version!))
    }
  },

  async 'replace and drop empty their own key group and no other'(store) {
    const old: Row[] = [
      ['\x00', '1'],
      ['\xff\xff', '1'],
    ]
    await store.write([0, 1, 2, 3, 4].map((group) => createWrite(group, undefined, 's1', old)))
    await store.write([{ ...createWrite(1, 's1', 's2', [['new', '2']]), replace: true }])
    await store.drop([3, 5])
    await assertScans(store, 1, 's2', [['new', '2']])
    await assertScans(store, 3, undefined, [])
    for (const group of [0, 2, 4]) await assertScans(store, group, 's1', old)
  },

  async 'fields and values are any bytes, of any size'(store) {
    const text = (size: number): string => createPatternedBytes(size, size).toString('latin1')
    const rows: Row[] = [1, 31, 32, 255, 256, 65_536].map((size) => [text(size), text(size)])
    rows.push(['stamp', '$-1\r\n'], ['__proto__', '-ERR\r\n'], ['123', '0123'], ['large', text(3_000_000)])
    await store.write([createWrite(0, undefined, 's1', rows)])
    await assertReads(store, 0, 's1', rows)
    await assertScans(store, 0, 's1', rows)
  },

  async 'one call may carry tens of thousands of rows'(store) {
    const rows = Array.from({ length: 20_001 }, (_, index): Row => [`field-${index}`, `value-${index}`])
    await store.write([createWrite(7, undefined, 's1', rows)])
    await assertReads(store, 7, 's1', rows)
    await assertScans(store, 7, 's1', rows)
    await store.write([
      createWrite(
        7,
        's1',
        's2',
        rows.slice(1).map(([field]) => [field]),
      ),
    ])
    await assertScans(store, 7, 's2', rows.slice(0, 1))
  },

  async 'one call may span every key group, in any order'(store) {
    const groups = ALL_GROUPS.toReversed()
    const versions = await store.write(
      groups.map((group) => createWrite(group, undefined, `s${group}`, [['a', `${group}`]])),
    )
    assert.deepEqual(
      versions,
      groups.map((group) => `s${group}`),
    )
    const replies = await store.read(groups.map((group) => ({ group, rows: toRows([['a']]) })))
    assert.deepEqual(
      replies.map(({ stamp: version, rows }) => [version, fromRows(rows)]),
      groups.map((group) => [`s${group}`, [['a', `${group}`]]]),
    )
  },

  async 'namespaces are any text, and are kept apart'(_, fixture) {
    const jobs = ['a', 'a:1', '/../a', '%2F..%2Fa', '{a} é*', 'a'.repeat(300)]
    const stores = await Promise.all(jobs.map((job) => fixture.open(job)))
    for (const [index, store] of stores.entries()) await store.write([createWrite(1, undefined, `s${index}`, [])])
    for (const [index, store] of stores.entries()) await assertReads(store, 1, `s${index}`, [])
  },

  async 'after a restart or a rescale, a key group is whole or absent'(_, fixture) {
    for (const parallelism of [2, 2, 3, 1]) {
      const subtasks = Array.from({ length: parallelism }, async (_, subtask) => {
        const groups = listKeyGroups(subtask, parallelism)
        const store = await fixture.open('rescaled', groups)
        for (const { stamp: version, rows } of await store.read(
          groups.map((group) => ({ group, rows: toRows([['a']]) })),
        )) {
          assert.deepEqual(fromRows(rows), [version === undefined ? ['a'] : ['a', version]])
        }
        await store.drop(groups)
        await store.write(
          groups.map((group) => createWrite(group, undefined, `p${parallelism}`, [['a', `p${parallelism}`]])),
        )
        if (parallelism > 1) await fixture.close(store)
      })
      await Promise.all(subtasks)
    }
  },
}

/**
 * Returns the test cases that every backend's `StateStore` must pass. Each case uses its own namespace and clears it.
 * `backend` may be a function, for a server that starts after the cases are created.
 *
 * @example
 * for (const { name, run } of backendConformance(myBackend())) test(name, run)
 */
export function backendConformance(backend: BackendDescriptor | (() => BackendDescriptor)): ConformanceCase[] {
  return Object.entries(CASES).map(([name, check]) => ({
    name,
    async run() {
      const fixture = new StoreFixture(typeof backend === 'function' ? backend() : backend)
      try {
        await check(await fixture.open(), fixture)
      } finally {
        await fixture.dispose()
      }
    },
  }))
}
