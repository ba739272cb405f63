import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { broadcastState, operatorListState, unionListState } from '../../core/api/state-descriptors.ts'
import { decodePart } from '../keyed/read-state.ts'
import { failure } from '../test-support/failure.ts'
import { range } from '../test-support/keyed-harness.ts'
import { getSubtaskParts, upgradeState } from '../migration/index.ts'
import { OperatorStates } from './operator-states.ts'

const DESCRIPTORS = { list: operatorListState(), union: unionListState(), rules: broadcastState() }
const OPTIONS = { allowDroppedState: false, now: 0 }

function restore(saved, parallelism, descriptors = DESCRIPTORS) {
  const upgrade = upgradeState(saved, { parallelism, operators: [{ id: 'op', descriptors, keyed: false }] }, OPTIONS)
  const subtasks = range(parallelism).map(
    (subtask) =>
      new OperatorStates({ operatorId: 'op', subtask, descriptors, parts: getSubtaskParts(upgrade, subtask) }),
  )
  return {
    upgrade,
    subtasks,
    lists: (name) => subtasks.map(({ handles }) => handles[name].get()),
    save: () => ({ ...upgrade, parts: subtasks.flatMap((states) => states.snapshot()) }),
  }
}

function savedWith(name, lists) {
  const job = restore(undefined, lists.length)
  job.subtasks.forEach(({ handles }, subtask) => handles[name].update(lists[subtask]))
  return job.save()
}

function writable() {
  const job = restore(undefined, 2)
  job.subtasks[0].broadcastWritable = true
  return { ...job, states: job.subtasks[0] }
}

const PAIRS = range(3).map((n) => [2 * n + 1, 2 * n + 2])

test('an operator list is redistributed round-robin, and does not move at the same parallelism', () => {
  expect(restore(savedWith('list', PAIRS), 2).lists('list').map(String)).toEqual(['1,3,5', '2,4,6'])
  expect(restore(savedWith('list', PAIRS), 3).lists('list')).toEqual(PAIRS)
})

test('any series of rescales keeps each element once', async () => {
  const lists = fc.array(fc.array(fc.integer()), { minLength: 1 })
  await fc.assert(
    fc.property(lists, fc.array(fc.integer({ min: 1, max: 9 })), (initial, sizes) => {
      const saved = sizes.reduce((last, size) => restore(last, size).save(), savedWith('list', initial))
      const sorted = (found) => found.flat().sort((a, b) => a - b)
      expect(sorted(restore(saved, 2).lists('list'))).toEqual(sorted(initial))
    }),
    { seed: 3 },
  )
})

test('every subtask gets the union, which does not multiply when no barrier comes between restores', () => {
  const { upgrade } = restore(savedWith('union', PAIRS), 2)
  expect(restore(upgrade, 4).lists('union')).toEqual(range(4).map(() => PAIRS.flat()))
})

test('one subtask saves broadcast state, and all restore it', () => {
  const { states, save } = writable()
  states.handles.rules.putAll({ a: 1 })
  const saved = save()
  const parts = saved.parts.filter(({ name }) => name === 'rules')
  expect(parts.map((part) => decodePart(part, saved.operators[0]))).toEqual([new Map([['a', 1]])])
  expect(restore(saved, 3).subtasks.map(({ readonlyBroadcast }) => readonlyBroadcast.rules.get('a'))).toEqual([1, 1, 1])
})

test('a snapshot holds only what changed', () => {
  const [states] = restore(undefined, 1).subtasks
  const changed = () => states.snapshot().map(({ name }) => name)
  expect(changed()).toEqual(['list', 'union', 'rules'])
  states.handles.list.update([1])
  expect(changed()).toEqual(['list'])
  states.handles.list.update([1])
  expect(changed()).toEqual([])
})

test('broadcast state cannot be changed through a reader, a leaked handle or a value', () => {
  const { states } = writable()
  const rule = { limits: [1], blocked: new Set(['x']) }
  states.handles.rules.putAll({ rule, dated: { at: new Date(1) } })
  const { rules } = states.readonlyBroadcast
  const readOnly = failure('INVALID_JOB', /State 'rules' of operator 'op' is read-only/)
  expect(() => rules.remove('absent')).toThrow(readOnly)
  expect(() => rules.get('rule').blocked.add('y')).toThrow(readOnly)
  expect(() => rules.get('rule').limits.push(2)).toThrow(/not extensible/)
  rules.get('dated').at.setTime(2)
  states.broadcastWritable = false
  expect(() => states.handles.rules.clear()).toThrow(readOnly)
  expect(rules.values()).toEqual([rule, { at: new Date(1) }])
})

test('elements are migrated before they are redistributed', () => {
  const list = operatorListState({ version: 2, migrate: (old) => old * 10 })
  const job = restore(savedWith('list', PAIRS), 1, { ...DESCRIPTORS, list })
  expect(job.lists('list')).toEqual([[10, 20, 30, 40, 50, 60]])
})

test('an operator may be removed only if its state was empty', () => {
  const without = (saved) => upgradeState(saved, { parallelism: 1, operators: [] }, OPTIONS)
  expect(without(savedWith('list', [[]])).parts).toEqual([])
  expect(() => without(savedWith('list', [[1]]))).toThrow(failure('INCOMPATIBLE_STATE', /'op'.*--allow-dropped-state/))
})
