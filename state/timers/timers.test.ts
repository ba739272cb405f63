import { describe, expect, test } from '@jest/globals'
import { valueState } from '../../core/api/state-descriptors.ts'
import { getKeyGroup } from '../key-groups.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'

const ascending = (a, b) => a - b
const KEYS_OF_ONE_GROUP = range(800_000).filter((key) => getKeyGroup(key) === 0)

describe.each(MODES)('on %s', (_, cacheBytes) => {
  const start = () => KeyedHarness.start({ name: valueState() }, cacheBytes)

  test('a timer fires once, with its key selected, across a crash', async () => {
    const harness = await start()
    await harness.at('a', ({ name }, state) => {
      name.update('first')
      for (const time of [5, 5, 9, -3]) state.registerTimer('processing', time)
      state.deleteTimer('processing', 9)
      state.registerTimer('event', 1)
    })
    harness.checkpoint()
    await harness.restart({ parallelism: 3 })
    const seen = []
    await harness.fire('processing', 100, (state, time) => seen.push(`${state.handles.name.value()} ${time}`))
    expect(seen).toEqual(['first -3', 'first 5'])
    harness.checkpoint()
    await harness.restart()
    expect(await harness.fire('processing', 100)).toEqual([])
    expect(await harness.fire('event', 100)).toEqual([['a', 1]])
  })

  test('timers that a handler sets fire in order with the stored ones', async () => {
    const harness = await start()
    await harness.each([10, 20, 30], (_handles, state, key) => state.registerTimer('event', key))
    harness.checkpoint()
    const fired = await harness.fire('event', 30, (state, time) => {
      if (time === 10) for (const next of [2, 25, 26, 31]) state.registerTimer('event', next)
      if (time === 25) state.deleteTimer('event', 26)
    })
    expect(fired.map(([, time]) => time)).toEqual([10, 2, 20, 25, 30])
  })

  test('timers of one time all fire, around those that their handlers set, and across a checkpoint', async () => {
    const harness = await start()
    const keys = range(3000)
    await harness.each(keys, (_handles, state) => state.registerTimer('event', 10))
    const fired = []
    await harness.subtasks[0].state.fireDue('event', 10, (key, time) => {
      fired.push([key, time])
      if (time === 10 && fired.length % 100 === 1) harness.subtasks[0].state.registerTimer('event', 5)
    })
    const early = fired.flatMap(([key, time], at) => (time === 5 ? [fired[at - 1][0] === key] : []))
    expect(early).toEqual(Array(21).fill(true))
    harness.checkpoint()
    await harness.restart()
    fired.push(...(await harness.fire('event', 10)))
    expect(fired.flatMap(([key, time]) => (time === 10 ? [key] : [])).sort(ascending)).toEqual(keys)
  })

  test('changing the timers of one key does not affect other keys with the same time', async () => {
    const harness = await start()
    await harness.each(range(6), (_handles, state) => state.registerTimer('event', 10))
    await harness.at(1, (_handles, state) => state.deleteTimer('event', 10))
    await harness.at(2, (_handles, state) => state.registerTimer('event', 5))
    await harness.at(3, (_handles, state) => state.registerTimer('event', 15))
    // A large record is stored in chunks, and its cells track their changes.
    await harness.at(4, ({ name }) => name.update('x'.repeat(5000)))
    harness.checkpoint()
    await harness.at(4, (_handles, state) => state.registerTimer('event', 20))
    harness.checkpoint()
    await harness.restart()
    const fired = await harness.fire('event', 100)
    expect(fired.sort(([a], [b]) => a - b).join(' ')).toBe('0,10 2,5 2,10 3,10 3,15 4,10 4,20 5,10')
  })

  test('long segments fire in order, a page at a time, with restarts between', async () => {
    const harness = await start()
    const getTime = (key) => (key * 7919) % 5000
    for (const third of range(3)) {
      const keys = KEYS_OF_ONE_GROUP.filter((_key, index) => index % 3 === third)
      await harness.each(keys, (_handles, state, key) => state.registerTimer('event', getTime(key)))
      harness.checkpoint()
    }
    const fired = []
    for (const until of [700, 701, 3500, 5000]) {
      fired.push(...(await harness.fire('event', until)))
      harness.checkpoint()
      if (until > 700) await harness.restart()
    }
    expect(fired.map(([, time]) => time)).toEqual(KEYS_OF_ONE_GROUP.map(getTime).sort(ascending))
    expect(fired.map(([key]) => key).sort(ascending)).toEqual(KEYS_OF_ONE_GROUP)
    expect(harness.table.values).toEqual([])
  })

  test('a checkpoint between two calls of fireDue loses no timer', async () => {
    const harness = await start()
    await harness.each(range(3000), (_handles, state, key) => state.registerTimer('event', 2 * key))
    harness.checkpoint()
    const [{ state }] = harness.subtasks
    let count = 0
    await state.fireDue('event', 1e6, (_key, time) => {
      count++
      if (time % 2 === 0) state.registerTimer('event', time + 1)
    })
    harness.checkpoint()
    await harness.restart()
    const rest = await harness.fire(
      'event',
      1e6,
      (next, time) => time % 2 === 0 && next.registerTimer('event', time + 1),
    )
    expect([count, count + rest.length]).toEqual([2048, 6000])
  })

  test('many small checkpoints neither fragment the index nor grow in cost', async () => {
    const harness = await start()
    let written = 0
    const keys = KEYS_OF_ONE_GROUP.slice(0, 2500)
    for (const key of keys) {
      await harness.at(key, (_handles, state) => state.registerTimer('event', key % 977))
      written += harness.checkpoint()
      if (key % 200 === 0) await harness.restart()
    }
    expect(harness.table.values.length - keys.length).toBeLessThan(40)
    expect(written / keys.length).toBeLessThan(400)
    expect(await harness.fire('event', 977)).toHaveLength(keys.length)
  })

  test('moving a timer later adds nothing to the index', async () => {
    const harness = await start()
    for (const time of range(50)) {
      await harness.at('k', (_handles, state) => {
        state.deleteTimer('event', time)
        state.registerTimer('event', time + 1)
      })
      harness.checkpoint()
    }
    expect(harness.table.values).toHaveLength(3)
    expect(await harness.fire('event', 100)).toEqual([['k', 50]])
  })
})

test('firing in the middle of a batch keeps the batch in memory and its key selected', async () => {
  const harness = await KeyedHarness.start({ name: valueState() }, 0)
  await harness.each(['a', 'b'], ({ name }, _state, key) => name.update(key))
  await harness.at('b', (_handles, state) => state.registerTimer('event', 1))
  harness.checkpoint()
  const [{ state }] = harness.subtasks
  const seen = []
  await state.prefetch(['a'], 0)
  state.select('a')
  await state.fireDue('event', 1, () => seen.push(state.handles.name.value()))
  expect([...seen, state.handles.name.value()]).toEqual(['b', 'a'])
})
