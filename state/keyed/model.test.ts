import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { listState, mapState, valueState } from '../../core/api/state-descriptors.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'

const TTL = 50
const KEYS = [1, '1', 1n]
const DESCRIPTORS = { value: valueState(), list: listState(), map: mapState(), expiring: mapState({ ttl: TTL }) }

const emptyRecord = () => ({ value: undefined, list: [], map: new Map(), expiring: new Map(), timers: new Set() })
// Long enough that records often exceed one row.
const text = (n) => ({ text: String(n).repeat(n % 5 === 0 ? 300 : 3) })
const burst = (n) => range(n * 10).map((index) => (index * 37) % 500)

/** Each applies one change both to the state and to the model record. */
const CHANGES = {
  update: (n) => [({ value }) => value.update(text(n)), (record) => (record.value = text(n))],
  clearValue: () => [({ value }) => value.clear(), (record) => (record.value = undefined)],
  add: (n) => [({ list }) => list.add(text(n)), ({ list }) => list.push(text(n))],
  addAll: (n) => [({ list }) => list.addAll(range(n).map(text)), ({ list }) => list.push(...range(n).map(text))],
  replace: (n) => [({ list }) => list.update(range(n % 3)), (record) => (record.list = range(n % 3))],
  put: (n) => [({ map }) => map.put(n % 8, text(n)), ({ map }) => map.set(n % 8, text(n))],
  remove: (n) => [({ map }) => map.remove(n % 8), ({ map }) => map.delete(n % 8)],
  clearMap: () => [({ map }) => map.clear(), ({ map }) => map.clear()],
  putExpiring: (n, now) => [
    ({ expiring }) => expiring.put(n % 8, text(n)),
    ({ expiring }) => expiring.set(n % 8, [text(n), now]),
  ],
  register: (n) => [(_, state) => state.registerTimer('event', n), ({ timers }) => timers.add(n)],
  registerMany: (n) => [
    (_, state) => burst(n).forEach((time) => state.registerTimer('event', time)),
    ({ timers }) => burst(n).forEach((time) => timers.add(time)),
  ],
  unregister: (n) => [(_, state) => state.deleteTimer('event', n), ({ timers }) => timers.delete(n)],
}

class Run {
  model = new Map(KEYS.map((key) => [key, emptyRecord()]))
  saved = this.copyOf(this.model)

  constructor(readonly harness) {}

  async change(name, key, n) {
    const [changeState, changeRecord] = CHANGES[name](n, this.harness.now)
    await this.harness.at(key, changeState)
    changeRecord(this.model.get(key))
  }

  async read(key) {
    const { value, list, map, expiring } = this.model.get(key)
    const live = [...expiring].map(([id, [item]]) => [id, item])
    const found = await this.harness.at(key, (state) => [
      state.value.value(),
      state.list.get(),
      state.map.entries(),
      state.expiring.entries(),
    ])
    expect(found).toEqual([value, list, [...map], live])
  }

  async fire(_, until) {
    const fired = await this.harness.fire('event', until)
    for (const [key, { timers }] of this.model) {
      const due = [...timers].filter((time) => time <= until).sort((a, b) => a - b)
      expect(fired.filter(([firedKey]) => firedKey === key).map(([, time]) => time)).toEqual(due)
      for (const time of due) timers.delete(time)
    }
  }

  async advance(_, millis) {
    await this.harness.advance(millis)
    for (const { expiring } of this.model.values()) {
      for (const [id, [, lastAccessTimestamp]] of expiring)
        if (lastAccessTimestamp + TTL <= this.harness.now) expiring.delete(id)
    }
  }

  snapshot() {
    this.harness.snapshot()
    this.saved = this.copyOf(this.model)
  }

  apply() {
    this.harness.apply()
  }

  async crash(_, n) {
    await this.harness.restart({ parallelism: 1 + (n % 3) })
    this.model = this.copyOf(this.saved)
    await this.advance(undefined, 0)
  }

  /** Checks everything, then empties the state. */
  async finish() {
    for (const key of KEYS) await this.read(key)
    await this.fire(undefined, 1000)
    await this.harness.each(KEYS, ({ value, list, map }) => [value, list, map].forEach((handle) => handle.clear()))
    await this.harness.advance(2 * TTL)
    this.harness.checkpoint()
  }

  copyOf(model) {
    const copy = ({ value, list, map, expiring, timers }) => ({
      value,
      list: [...list],
      map: new Map(map),
      expiring: new Map(expiring),
      timers: new Set(timers),
    })
    return new Map([...model].map(([key, record]) => [key, copy(record)]))
  }
}

const ACTIONS = ['read', 'read', 'fire', 'advance', 'snapshot', 'snapshot', 'snapshot', 'snapshot', 'apply', 'crash']
const step = fc.tuple(
  fc.constantFrom(...Object.keys(CHANGES), 'put', 'put', 'remove', ...ACTIONS),
  fc.constantFrom(...KEYS),
  fc.nat(40),
)

const MODEL_MODES = [
  ...MODES.map((mode) => [...mode, {}]),
  ['a store with offloading', 0, { minOffloadBytes: 2500 }],
  ...MODES.map(([name, cacheBytes]) => [`${name}, with encoded entries`, cacheBytes, { minEncodedEntries: 1 }]),
]

test.each<any[]>(MODEL_MODES)(
  'agrees with a plain model on %s, and leaves no row behind',
  async (_, cacheBytes, options) => {
    await fc.assert(
      fc.asyncProperty(fc.array(step, { maxLength: 400, size: 'max' }), async (steps) => {
        const run = new Run(await KeyedHarness.start(DESCRIPTORS, cacheBytes, options))
        for (const [name, key, n] of steps) await (name in CHANGES ? run.change(name, key, n) : run[name](key, n))
        await run.finish()
        expect(run.harness.table.values).toEqual([])
      }),
      { seed: 7, numRuns: 20 },
    )
  },
)
