import { describe, expect, test } from '@jest/globals'
import {
  listState,
  mapState,
  operatorListState,
  reducingState,
  unionListState,
  valueState,
} from '../../core/api/state-descriptors.ts'
import { getKeyGroup } from '../key-groups.ts'
import { decodeGroup, readKey } from '../keyed/read-state.ts'
import { OperatorStates } from '../operator/operator-states.ts'
import { failure } from '../test-support/failure.ts'
import { KeyedHarness, MODES, range } from '../test-support/keyed-harness.ts'
import { checkDescriptors, upgradeState } from './index.ts'

const OPTIONS = { allowDroppedState: false, now: 0 }
const createJob = (...operators) => ({ parallelism: 1, operators })
const keyed = (id, descriptors = {}) => ({ id, descriptors, keyed: true })
const serializer = {
  serialize: (value) => Buffer.from(JSON.stringify(value)),
  deserialize: (bytes) => JSON.parse(Buffer.from(bytes).toString()),
}

/** One key with a value, a list that needs chunks, and a timer. */
async function saved(options = {}, cacheBytes?: number) {
  const harness = await KeyedHarness.start({ value: valueState(options), list: listState(options) }, cacheBytes)
  await harness.at('k', ({ value, list }, state) => {
    value.update({ n: 1 })
    list.addAll(range(1000).map((n) => ({ n })))
    state.registerTimer('event', 7)
  })
  harness.checkpoint()
  const restartWith = (next) => harness.restart({ descriptors: { value: valueState(next), list: listState(next) } })
  const read = () => harness.at('k', ({ value, list }) => [value.value(), list.get()[999]])
  return { harness, restartWith, read }
}

describe.each(MODES)('on %s', (_, cacheBytes) => {
  test.each([
    ['the codec', {}, {}],
    ['a serializer', { serializer }, { serializer }],
    ['a new serializer', {}, { serializer }],
  ])('a migration with %s reaches every value, and keeps timers', async (_name, before, after) => {
    const { harness, restartWith, read } = await saved(before, cacheBytes)
    await restartWith({ ...after, version: 3, migrate: (old, from) => ({ ...old, from }) })
    expect(await read()).toEqual([1, 999].map((n) => ({ n, from: 1 })))
    expect(await harness.fire('event', 7)).toEqual([['k', 7]])
  })

  test('with a TTL turned on, values last one TTL from then and are cleaned up', async () => {
    const { harness, restartWith, read } = await saved({}, cacheBytes)
    await harness.advance(1000)
    await restartWith({ ttl: 100 })
    await harness.advance(99)
    expect(await read()).toEqual([{ n: 1 }, { n: 999 }])
    await harness.advance(1)
    await harness.fire('event', 7)
    harness.checkpoint()
    expect(harness.table.values).toEqual([])
  })

  test('with the TTL turned off, values stay', async () => {
    const { harness, restartWith, read } = await saved({ ttl: 100 }, cacheBytes)
    await restartWith({})
    await harness.advance(1000)
    expect(await read()).toEqual([{ n: 1 }, { n: 999 }])
  })

  test('a state can be dropped on request, and its name used for another kind', async () => {
    const { harness } = await saved({}, cacheBytes)
    await harness.restart({ descriptors: { list: listState(), value: mapState() }, allowDroppedState: true })
    expect(await harness.at('k', ({ value, list }) => [value.entries(), list.get().length])).toEqual([[], 1000])
  })
})

test('a migration that fails names operator, state and key', async () => {
  const { restartWith } = await saved()
  const named = (cause) => failure('MIGRATION_FAILED', RegExp(`State 'value' of operator 'op', key 'k'.*${cause}`))
  await expect(restartWith({ version: 2, migrate: (old) => old.a.b })).rejects.toThrow(named('undefined'))
  await expect(restartWith({ version: 2, migrate: () => {} })).rejects.toThrow(named('returned nothing'))
})

test('adding and reordering operators and states rewrites nothing', () => {
  const first = upgradeState(undefined, createJob(keyed('a', { x: valueState() })), OPTIONS)
  const next = upgradeState(first, createJob(keyed('b'), keyed('a', { w: listState(), x: valueState() })), OPTIONS)
  expect(next.rewriteGroup).toBeUndefined()
  expect(next.operators.map(({ keyed: { prefix, states } }) => [prefix, ...states.map(({ name }) => name)])).toEqual([
    [1],
    [0, 'x', 'w'],
  ])
})

