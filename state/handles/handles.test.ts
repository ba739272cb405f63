import { describe, expect, test } from '@jest/globals'
import { aggregatingState, listState, mapState, reducingState, valueState } from '../../core/api/state-descriptors.ts'
import { failure } from '../test-support/failure.ts'
import { KeyedHarness, MODES } from '../test-support/keyed-harness.ts'

class Point {
  constructor(public x) {}
}
const serializer = { serialize: ({ x }) => Uint8Array.of(x, 255), deserialize: (bytes) => new Point(bytes[0]) }

describe.each(MODES)('on %s', (_, cacheBytes) => {
  /** Makes a change, and returns what `read` gives, which must be the same after a restart. */
  async function afterChange(descriptors, change, read) {
    const harness = await KeyedHarness.start(descriptors, cacheBytes)
    await harness.at('k', change)
    const before = await harness.at('k', read)
    harness.checkpoint()
    await harness.restart()
    expect(await harness.at('k', read)).toEqual(before)
    return before
  }

  test.each([{}, { ttl: '1h' }])('lists that are updated often share no objects, with %j', async (options) => {
    const harness = await KeyedHarness.start({ list: listState(options) }, cacheBytes)
    const expected = { a: [], b: [], c: [] }
    for (let n = 0; n < 300; n++) {
      const key = 'abacb'[n % 5]
      const item = n % 7 === 0 ? { other: n } : { n, tags: [n] }
      await harness.at(key, ({ list }) => {
        expect(() => list.update([{ n: -1, tags: [] }, new Point(1)])).toThrow(/Point/)
        const items = list.get()
        list.update([item])
        list.update([...items, item].slice(-4))
        expect(items).toEqual(expected[key])
      })
      expected[key] = [...expected[key], item].slice(-4)
    }
  })

  test.each([{}, { ttl: '1h' }])('a value that is updated often keeps its own object, with %j', async (options) => {
    const found = await afterChange(
      { value: valueState(options) },
      ({ value }) => {
        for (let n = 0; n < 500; n++) value.update({ n, tags: [n] })
        const read = value.value()
        value.update({ n: 0.5, tags: [read] })
        expect(read).toEqual({ n: 499, tags: [499] })
        expect(() => value.update({ n: 1, tags: new Point(1) })).toThrow(/Point/)
        expect(value.value()).toEqual({ n: 0.5, tags: [read] })
        for (const other of [{ n: 1 }, { tags: [], n: 1 }, { n: 1, tags: [], more: 1 }, [1], null, 'text']) {
          for (const next of [other, { n: 2, tags: [] }]) {
            value.update(next)
            expect(JSON.stringify(value.value())).toBe(JSON.stringify(next))
          }
        }
        value.update({ n: 3, tags: [] })
      },
      ({ value }) => value.value(),
    )
    expect(found).toEqual({ n: 3, tags: [] })
  })

  test('mutating an object that was stored or read does not change the state', async () => {
    const found = await afterChange(
      { value: valueState(), list: listState(), map: mapState() },
      ({ value, list, map }) => {
        const stored = { n: 1 }
        value.update(stored)
        list.add(stored)
        map.put('a', stored)
        stored.n = value.value().n = list.get()[0].n = map.get('a').n = map.values()[0].n = 2
      },
      ({ value, list, map }) => [value.value(), ...list.get(), map.get('a')],
    )
    expect(found).toEqual([{ n: 1 }, { n: 1 }, { n: 1 }])
  })

  test('an accumulator shares nothing with inputs, results or its initial value', async () => {
    const initial = []
    const all = aggregatingState({
      createAccumulator: () => initial,
      add: (value, values) => (values.push(value), values),
      getResult: (values) => values,
    })
    const found = await afterChange(
      { all, sum: reducingState((a, b) => Object.assign(a, { n: a.n + b.n })) },
      (state) => {
        const inputs = [{ n: 1 }, { n: 2 }]
        for (const input of inputs) for (const handle of [state.all, state.sum]) handle.add(input)
        inputs[0].n = inputs[1].n = state.all.get()[0].n = state.sum.get().n = 9
      },
      (state) => [state.all.get(), state.sum.get()],
    )
    expect([initial, ...found]).toEqual([[], [{ n: 1 }, { n: 2 }], { n: 3 }])
  })

  test('inputs and results of an aggregate need not be storable', async () => {
    const sum = aggregatingState({
      createAccumulator: () => ({ x: 0 }),
      add: (point, total) => Object.assign(total, { x: total.x + point.x }),
      getResult: (total) => new Point(total.x),
    })
    const add = (state) => [1, 2, 3].forEach((x) => state.sum.add(new Point(x)))
    expect(await afterChange({ sum }, add, (state) => state.sum.get())).toStrictEqual(new Point(6))
  })

  test('a serializer stores what the codec cannot', async () => {
    const found = await afterChange(
      {
        list: listState({ serializer, ttl: '1h' }),
        sum: reducingState((a, b) => new Point(a.x + b.x), { serializer }),
      },
      ({ list, sum }) => [200, 7].forEach((x) => [list, sum].forEach((handle) => handle.add(new Point(x)))),
      ({ list, sum }) => [...list.get(), sum.get()],
    )
    expect(found).toStrictEqual([new Point(200), new Point(7), new Point(207)])
  })

  test('map keys are compared by value and keep their order', async () => {
    const keys = [{ a: 1, b: [new Date(2)] }, '__proto__', 1, '1', 1n, true, null, '\0x', Buffer.from('x')]
    const found = await afterChange(
      { map: mapState() },
      ({ map }) => map.putAll([...keys.map((key) => [key, undefined]), [{ b: [new Date(2)], a: 1 }, 'again']]),
      ({ map }) => [map.keys(), map.get(keys[0]), map.contains(1), map.contains(2)],
    )
    expect(found).toEqual([keys, 'again', true, false])
  })

  test('raw handles return the same objects, and save them as they are at the checkpoint', async () => {
    const found = await afterChange(
      { panes: mapState(), last: valueState() },
      (_handles, state) => {
        const pane = [1]
        state.createRawMap('panes').put(5, pane)
        state.createRawMap('panes').get(5).push(2)
        state.createRawValue('last').update(pane)
      },
      (_handles, state) => [[state.createRawMap('panes').get(5)], state.createRawValue('last').value()],
    )
    expect(found).toEqual([[[1, 2]], [1, 2]])
  })
})

