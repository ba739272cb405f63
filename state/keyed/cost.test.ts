import { describe, expect, test } from '@jest/globals'
import { listState, mapState, valueState } from '../../core/api/state-descriptors.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'

describe.each(MODES)('on %s', (_, cacheBytes) => {
  const start = (descriptors) => KeyedHarness.start(descriptors, cacheBytes)

  test('a small change to a large key is a small checkpoint, also after a restart', async () => {
    const harness = await start({ list: listState(), map: mapState(), count: valueState() })
    await harness.at('k', ({ list, map }, state) => {
      for (const n of range(100_000)) {
        list.add(n)
        map.put(n, n)
        state.registerTimer('event', n)
      }
    })
    harness.checkpoint()
    await harness.restart()
    await harness.at('k', ({ list, map, count }, state) => {
      list.add(-1)
      map.put(-1, -1)
      map.remove(5)
      count.update(1)
      state.registerTimer('event', 200_000)
    })
    expect(harness.checkpoint()).toBeLessThan(100)
    expect(harness.checkpoint()).toBe(0)
  })

  test('a large key takes space in proportion to what it still holds', async () => {
    const harness = await start({ map: mapState() })
    await harness.at('k', ({ map }) => range(1000).forEach((n) => map.put(n, 'x'.repeat(20))))
    harness.checkpoint()
    const full = harness.table.bytes
    for (const n of range(600)) {
      await harness.at('k', ({ map }) => map.put(n, 'y'.repeat(20)))
      harness.checkpoint()
    }
    expect(harness.table.values.length).toBeLessThan(300)
    expect(harness.table.bytes).toBeLessThan(2 * full)
    await harness.at('k', ({ map }) => range(900).forEach((n) => map.remove(n)))
    harness.checkpoint()
    expect(harness.table.bytes).toBeLessThan(full / 5)
  })

  test('a key that has shrunk stops tracking its changes', async () => {
    const harness = await start({ map: mapState() })
    const update = (ids, isPresent) =>
      harness.at('k', ({ map }, state) => {
        for (const id of ids) {
          if (isPresent) map.put(id, id)
          else map.remove(id)
          state[isPresent ? 'registerTimer' : 'deleteTimer']('event', id)
        }
      })
    await update(range(2000), true)
    harness.checkpoint()
    await update(range(1997), false)
    harness.snapshot()
    const { cache } = harness.subtasks[0].state
    const cells = [0, 1].map((position) => cache.entries.get(cache.find('k'), position))
    expect(cells.map(({ size, changes }) => [size, changes])).toEqual(range(2).map(() => [3, undefined]))
  })

  test('reads, and a key that is created and cleared between checkpoints, write nothing', async () => {
    const harness = await start({ value: valueState({ ttl: '1h' }) })
    await harness.at('read', ({ value }) => [value.value(), value.clear()])
    await harness.at('brief', ({ value }) => [value.update(1), value.clear()])
    expect(harness.checkpoint()).toBe(0)
  })

  test('the remaining keys keep their state after most keys are cleared', async () => {
    const harness = await start({ list: listState() })
    const keys = range(6000).map((n) => (n % 2 === 0 ? n : `key-${n}`))
    const stays = (key) => String(key).endsWith('55') || String(key).endsWith('66')
    await harness.each(keys, ({ list }, _, key) => list.addAll(stays(key) ? range(1000) : [1]))
    harness.checkpoint()
    await harness.each(keys, ({ list }, _, key) => stays(key) || list.clear())
    harness.checkpoint()
    await harness.each(keys.filter(stays), ({ list }, _, key) => list.add(key))
    expect(harness.checkpoint()).toBeLessThan(50 * keys.filter(stays).length)
    const lasts = () => harness.each(keys, ({ list }) => list.get()[1000])
    const expected = keys.map((key) => (stays(key) ? key : undefined))
    expect(await lasts()).toEqual(expected)
    await harness.restart()
    expect(await lasts()).toEqual(expected)
  })

  test('a change to one of forty states of a large key is saved', async () => {
    const names = range(40).map((n) => `list${n}`)
    const harness = await start(Object.fromEntries(names.map((name) => [name, listState()])))
    await harness.at('k', (lists) => names.forEach((name) => lists[name].addAll(range(100))))
    harness.checkpoint()
    for (const name of names) {
      await harness.at('k', (lists) => lists[name].add(name))
      harness.checkpoint()
    }
    await harness.restart()
    expect(await harness.at('k', (lists) => names.flatMap((name) => lists[name].get().slice(100)))).toEqual(names)
  })

  test('keys that expire unread are removed from memory and the store', async () => {
    const harness = await start({ value: valueState({ ttl: 100 }), list: listState({ ttl: 10 }) })
    await harness.each(range(10_000), ({ value, list }) => [value.update('x'), list.add('y')])
    harness.checkpoint()
    await harness.restart({ parallelism: 2 })
    await harness.advance(10)
    harness.checkpoint()
    expect(await harness.at(5, ({ value }) => value.value())).toBe('x')
    await harness.advance(90)
    harness.checkpoint()
    expect([harness.cachedKeys, harness.table.values.length]).toEqual([0, 0])
  })
})

