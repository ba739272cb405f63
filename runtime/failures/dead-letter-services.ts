import type { FailureRelay, RelayedFailure } from './failure-relay.ts'
import type { RollbackMode } from './rollback-mode.ts'

/** The part of a subtask's `DeadLetterRouter` that operators use. */
export interface DeadLetterServices {
  readonly rollbackMode: RollbackMode
  /** Set in a task of a cluster that has a repartition topic. */
  relay: FailureRelay | undefined
  /** Accepts a failure on another task. Returns false if the job no longer has the dead-letter queue of its source. */
  addRelayedFailure(failure: RelayedFailure): boolean
}
