/** A source of time, in milliseconds. */
export interface Clock {
  now(): number
  /** Calls `callback` at about `time`, possibly early. Returns a function that cancels the call. */
  schedule(time: number, callback: () => void): () => void
  /** The clock that measures elapsed time. It is never set back or forward. */
  readonly monotonic: Clock
}

const MAX_TIMEOUT_MS = 2 ** 31 - 1
/** A wall-clock timer fires at least this often, so that its owner detects a clock that was set forward. */
const MAX_WALL_CLOCK_TIMEOUT_MS = 1000

function scheduleAfter(delayMs: number, callback: () => void): () => void {
  const timer = setTimeout(callback, Math.max(0, Math.ceil(delayMs)))
  return () => clearTimeout(timer)
}

/** The time of `performance.now()`. */
export const monotonicClock: Clock = {
  now: () => performance.now(),
  schedule: (time, callback) => scheduleAfter(Math.min(time - performance.now(), MAX_TIMEOUT_MS), callback),
  get monotonic() {
    return monotonicClock
  },
}

/** Processing time, in epoch milliseconds. */
export const systemClock: Clock = {
  now: () => Date.now(),
  schedule: (time, callback) => scheduleAfter(Math.min(time - Date.now(), MAX_WALL_CLOCK_TIMEOUT_MS), callback),
  monotonic: monotonicClock,
}

/**
 * A single timer that is cheap to reschedule. It may fire early, so its owner must check the time and reschedule it.
 */
export class Alarm {
  private time = Infinity
  private cancel: (() => void) | undefined

  constructor(
    private readonly clock: Clock,
    private readonly callback: () => void,
  ) {}

  /** Ensures that the callback runs no later than `time`. */
  scheduleBy(time: number): void {
    if (time >= this.time) return
    this.clear()
    this.time = time
    this.cancel = this.clock.schedule(time, () => {
      this.time = Infinity
      this.callback()
    })
  }

  clear(): void {
    this.cancel?.()
    this.time = Infinity
  }
}
