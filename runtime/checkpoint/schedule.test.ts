import { expect, test } from '@jest/globals'
import { CheckpointNeed, type SubtaskStatus } from '../task/protocol.ts'
import { getNextCheckpointTime } from './schedule.ts'

const LAST = { id: 1, time: Date.now(), monotonicTime: 0, duration: 50, barrierDuration: 20, bytes: 0 }
const { none, whenCaughtUp, now } = CheckpointNeed

test.each([
  ['an idle job', { need: none, isBehind: false }, 10, 10_020],
  ['waiting output behind a backlog', { need: whenCaughtUp, isBehind: true }, 10, 1020],
  ['waiting output with the sources caught up', { need: whenCaughtUp, isBehind: false }, 10, 60],
  ['a full cache', { need: now, isBehind: true }, 10, 60],
  ['a full cache, and a long minimum pause', { need: now, isBehind: true }, 5000, 5050],
])('the next checkpoint of %s', (_, status, minPause, due) => {
  expect(getNextCheckpointTime([status as SubtaskStatus], LAST, { interval: 1000, minPause, timeout: 1 })).toBe(due)
})
