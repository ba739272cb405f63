import { mapState } from '../../core/api/state-descriptors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { RawMap } from '../../state/handles/raw-handles.ts'
import { undoLog } from '../../state/undo/undo-log.ts'
import { rollBackRecord } from '../failures/record-transaction.ts'
import type { Emit, OperatorContext } from '../operators/operator.ts'
import { getOutputTimestamp } from '../time/output-timestamp.ts'
import type { GroupChange } from './changes.ts'

export const rejectedChangeStates = { $rejected: mapState() }

/** How an operator's rejected changes relate to its later ones. */
export interface RejectionPolicy<Change> {
  /** Identifies the input row that `change` is of, within the current key. */
  readonly getRowId: (change: Change, port: number) => Key
  /** Returns the change that has the effect of both. Default: `later`. */
  readonly merge?: (rejected: Change, later: Change) => Change
  /** Set if the operator passes only a part of its handler to `wrapInputs`, and so the rest is never rolled back. */
  readonly wrapsOwnInputs?: boolean
  /** Set if one row can make the change of another fail, so that each applied change is followed by a retry. */
  readonly areRowsDependent?: boolean
}

/** For an operator on groups. The row that it holds is the one from before the rejected change. */
export const GROUP_REJECTION_POLICY: RejectionPolicy<GroupChange> = {
  getRowId: ({ rowKey }) => rowKey,
  merge: ({ previous }, later) => ({ ...later, previous }),
}

/** For a join by key, in which each port has one row. */
export const JOIN_REJECTION_POLICY: RejectionPolicy<unknown> = { getRowId: (_, port) => port, areRowsDependent: true }

/** It is stored. */
type Rejection = readonly [change: unknown, port: number, timestamp: number, origin: string, position: number]

/**
 * Applies each change of a derived table's input whole or not at all, and keeps the changes that fail. The input table
 * already has their rows, so it would emit nothing for a replayed dead letter. They are retried at each start instead,
 * when the job may have been corrected, unless a later change of the row has succeeded.
 */
export class RejectedChanges {
  private readonly rejections: RawMap<Key, Rejection>
  private isEnabled: boolean
  private inputs: readonly Emit[] = []

  /** `getRetryTime` returns the time of a processing-time timer that fires at the next start. */
  constructor(
    private readonly context: OperatorContext,
    private readonly policy: RejectionPolicy<unknown>,
    private readonly getRetryTime: () => number,
  ) {
    this.rejections = context.keyedState!.createRawMap('$rejected')
    this.isEnabled = context.hasDeadLetters
  }

  /** A job without `onError` may have rejected changes from a run with it. */
  open(): void {
    this.isEnabled ||= this.context.keyedState!.getNextDueTime('processing') < Infinity
  }

  /** Returns the handlers to call in place of `inputs`. Call it once. */
  wrapInputs(inputs: Emit[]): Emit[] {
    this.inputs = inputs
    if (!this.isEnabled && !this.context.isRestored) return inputs
    return this.inputs.map((input, port) => (change) => (this.isEnabled ? this.process(change, port) : input(change)))
  }

  onTimer(): void {
    this.retryChanges()
    if (this.rejections.size > 0) this.scheduleRetry()
  }

  private process(input: unknown, port: number): void {
    const { rejections, policy } = this
    const { cursor } = this.context
    const hasRejections = rejections.size > 0
    const change = hasRejections ? this.mergeWithRejected(input, port) : input
    try {
      this.apply(change, port)
    } catch (error) {
      if (cursor.isWrapped(error)) throw error
      rejections.put(policy.getRowId(change, port), [change, port, cursor.timestamp, cursor.origin, cursor.position])
      this.scheduleRetry()
      throw error
    }
    if (hasRejections && policy.areRowsDependent) this.retryChanges()
  }

  /** Removes the rejected change of the same row, if there is one. */
  private mergeWithRejected(change: unknown, port: number): unknown {
    const { getRowId, merge } = this.policy
    const rowId = getRowId(change, port)
    const rejection = this.rejections.get(rowId)
    if (rejection === undefined) return change
    this.rejections.remove(rowId)
    return merge ? merge(rejection[0], change) : change
  }

  /** The handler must end with `ResultTable.update`, which commits the undo log before it emits. */
  private apply(change: unknown, port: number): void {
    const { cursor, operatorId, deadLetters } = this.context
    undoLog.begin(deadLetters?.rollbackMode.isStrict)
    try {
      this.inputs[port]!(change)
    } catch (error) {
      rollBackRecord(cursor, operatorId, error)
      throw error
    }
    undoLog.commit()
  }

  /** A change that fails again already has its dead letter. */
  private retryChanges(): void {
    const { rejections } = this
    const { cursor } = this.context
    cursor.preserveMetadata(() => {
      for (const rowId of rejections.keys()) {
        const [change, port, timestamp, origin, position] = rejections.get(rowId)!
        const outputTimestamp = Number.isNaN(timestamp) ? NaN : getOutputTimestamp(timestamp, cursor.outputWatermark)
        Object.assign(cursor, { timestamp: outputTimestamp, origin, position })
        try {
          this.apply(change, port)
          rejections.remove(rowId)
        } catch (error) {
          if (cursor.isWrapped(error)) throw error
        }
      }
    })
  }

  private scheduleRetry(): void {
    this.context.keyedState!.ensureTimerBy('processing', this.getRetryTime())
  }
}
