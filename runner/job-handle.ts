import type { Key } from '../core/spi/state.ts'

/** The figures of a started job, which the status line, the dashboard and the metrics show too. */
export interface JobStatus {
  /** The name given to `defineJob`. */
  readonly name: string
  /** `reading rules` is the bootstrap of broadcast inputs. A cluster member with no subtask is `standing by`. */
  readonly phase: 'starting' | 'restoring' | 'reading rules' | 'loading tables' | 'running' | 'standing by' | 'stopped'
  /** Whether the job is running or standing by, and has no `issues`. */
  readonly isHealthy: boolean
  /** What is wrong, such as an unreachable source or a rising lag, the most severe first. */
  readonly issues: readonly {
    readonly kind: string
    readonly severity: 'error' | 'warning'
    readonly message: string
  }[]
  /** The records that this process has read since its start or last recovery. Any figure is undefined while it is unknown. */
  readonly records: number | undefined
  /** The records read per second. It is derived from earlier calls, so the first call has none. */
  readonly rate: number | undefined
  /** The records that the whole job has left to read. */
  readonly lag: number | undefined
  /** The name of the operator that limits the throughput, if one does. */
  readonly bottleneck: string | undefined
  /** The dead letters that this process has written since its start or last recovery. */
  readonly deadLetterCount: number | undefined
  /** The newest checkpoint, or in a cluster that of the subtask that is furthest behind. `time` is in epoch milliseconds. */
  readonly lastCheckpoint: { readonly id: number; readonly time: number } | undefined
}

/** A job that `start` has started. Disposing of it, as `await using` does, calls `stop`. */
export interface JobHandle extends AsyncDisposable {
  /**
   * Resolves after the final checkpoint, when the input has ended or the job was stopped. Rejects if the job fails. The
   * failure is also logged, and is never an unhandled rejection.
   */
  readonly done: Promise<void>
  /** Takes a final checkpoint and stops the job. Rejects if that fails. Does nothing if the job has already ended. */
  readonly stop: () => Promise<void>
  /** Returns the job's current figures. */
  readonly getStatus: () => Promise<JobStatus>
  /**
   * Returns the states of `key` in a keyed operator, by name, or undefined if it has none. They include changes since
   * the last checkpoint if this process is running the key's subtask, and are otherwise read from that checkpoint. A
   * list state is an array, a map state is a Map, and an aggregating state is its accumulator.
   */
  readonly getState: <States = Record<string, unknown>>(operatorId: string, key: Key) => Promise<States | undefined>
}
