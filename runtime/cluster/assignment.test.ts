import { expect, test } from '@jest/globals'
import * as fc from 'fast-check'
import { assignSubtasks } from './assignment.ts'

const rebalance = (parallelism: number, assignments: number[][]) =>
  assignSubtasks(
    parallelism,
    assignments.map((running) => ({ running, isEstablished: true })),
  )

const layouts = fc.integer({ min: 1, max: 8 }).chain((members) =>
  // Each subtask's holder, where -1 is nobody.
  fc.array(fc.integer({ min: -1, max: members - 1 }), { minLength: 1, maxLength: 40 }).map((owners) => ({
    parallelism: owners.length,
    assignments: Array.from({ length: members }, (_, member) =>
      [...owners.keys()].filter((subtask) => owners[subtask] === member),
    ),
  })),
)

test('two rebalances reach a balanced assignment, which a third does not change', async () => {
  await fc.assert(
    fc.property(layouts, ({ parallelism, assignments }) => {
      const balanced = rebalance(parallelism, rebalance(parallelism, assignments))
      const sizes = balanced.map((assignment) => assignment.length)
      expect(balanced.flat().toSorted((a, b) => a - b)).toEqual([...Array(parallelism).keys()])
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1)
      expect(rebalance(parallelism, balanced).map((assignment) => new Set(assignment))).toEqual(
        balanced.map((assignment) => new Set(assignment)),
      )
    }),
    { seed: 1 },
  )
})

test('no member is given a subtask that another still runs, and none both loses and gains', async () => {
  await fc.assert(
    fc.property(layouts, ({ parallelism, assignments }) => {
      const next = rebalance(parallelism, assignments)
      const balanced = rebalance(parallelism, next)
      assignments.forEach((assignment, member) => {
        const others = assignments.filter((other) => other !== assignment).flat()
        expect(next[member]!.filter((subtask) => others.includes(subtask))).toEqual([])
        const kept = balanced[member]!.filter((subtask) => assignment.includes(subtask))
        expect(kept).toHaveLength(Math.min(assignment.length, balanced[member]!.length))
      })
    }),
    { seed: 2 },
  )
})

test('a member that was removed from the group keeps only the subtasks that were not reassigned', () => {
  const rejoined = { running: [0, 1], isEstablished: false }
  expect(assignSubtasks(4, [{ running: [0, 2], isEstablished: true }, rejoined])).toEqual([
    [0, 2],
    [1, 3],
  ])
})

test('members beyond the number of subtasks stand by', () => {
  expect(rebalance(2, [[], [1], [0]])).toEqual([[], [1], [0]])
})
