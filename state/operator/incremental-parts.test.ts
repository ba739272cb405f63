import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { broadcastState, operatorListState } from '../../core/api/state-descriptors.ts'
import { openCommitted } from '../checkpoint-store/committed.ts'
import { CheckpointFixture } from '../checkpoint-store/test-support/fixture.ts'
import { decodePart } from '../keyed/read-state.ts'
import { range } from '../test-support/keyed-harness.ts'
import { getSubtaskParts, upgradeState } from '../migration/index.ts'
import { OperatorStates } from './operator-states.ts'

const descriptors = { rules: broadcastState(), log: operatorListState() }
const job = { parallelism: 1, operators: [{ id: 'op', descriptors, keyed: false }] }
const upgrade = (saved) => upgradeState(saved, job, { allowDroppedState: false, now: 0 })
const createRule = (id) => ({ [`field${id % 3}`]: String(id).padEnd(40, '.') })

async function startJob(fixture: CheckpointFixture) {
  const { checkpointStore, claim } = await fixture.start({ upgrade })
  const parts = getSubtaskParts(upgrade(claim.saved), 0)
  const states = new OperatorStates({ operatorId: 'op', subtask: 0, descriptors, parts })
  states.broadcastWritable = true
  let id = claim.checkpointId
  async function checkpoint() {
    const { bytes } = await checkpointStore.commit(++id, [{ parts: states.snapshot(), changes: [] }])
    checkpointStore.markApplied(id)
    return bytes
  }
  return { ...(states.handles as any), checkpoint }
}

test('the checkpoint of one changed rule does not grow with the number of rules', async () => {
  const fixture = new CheckpointFixture()
  const { rules, checkpoint } = await startJob(fixture)
  for (const id of range(50_000)) rules.put(id, createRule(id))
  expect(await checkpoint()).toBeGreaterThan(2_000_000)
  let totalBytes = 0
  for (const id of range(1000)) {
    rules.put(id, createRule(id + 1))
    totalBytes += await checkpoint()
  }
  expect(totalBytes / 1000).toBeLessThan(4096)
  expect((await fixture.files()).length).toBeLessThan(12)

  for (const id of range(49_000)) rules.remove(id)
  await checkpoint()
  await checkpoint()
  expect(await fixture.size()).toBeLessThan(100_000)
})

test('any series of changes, checkpoints and restarts restores the same entries in the same order', async () => {
  const action = fc.constantFrom('put', 'put', 'put', 'remove', 'append', 'clear', 'restart')
  const step = fc.tuple(action, fc.nat(1000), fc.constantFrom(1, 1, 5, 60, 600))
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
      const fixture = new CheckpointFixture()
      let running = await startJob(fixture)
      const expected = { rules: new Map(), log: [] as unknown[] }
      for (const [index, [name, firstId, count]] of steps.entries()) {
        if (name === 'restart') running = await startJob(fixture)
        if (name === 'clear') for (const rules of [running.rules, expected.rules]) rules.clear()
        for (const id of range(count).map((offset) => firstId + offset)) {
          const rule = createRule(id + index)
          if (name === 'put') running.rules.put(id, expected.rules.set(id, rule).get(id))
          if (name === 'remove' && expected.rules.delete(id)) running.rules.remove(id)
          if (name === 'append' && expected.log.push(rule)) running.log.add(rule)
        }
        await running.checkpoint()
        const { saved } = await openCommitted(fixture.directory)
        const found = saved.parts.map((part) => [...decodePart(part, saved.operators[0])])
        expect(JSON.stringify(found)).toBe(JSON.stringify([[...expected.rules], expected.log]))
      }
    }),
    { seed: 14, numRuns: 25 },
  )
})
