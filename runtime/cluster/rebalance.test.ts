import { expect, test } from '@jest/globals'
import type { Generation } from './generations.ts'
import { decideRebalance, type MemberSubscription, type Subscription } from './rebalance.ts'

const dataflow = { parallelism: 2, steps: ['one'], queues: [], replicas: [] }
const open: Generation = { record: 3, id: 'a', phase: 'open', dataflow, lineage: { id: 'l' } }
const storageView = { location: 'shared', generation: open, probe: 'p', probesSeen: ['p'] }

function createSubscription(
  overrides: Partial<MemberSubscription> = {},
  view: Partial<Subscription> = {},
): Subscription {
  const idle = { dataflow, running: [], isEstablished: true, isBusy: false, finished: { record: 3, subtasks: [] } }
  return { ...storageView, ...view, member: { ...idle, ...overrides } }
}

const summarizeAssignments = (...subscriptions: Subscription[]) =>
  decideRebalance(subscriptions).map(({ refusal, hasEnded, task, subtasks }) => refusal ?? hasEnded ?? task ?? subtasks)

test('a new member with other storage is rejected even if it is first, and its generation is ignored', () => {
  const elsewhere = { location: 'local', probe: 'q', probesSeen: ['q'], generation: { ...open, record: 9 } }
  const subscriptions = [
    createSubscription({ isEstablished: false }, elsewhere),
    createSubscription({ running: [0, 1] }),
  ]
  expect(summarizeAssignments(...subscriptions)).toEqual([expect.stringContaining('local, is not shared'), [0, 1]])
  expect(decideRebalance(subscriptions)[1]!.generation).toBe(open)
})

test('a new member with another savepoint is rejected', () => {
  expect(
    summarizeAssignments(
      createSubscription({ running: [0, 1] }),
      createSubscription({ isEstablished: false, savepointId: 's' }),
    ),
  ).toEqual([[0, 1], expect.stringContaining('savepoint')])
})

test('a pause stops all subtasks, has one member drain, and lasts until the observer leaves', () => {
  const observer = { ...storageView, wantsPause: true }
  const drained = { generation: { ...open, record: 5, phase: 'drained' as const } }
  expect(summarizeAssignments(createSubscription({ running: [0] }), createSubscription(), observer)).toEqual([
    [],
    [],
    [],
  ])
  expect(summarizeAssignments(createSubscription(), createSubscription(), observer)).toEqual(['drain', [], []])
  expect(summarizeAssignments(createSubscription({ isBusy: true }), createSubscription(), observer)).toEqual([
    [],
    [],
    [],
  ])
  expect(summarizeAssignments(createSubscription({}, drained), createSubscription(), observer)).toEqual([[], [], []])
  expect(summarizeAssignments(createSubscription({}, drained), createSubscription())).toEqual(['cut', []])
})

test('the job ends when every subtask has, and a later start begins with a reconfiguration', () => {
  const withFinished = (...subtasks: number[]) => ({ finished: { record: 3, subtasks } })
  const ended = { generation: { ...open, record: 4, phase: 'ended' as const } }
  expect(summarizeAssignments(createSubscription(withFinished(0)), createSubscription({ running: [1] }))).toEqual([
    [],
    [1],
  ])
  expect(summarizeAssignments(createSubscription(withFinished(0)), createSubscription(withFinished(1)))).toEqual([
    'end',
    [],
  ])
  expect(summarizeAssignments(createSubscription(withFinished(0, 1), ended), createSubscription())).toEqual([
    true,
    true,
  ])
  expect(summarizeAssignments(createSubscription({ finished: { record: -1, subtasks: [] } }, ended))).toEqual(['cut'])
})
