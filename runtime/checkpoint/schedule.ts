import { IDLE_COMMIT_INTERVAL_MS } from '../../state/checkpoint-store/ownership/liveness.ts'
import { CheckpointNeed, type SubtaskStatus } from '../task/protocol.ts'
import type { CheckpointSummary } from './coordinator.ts'

export interface CheckpointTiming {
  readonly interval: number
  readonly minPause: number
  readonly timeout: number
}

/** The longest time from the end of one checkpoint to the start of the next. */
export function getMaxPauseMs({ interval, minPause }: CheckpointTiming): number {
  return Math.max(interval, minPause, IDLE_COMMIT_INTERVAL_MS)
}

/** When the next checkpoint is due, by `performance.now()`. */
export function getNextCheckpointTime(
  statuses: readonly SubtaskStatus[],
  last: CheckpointSummary,
  { interval, minPause }: CheckpointTiming,
): number {
  const need = Math.max(CheckpointNeed.none, ...statuses.map((status) => status.need))
  const caughtUp = !statuses.some((status) => status.isBehind)
  const isUrgent = need === CheckpointNeed.now || (need === CheckpointNeed.whenCaughtUp && caughtUp)
  const delayMs = need === CheckpointNeed.none ? Math.max(interval, IDLE_COMMIT_INTERVAL_MS) : interval
  const startTime = last.monotonicTime
  // Counted from the barrier's end, or snapshots that take as long as the interval would leave no time for records.
  return Math.max(startTime + last.duration + minPause, isUrgent ? 0 : startTime + last.barrierDuration + delayMs)
}
