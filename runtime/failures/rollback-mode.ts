import { hasCode } from '../../core/util/errors.ts'

// Two kinds of failure cost too much to prepare for at each record: a throw after a `mutableState` was changed in place,
// and a value that cannot be stored in a large accumulator. At such a failure the job returns to its last checkpoint and
// processes the records again in strict mode, in which it copies and checks these values for each record.

/** How long strict mode lasts after the start of an attempt, and after each failed record. */
export const STRICT_MODE_MS = 60_000

/** Whether a subtask is in strict mode. */
export class RollbackMode {
  isStrict: boolean
  private deadline: number | undefined

  /** `strictModeMs` is 0 for an attempt that does not use strict mode. */
  constructor(private readonly strictModeMs: number) {
    this.isStrict = strictModeMs > 0
  }

  onFailure(): void {
    this.deadline = undefined
  }

  onCheckpoint(): void {
    const now = performance.now()
    this.isStrict &&= now < (this.deadline ??= now + this.strictModeMs)
  }
}

/** Decides which attempts of a job with `onError` use strict mode. */
export class StrictModeSchedule {
  /** For the next attempt. */
  strictModeMs = 0
  /** Until then, every subtask is in strict mode. */
  private deadline = -Infinity

  /** Call before the first checkpoint of each attempt, from which the subtasks count. */
  onAttemptOpened(): void {
    this.deadline = performance.now() + this.strictModeMs
    this.strictModeMs = 0
  }

  /** Returns whether a replay in strict mode may turn `error` into a dead letter. If so, the next attempt is one. */
  requestReplay(error: unknown): boolean {
    const hasFailedInStrictMode = this.strictModeMs > 0 || performance.now() < this.deadline
    if (hasFailedInStrictMode || !hasCode(error, 'REPLAY_REQUIRED', 'UNSTORABLE_VALUE')) return false
    this.strictModeMs = STRICT_MODE_MS
    return true
  }
}
