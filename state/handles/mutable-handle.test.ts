import { describe, expect, test } from '@jest/globals'
import { mutableState, valueState } from '../../core/api/state-descriptors.ts'
import { checkDescriptors } from '../migration/index.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'
import { undoLog } from '../undo/undo-log.ts'

class Tally {
  constructor(public counts: number[]) {}
}

const serializer = {
  serialize: ({ counts }: Tally) => Buffer.from(JSON.stringify(counts)),
  deserialize: (bytes: Uint8Array) => new Tally(JSON.parse(Buffer.from(bytes).toString())),
}
const readCounts = ({ tally }) => tally.peek()?.counts

describe.each(MODES)('mutable state on %s', (_, cacheBytes) => {
  test('keeps changes in place up to the last checkpoint, across a rescale', async () => {
    const harness = await KeyedHarness.start({ tally: mutableState({ serializer }) }, cacheBytes)
    const keys = range(200)
    expect(await harness.at(0, ({ tally }) => tally.modify())).toBeUndefined()
    await harness.each(keys, ({ tally }, _, key) => tally.set(new Tally([key])))
    harness.checkpoint()
    await harness.each(keys, ({ tally }, _, key) => (key === 0 ? tally.clear() : tally.modify().counts.push(1)))
    harness.checkpoint()
    await harness.each(keys, ({ tally }) => tally.modify()?.counts.push(2))
    await harness.restart({ parallelism: 2 })
    expect(await harness.each(keys, readCounts)).toEqual(keys.map((key) => (key === 0 ? undefined : [key, 1])))
    expect(harness.checkpoint()).toBe(0)
  })

  test('replaces value state that has the same serializer, and can be migrated', async () => {
    const harness = await KeyedHarness.start({ tally: valueState({ serializer }) }, cacheBytes)
    await harness.at('a', ({ tally }) => tally.update(new Tally([1])))
    harness.checkpoint()
    const migrate = ({ counts }: Tally) => new Tally([...counts, 2])
    await harness.restart({ descriptors: { tally: mutableState({ serializer, version: 2, migrate }) } })
    expect(await harness.at('a', readCounts)).toEqual([1, 2])
  })
})

test('outside strict mode, modify prevents a rollback, and peek does not', async () => {
  const harness = await KeyedHarness.start({ tally: mutableState({ serializer }) })
  const canRollBack = await harness.at('a', ({ tally }) => {
    tally.set(new Tally([]))
    undoLog.begin()
    return ['peek', 'modify'].map((method) => tally[method]() && undoLog.isActive)
  })
  expect(canRollBack).toEqual([true, false])
})

test.each([
  [{}, /serialize must be a function/],
  [{ serializer, ttl: 1000 }, /ttl/],
])('the options %j are refused', (options: any, message) => {
  expect(() => checkDescriptors('op', { tally: mutableState(options) })).toThrow(message)
})
