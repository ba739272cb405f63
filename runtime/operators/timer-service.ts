import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import type { TimerService } from '../../core/api/process-function.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { OperatorContext } from './operator.ts'

const MAX_TIMERS_AFTER_END = 10_000
const MAX_TRACKED_KEYS = 1000

export function createTimerService(context: OperatorContext, usesTimers: boolean): TimerService {
  const { cursor, clock, keyedState, isChained } = context
  const loopGuard = new TimerLoopGuard()

  function getTimerState(): KeyedState {
    if (usesTimers && cursor.key !== undefined) return keyedState!
    throw new MillraceError('INVALID_JOB', 'timers need a current key and an onTimer handler')
  }

  return {
    currentProcessingTime: () => clock.now(),
    // The input of a chained operator is the output of the chain's head, whose timers emit behind the head's watermark.
    currentWatermark: isChained ? () => cursor.outputWatermark : () => cursor.watermark,
    registerEventTimeTimer(time) {
      if (cursor.watermark === Infinity) loopGuard.countTimer(cursor.key)
      getTimerState().registerTimer('event', time)
    },
    deleteEventTimeTimer: (time) => getTimerState().deleteTimer('event', time),
    registerProcessingTimeTimer: (time) => getTimerState().registerTimer('processing', time),
    deleteProcessingTimeTimer: (time) => getTimerState().deleteTimer('processing', time),
  }
}

/**
 * Once the input has ended every event-time timer is due, so a timer that registers its successor would loop forever.
 * To bound its memory, the guard tracks only the first `MAX_TRACKED_KEYS` keys, and resets them each time the total
 * count has doubled.
 */
class TimerLoopGuard {
  private readonly countsByKey = new Map<Key | undefined, number>()
  private totalCount = 0
  private nextResetCount = MAX_TIMERS_AFTER_END * MAX_TRACKED_KEYS

  countTimer(key: Key | undefined): void {
    const { countsByKey } = this
    if (++this.totalCount === this.nextResetCount) {
      this.nextResetCount *= 2
      countsByKey.clear()
    }
    const count = (countsByKey.get(key) ?? 0) + 1
    if (count > 1 || countsByKey.size < MAX_TRACKED_KEYS) countsByKey.set(key, count)
    if (count <= MAX_TIMERS_AFTER_END) return
    throw new MillraceError(
      'LIMIT_EXCEEDED',
      `it set more than ${MAX_TIMERS_AFTER_END} event-time timers for one key after input ended. Stop repeating a timer when currentWatermark() is Infinity`,
    )
  }
}
