import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { operatorListState, unionListState } from '../../core/api/state-descriptors.ts'
import { OperatorStates } from '../operator/operator-states.ts'
import { range } from '../test-support/keyed-harness.ts'
import { checkDescriptors, getSubtaskParts, upgradeState } from './index.ts'

const OPTIONS = { allowDroppedState: false, now: 0 }
const BY_VALUE = { weight: (element) => element }

/** Saves `lists` in the operator 'source', and `consumerLists` in the operator that it feeds. */
function save(lists, options = {}, consumerLists = []) {
  const descriptors = { list: operatorListState(options) }
  const operators = ['source', 'consumer'].map((id) => ({ id, descriptors, keyed: false }))
  const parts = lists.flatMap((list, subtask) =>
    operators.flatMap(({ id }) => {
      const states = new OperatorStates({ operatorId: id, subtask, descriptors, parts: [] })
      states.handles.list.update(id === 'source' ? list : (consumerLists[subtask] ?? []))
      return states.snapshot()
    }),
  )
  return { ...upgradeState(undefined, { parallelism: lists.length, operators }, OPTIONS), parts }
}

function restore(saved, parallelism, options, job = {}) {
  const descriptors = { list: operatorListState(options) }
  const operators = [
    { id: 'source', descriptors, keyed: false, forwardConsumerIds: ['consumer'] },
    { id: 'consumer', descriptors, keyed: false },
  ]
  const upgrade = upgradeState(saved, { parallelism, operators, ...job }, OPTIONS)
  const readLists = (operatorId) =>
    range(parallelism).map((subtask) =>
      new OperatorStates({
        operatorId,
        subtask,
        descriptors,
        parts: getSubtaskParts(upgrade, subtask),
      }).handles.list.get(),
    )
  return { upgrade, lists: readLists('source'), consumerLists: readLists('consumer') }
}

const sum = (list) => list.reduce((total, weight) => total + weight, 0)
const getMaxLoad = (lists) => Math.max(...lists.map(sum))
const toSorted = (lists) => lists.flat().sort((a, b) => a - b)
const arbitraryLists = fc.array(fc.array(fc.oneof(fc.nat(3), fc.nat(1000))), { minLength: 1, maxLength: 5 })
const arbitraryParallelism = fc.integer({ min: 1, max: 6 })

test('a restore keeps each element once, bounds the highest load, and a second restore moves nothing', async () => {
  await fc.assert(
    fc.property(arbitraryLists, arbitraryParallelism, (initial, parallelism) => {
      const { upgrade, lists } = restore(save(initial), parallelism, BY_VALUE)
      expect(toSorted(lists)).toEqual(toSorted(initial))
      const bound = sum(initial.flat()) / parallelism + Math.max(0, ...initial.flat()) * (1 - 1 / parallelism)
      const isRescaled = parallelism !== initial.length
      expect(getMaxLoad(lists)).toBeLessThanOrEqual((isRescaled ? bound : bound / 0.9) + 1e-6)
      if (!isRescaled) expect(getMaxLoad(lists)).toBeLessThanOrEqual(getMaxLoad(initial))
      const again = restore(upgrade, parallelism, BY_VALUE)
      expect([again.lists, again.upgrade.hasMovedElements]).toEqual([lists, false])
    }),
    { seed: 6 },
  )
})

test('elements of weight 0 are assigned as those with no weight are', async () => {
  await fc.assert(
    fc.property(arbitraryLists, arbitraryParallelism, (initial, parallelism) => {
      const roundRobin = range(parallelism).map((subtask) =>
        initial.flat().filter((_, index) => index % parallelism === subtask),
      )
      for (const options of [{}, { weight: () => 0 }])
        expect(restore(save(initial), parallelism, options).lists).toEqual(
          parallelism === initial.length ? initial : roundRobin,
        )
    }),
    { seed: 7 },
  )
})

test('at an unchanged parallelism, elements move only for a gain of over a tenth', () => {
  const skewed = restore(
    save([
      [50, 50],
      [1, 1],
    ]),
    2,
    BY_VALUE,
  )
  expect([skewed.lists.map(sum), skewed.upgrade.hasMovedElements]).toEqual([[51, 51], true])
  const even = [
    [27, 27],
    [24, 24],
  ]
  expect(restore(save(even), 2, BY_VALUE).lists).toEqual(even)
})

test('elements stay in a cluster subtask, and while an operator that they feed has elements', () => {
  const skewed = [
    [50, 50],
    [1, 1],
  ]
  expect(restore(save(skewed), 2, BY_VALUE, { isOneSubtask: true }).lists).toEqual(skewed)
  expect(restore(save(skewed, {}, [[7]]), 2, BY_VALUE).lists).toEqual(skewed)
  expect(restore(save(skewed, {}, [[7]]), 3, BY_VALUE).lists).toEqual([[50], [50], [1, 1]])
})

test('the heaviest elements of two lists go to different subtasks', () => {
  const { lists, consumerLists } = restore(save([[9]], {}, [[8]]), 2, BY_VALUE)
  expect([lists, consumerLists]).toEqual([
    [[9], []],
    [[], [8]],
  ])
})

test('weight gets the deserialized and migrated element', () => {
  const serializer = {
    serialize: (value) => Buffer.from(JSON.stringify(value)),
    deserialize: (bytes) => JSON.parse(Buffer.from(bytes)),
  }
  const options = { serializer, version: 2, migrate: (size) => ({ size }), weight: ({ size }) => size }
  const { lists } = restore(save([[1, 5, 2]], { serializer }), 2, options)
  expect(lists).toEqual([[{ size: 5 }], [{ size: 1 }, { size: 2 }]])
})

test.each([-1, NaN, Infinity, '3', undefined])('a weight of %p is refused', (weight) => {
  expect(() => restore(save([[1, weight]]), 2, BY_VALUE)).toThrow(/'list'.*element at index 1: it must return a finite/)
})

test('only an operator list takes a weight, which must be a function', () => {
  expect(() => checkDescriptors('op', { list: operatorListState({ weight: 3 }) })).toThrow('weight must be a function')
  expect(() => checkDescriptors('op', { list: unionListState(BY_VALUE) })).toThrow("no option 'weight'")
})
