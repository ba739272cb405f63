import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import type { Key } from '../../core/spi/state.ts'
import { listKeyGroups } from '../key-groups.ts'
import { getSubtaskParts, upgradeState } from '../migration/index.ts'
import { OperatorStates } from '../operator/operator-states.ts'
import { createKeyGroupSelector } from '../partition-groups.ts'
import { KeyPageBuilder } from './key-page.ts'
import { ReplayFilter } from './replay-filter.ts'
import { SweepLog, sweepStates } from './sweep-log.ts'
import { getKeyRank, RANK_END } from './sweep-order.ts'
import { isInSweepRange } from './sweep-range.ts'

test('pages of bounded size list each key once, in order of rank', async () => {
  const keyArbitrary = fc.oneof(fc.string(), fc.integer(), fc.bigInt(), fc.constantFrom('costarring', 'liquid'))
  await fc.assert(
    fc.property(fc.array(keyArbitrary, { maxLength: 200, size: 'max' }), (keys) => {
      const listed: Key[] = []
      for (let rank = 0; rank < RANK_END;) {
        const builder = new KeyPageBuilder(rank, 1000)
        for (const key of [...keys, ...keys]) builder.add(key)
        const page = builder.build()
        expect(page.ranks).toEqual(page.keys.map(getKeyRank))
        expect(new Set(page.ranks).size).toBeLessThan(16)
        listed.push(...page.keys)
        rank = page.endRank
      }
      expect(listed.map(getKeyRank)).toEqual([...new Set(keys)].map(getKeyRank).toSorted((a, b) => a - b))
      expect(new Set(listed)).toEqual(new Set(keys))
    }),
    { seed: 1, numRuns: 50 },
  )
})

test('a record that is read again after a cluster is merged sweeps only the key groups that had not seen it', () => {
  const saved = [5, 7].map((position, subtask) => {
    const filter = new ReplayFilter(listKeyGroups(subtask, 2), [], true)
    filter.admitRecord('rules-0', position)
    return structuredClone(filter.snapshot())
  })
  const merged = new ReplayFilter(listKeyGroups(0, 1), saved, false)
  expect(merged.admitRecord('rules-1', 0)).toEqual([{ firstGroup: 0, lastGroup: 127 }])

  const task = new ReplayFilter(listKeyGroups(1, 4).concat(listKeyGroups(2, 4)), [merged.snapshot()], true)
  expect([6, 7, 7, 8].map((position) => task.admitRecord('rules-0', position))).toEqual([
    [{ firstGroup: 32, lastGroup: 63 }],
    [{ firstGroup: 32, lastGroup: 63 }],
    [{ firstGroup: 32, lastGroup: 63 }],
    [{ firstGroup: 32, lastGroup: 95 }],
  ])
  // As after the offsets are reset.
  expect(task.admitRecord('rules-0', 0)).toEqual([{ firstGroup: 32, lastGroup: 95 }])
})

test("a cluster's task that restarts does not compare its position with that of subtask 0", () => {
  const filters = [0, 1].map((subtask) => new ReplayFilter(listKeyGroups(subtask, 2), [], true))
  filters[1]!.admitRecord('rules-0', 9)
  const restarted = new ReplayFilter(
    listKeyGroups(1, 2),
    filters.map((filter) => filter.snapshot()),
    true,
  )
  expect(restarted.admitRecord('rules-0', 0)).toEqual([{ firstGroup: 64, lastGroup: 127 }])
})

test.each([true, false])(
  'a key gets the sweep of a replayed record once if the partitioning changes (pending sweeps: %s)',
  (hasPendingSweeps) => {
    const partitioning = { partitioner: 'murmur2', partitionCount: 4 } as const
    const upgrade = (saved, keyPartitioning) => {
      const operators = [{ id: 'detect', descriptors: sweepStates, keyed: true, keyPartitioning }]
      return upgradeState(saved, { parallelism: 2, operators }, { allowDroppedState: false, now: 0 })
    }
    const valuesByKey = new Map(Array.from({ length: 200 }, (_, key) => [key, [] as unknown[]]))
    const runSubtasks = (saved, positionsBySubtask, finishesSweeps) => {
      const selectGroup = createKeyGroupSelector(saved.operators[0].keyed.partitioning)
      const parts = positionsBySubtask.flatMap((positions, subtask) => {
        const options = { operatorId: 'detect', subtask, descriptors: sweepStates }
        const states = new OperatorStates({ ...options, parts: getSubtaskParts(saved, subtask) })
        const log = new SweepLog(states.handles as any, listKeyGroups(subtask, 2), false)
        for (const value of positions) log.add({ value, timestamp: 0, watermark: 0 }, 'rules-0', value, true)
        if (finishesSweeps) {
          for (const [key, values] of valuesByKey)
            for (const sweep of log.sweeps) if (isInSweepRange(sweep, key, selectGroup(key))) values.push(sweep.value)
          log.removeThrough(log.sequence)
        }
        log.snapshot()
        return states.snapshot()
      })
      return { ...saved, parts }
    }
    // The second task of a cluster is two records ahead of the first, from whose position the merged job resumes.
    const first = runSubtasks(upgrade(undefined, undefined), [[5], [5, 6, 7]], !hasPendingSweeps)
    const second = runSubtasks(upgrade(first, partitioning), [[6], [6]], !hasPendingSweeps)
    runSubtasks(
      upgrade(second, { ...partitioning, partitionCount: 6 }),
      [
        [7, 8],
        [7, 8],
      ],
      true,
    )
    expect(new Set(valuesByKey.values().map(String))).toEqual(new Set(['5,6,7,8']))
  },
)