describe('keys of 40 kB among many small ones', () => {
  const largeKeys = range(200).map((n) => `large-${n}`)
  const smallKeys = range(2000)

  async function startWithLargeKeys() {
    const harness = await KeyedHarness.start({ value: valueState() }, 100_000)
    await harness.each([...smallKeys, ...largeKeys], ({ value }, state, key) => {
      value.update(typeof key === 'string' ? key.padEnd(40_000) : key)
      state.registerTimer('event', typeof key === 'string' ? 2 : 1)
    })
    harness.checkpoint()
    await harness.restart()
    const { table } = harness
    const replySizes: number[] = []
    const noteReply = () => replySizes.push(table.readBytes) && (table.readBytes = 0)
    return { harness, replySizes, noteReply }
  }

  test('are fetched a few at a time for records', async () => {
    const { harness, replySizes, noteReply } = await startWithLargeKeys()
    const found = await harness.each([...smallKeys, ...largeKeys], ({ value }) => {
      noteReply()
      return String(value.value()).trim()
    })
    expect(found).toEqual([...smallKeys.map(String), ...largeKeys])
    expect(Math.max(...replySizes)).toBeLessThan(1_000_000)
  })

  test('are fetched a few at a time for timers', async () => {
    const { harness, replySizes, noteReply } = await startWithLargeKeys()
    expect(await harness.fire('event', 2, noteReply)).toHaveLength(smallKeys.length + largeKeys.length)
    expect(Math.max(...replySizes)).toBeLessThan(1_000_000)
  })

  test('lower the size of a batch when they change', async () => {
    const { harness } = await startWithLargeKeys()
    await harness.each(largeKeys, ({ value }) => value.update(value.value()))
    expect(harness.subtasks[0].backend.maxBatchRecords).toBeLessThan(100)
  })
})

describe('the cache', () => {
  const start = () => KeyedHarness.start({ value: valueState() }, 100_000)
  const fill = (harness, keys) => harness.each(keys, ({ value }, _, key) => value.update(`${key}`.padEnd(100)))

  test('reads nothing from an empty store until it evicts, and then once per batch', async () => {
    const harness = await start()
    await fill(harness, range(2000))
    expect(harness.table.reads).toBe(0)
    harness.checkpoint()
    expect(harness.cachedKeys).toBeLessThan(500)
    const found = await harness.each(range(2000), ({ value }) => Number(value.value()))
    expect(found).toEqual(range(2000))
    expect(harness.table.reads).toBe(1)
  })

  test('keeps changed entries, and applies backpressure, until the store has them', async () => {
    const harness = await start()
    const [{ backend }] = harness.subtasks
    const status = () => [backend.needsCheckpoint, backend.isFull, harness.cachedKeys === 2000]
    await fill(harness, range(2000))
    expect(status()).toEqual([true, true, true])
    harness.snapshot()
    expect(status()).toEqual([false, true, true])
    harness.apply()
    expect(status()).toEqual([false, false, false])
  })

  test('caches that a key has no state', async () => {
    const harness = await start()
    await harness.restart()
    await harness.at('absent', () => {})
    expect(harness.subtasks[0].state.prefetch(['absent'], 0)).toBeUndefined()
  })

  test('keeps a hot key during a scan of cold keys', async () => {
    const harness = await start()
    await harness.restart()
    await harness.at('hot', () => {})
    for (const batch of range(100)) {
      await harness.each(
        range(50).map((n) => batch * 50 + n),
        ({ value }) => value.value(),
      )
      const { reads } = harness.table
      await harness.at('hot', ({ value }) => value.value())
      expect(harness.table.reads).toBe(reads)
    }
  })
})