test('an expired value that may be returned is returned once, and cleaned up if unread', async () => {
  const ttl = { duration: 10, visibility: 'returnExpiredIfNotCleanedUp' }
  const harness = await KeyedHarness.start({
    value: valueState({ ttl }),
    list: listState({ ttl }),
    map: mapState({ ttl }),
  })
  const read = ({ value, list, map }) => [value.value(), list.get(), map.contains('a'), map.get('a')]
  await harness.each(['read', 'unread'], ({ value, list, map }) => [value.update(1), list.add(2), map.put('a', 3)])
  await harness.advance(15)
  expect(await harness.at('read', read)).toEqual([1, [2], true, 3])
  expect(await harness.at('read', read)).toEqual([undefined, [], false, undefined])
  await harness.advance(5)
  expect(await harness.at('unread', read)).toEqual([undefined, [], false, undefined])
})

test('what has expired is hidden before any cleanup', async () => {
  const harness = await KeyedHarness.start({ list: listState({ ttl: 10 }), map: mapState({ ttl: 10 }) })
  await harness.at('k', ({ list, map }) => [list.add(1), map.putAll({ a: 1, b: 2 })])
  harness.now = 10
  expect(await harness.at('k', ({ list, map }) => [list.get(), map.get('a'), map.isEmpty()])).toEqual([
    [],
    undefined,
    true,
  ])
})

test('invalid calls are reported, and change nothing', async () => {
  const harness = await KeyedHarness.start({ seen: listState(), map: mapState() })
  await harness.at('k', ({ seen, map }, state) => {
    const named = /State 'seen' of operator 'op': value is an instance of Point/
    expect(() => seen.addAll([1, new Point(1)])).toThrow(failure('UNSTORABLE_VALUE', named))
    expect(() => seen.update('text')).toThrow(failure('INVALID_JOB', /take an array/))
    expect(() => map.put(new Set(), 1)).toThrow(failure('UNSTORABLE_VALUE', /'map'.*cannot hold a Set/))
    expect(() => state.registerTimer('event', NaN)).toThrow(failure('INVALID_JOB', /'op' gave NaN/))
    expect(seen.get()).toEqual([])
    state.createRawMap('map').put(1, new Point(1))
    state.select(undefined)
    expect(() => seen.get()).toThrow(failure('INVALID_JOB', /no current key/))
  })
  expect(() => harness.snapshot()).toThrow(failure('UNSTORABLE_VALUE', /State 'map' of operator 'op', key 'k'/))
})