test.each([
  [keyed('renamed', { x: valueState() }), /operator 'op', which the job no longer has/],
  [keyed('op', { y: valueState() }), /'x' of operator 'op' is in the checkpoint/],
  [keyed('op', { x: listState() }), /saved as value state, but is now declared as list/],
  [keyed('op', { x: valueState() }), /saved at version 2, but the job has version 1/],
  [keyed('op', { x: valueState({ version: 3 }) }), /Give it migrate/],
  [keyed('op', { x: valueState({ version: 2 }) }), /serializer that the job no longer gives/],
  [{ id: 'op', descriptors: {}, keyed: false }, /no longer follows a keyBy/],
])('incompatible change %# is rejected, with advice', (operator, message) => {
  const before = upgradeState(undefined, createJob(keyed('op', { x: valueState({ version: 2, serializer }) })), OPTIONS)
  const upgrade = () => upgradeState(before, createJob(operator), OPTIONS)
  expect(upgrade).toThrow(failure('INCOMPATIBLE_STATE', message))
  expect(upgrade).toThrow(/--allow-dropped-state/)
})

test('an operator that declares no state may be removed unless it has timers', async () => {
  const harness = await KeyedHarness.start({})
  await harness.at('k', (_, state) => state.registerTimer('event', 1))
  harness.checkpoint()
  const rewrite = (group, allowDroppedState) =>
    upgradeState(harness.upgrade, createJob(), { allowDroppedState, now: 0 }).rewriteGroup(
      group,
      harness.table.rowsOf(group),
    )
  await expect(rewrite(getKeyGroup('k'), false)).rejects.toThrow(failure('INCOMPATIBLE_STATE', /'op'/))
  expect(await rewrite(getKeyGroup('k'), true)).toHaveLength(0)
  expect(await rewrite(getKeyGroup('k') ^ 1, false)).toHaveLength(0)
})

test("the runtime's own states may be added and removed", () => {
  const before = upgradeState(undefined, createJob(keyed('op', { $watermark: operatorListState() })), OPTIONS)
  expect(upgradeState(before, createJob(keyed('op')), OPTIONS).operators[0].states).toEqual([])
})

test.each([
  [valueState, /must be declared by a call/],
  [valueState({ tll: '1h' }), /no option 'tll'/],
  [valueState({ ttl: 0 }), /longer than zero/],
  [valueState({ ttl: { duration: '1h', updateType: 'onRead' } }), /updateType must be one of/],
  [valueState({ version: 1.5 }), /version must be a whole number/],
  [valueState({ serializer: { serialize: String } }), /deserialize must be a function/],
  [reducingState(), /reduce must be a function/],
  [operatorListState({ ttl: '1h' }), /no option 'ttl'/],
])('wrong declaration %# is rejected', (descriptor, message) => {
  expect(() => checkDescriptors('op', { x: descriptor })).toThrow(message)
})

test("committed state can be read without the job's code", async () => {
  const { harness } = await saved({ ttl: 100 })
  const [schema] = harness.upgrade.operators
  const states = { value: { n: 1 }, list: range(1000).map((n) => ({ n })) }
  expect(await readKey(schema, 'k', harness.table.read)).toEqual(states)
  expect(await readKey(schema, 'other', harness.table.read)).toBeUndefined()
  expect([...decodeGroup(schema, harness.table.rowsOf(getKeyGroup('k')))]).toEqual([['k', states]])
})

test("the runtime's own operator state may be added or dropped, also with its operator", () => {
  const source = (descriptors) => ({ id: 'source', descriptors, keyed: false })
  const withWatermarks = createJob(source({ $watermarks: unionListState() }))
  const added = upgradeState(upgradeState(undefined, createJob(source({})), OPTIONS), withWatermarks, OPTIONS)
  const descriptors = withWatermarks.operators[0].descriptors
  const states = new OperatorStates({ operatorId: 'source', subtask: 0, descriptors, parts: [] })
  ;(states.handles.$watermarks as any).add({ partition: 'readings-0', watermark: 7 })
  const checkpoint = { ...added, parts: states.snapshot() }
  expect(upgradeState(checkpoint, withWatermarks, OPTIONS).parts).toHaveLength(1)
  for (const job of [createJob(source({})), createJob()])
    expect(upgradeState(checkpoint, job, OPTIONS).parts).toEqual([])
})
