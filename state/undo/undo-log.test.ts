import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { aggregatingState, listState, mapState, valueState } from '../../core/api/state-descriptors.ts'
import { KeyedHarness, range } from '../test-support/keyed-harness.ts'
import { undoLog } from './undo-log.ts'

const appendInPlace = {
  createAccumulator: () => [] as string[],
  add: (value: string, values: string[]) => (values.push(value), values),
  getResult: (values: string[]) => values.join(),
}

const CHANGES: ((handles: any, n: number) => unknown)[] = [
  ({ value }, n) => value.update({ n, previous: value.value()?.n }),
  ({ list }, n) => list.add(n),
  ({ list }, n) => n % 8 === 0 && list.update(list.get().slice(1)),
  ({ map }, n) => map.put(n, `value ${n}`.repeat(20)),
  ({ map }, n) => map.remove(n),
  ({ map }, n) => range(n).forEach((key) => map.remove(key)),
  ({ map }, n) => n % 4 === 0 && map.keys(),
  ({ values }, n) => values.add(`value ${n}`),
]

function fillState({ list, map, values }) {
  for (const n of range(60)) {
    list.add(`item ${n}`.repeat(20))
    map.put(n, `value ${n}`.repeat(20))
    values.add(`initial value ${n}`)
  }
}

function readState({ value, list, map, values }) {
  return [value.value(), list.get(), map.entries(), values.get()]
}

test.each([
  ['on the heap', undefined, undefined],
  ['with a TTL', undefined, { duration: 12, updateType: 'onReadAndWrite' } as const],
  ['with offloaded collections', 2000, undefined],
])('records that are rolled back leave no trace in state or in its snapshots, %s', async (_, cacheBytes, ttl) => {
  const record = fc.record({
    changes: fc.array(fc.tuple(fc.nat(CHANGES.length - 1), fc.nat(70)), { maxLength: 6 }),
    outcome: fc.constantFrom('commit', 'commit', 'rollBack', 'rollBack', 'unlogged'),
    isLastOfCheckpoint: fc.boolean(),
  })
  const property = fc.asyncProperty(fc.array(record, { maxLength: 25, size: 'max' }), async (records) => {
    const states = {
      value: valueState({ ttl }),
      list: listState({ ttl }),
      map: mapState({ ttl }),
      values: aggregatingState(appendInPlace),
    }
    const actual = await KeyedHarness.start(states, cacheBytes, { minOffloadBytes: 1000 })
    const expected = await KeyedHarness.start(states)
    for (const harness of [actual, expected]) await harness.at('key', fillState)
    for (const { changes, outcome, isLastOfCheckpoint } of records) {
      const applyChanges = (handles) => changes.forEach(([index, n]) => CHANGES[index]!(handles, n))
      actual.now = ++expected.now
      await actual.at('key', (handles) => {
        if (outcome !== 'unlogged') undoLog.begin()
        applyChanges(handles)
        if (outcome === 'rollBack') undoLog.rollBack()
        else undoLog.commit()
      })
      if (outcome !== 'rollBack') await expected.at('key', applyChanges)
      if (isLastOfCheckpoint) actual.checkpoint()
    }
    actual.checkpoint()
    const expectedState = await expected.at('key', readState)
    expect(await actual.at('key', readState)).toEqual(expectedState)
    await actual.restart()
    expect(await actual.at('key', readState)).toEqual(expectedState)
    actual.close()
  })
  await fc.assert(property, { seed: 3, numRuns: Number(process.env['MODEL_RUNS'] ?? 60) })
})
