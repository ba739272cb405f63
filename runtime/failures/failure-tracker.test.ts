import { expect, test } from '@jest/globals'
import { EMPTY_HISTORY, readFailureHistory, writeFailureHistory, type FailureHistory } from './failure-history.ts'
import { FailureTracker } from './failure-tracker.ts'

function createTracker(history: FailureHistory): FailureTracker {
  const restored = readFailureHistory({ parallelism: 1, operators: [], parts: [writeFailureHistory(history, 0)] }, 0)
  return new FailureTracker({ maxFailureRate: 1 }, restored, async () => 10)
}

function createReports(...recordIds: string[]) {
  return recordIds.map((recordId) => ({ recordId, position: recordId, operatorName: 'map', reason: 'poison' }))
}

test.each([
  ['passes once the other subtasks have caught up', [101, 150, 201, 202], undefined],
  ['fails once they process no more', [101, 150, 201, 201], /failed on 101 of its last 201 records/],
])('the rate check of a subtask that is ahead %s', async (_, recordCounts, expectedError) => {
  const remainingCounts = [...recordCounts]
  const tracker = new FailureTracker({ maxFailureRate: 0.5 }, EMPTY_HISTORY, async () => remainingCounts.shift()!)
  const reports = createReports(...Array.from({ length: 101 }, (_, index) => String(index)))
  if (expectedError) await expect(tracker.addFailures(1, reports)).rejects.toThrow(expectedError)
  else await expect(tracker.addFailures(1, reports)).resolves.toHaveLength(101)
  expect(remainingCounts).toEqual([])
})

test('a record whose copies are in flight at a checkpoint gets no second dead letter after a restart', async () => {
  const tracker = createTracker(EMPTY_HISTORY)
  await tracker.addFailures(1, createReports('finished'))
  expect(await tracker.snapshot(1, false)).toBeUndefined()
  await tracker.addFailures(2, createReports('committed'))
  await tracker.addFailures(3, createReports('uncommitted'))

  const restarted = createTracker((await tracker.snapshot(2, true))!)
  expect(await restarted.snapshot(3, true)).toMatchObject({ recordIds: ['committed'] })
  const isFirst = await restarted.addFailures(4, createReports('finished', 'committed', 'uncommitted'))
  expect(isFirst).toEqual([true, false, true])
  expect(await restarted.snapshot(4, false)).toEqual(EMPTY_HISTORY)
})
