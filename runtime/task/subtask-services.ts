import type { DeadLetterRouter } from '../failures/dead-letter-router.ts'
import type { PlanNode } from '../plan/execution-plan.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { OperatorContext, ChainBindings } from '../operators/operator.ts'
import type { TableLoading } from '../tables/table-loading.ts'
import type { Progress } from '../time/progress.ts'
import type { Clock } from '../time/clock.ts'
import type { InFlightState } from '../in-flight/in-flight-state.ts'
import type { Envelope } from '../exchange/network.ts'
import type { OperatorInstance } from './operator-instance.ts'
import type { TransactionOutbox } from './transaction-outbox.ts'

/** A barrier that has entered the subtask and not yet passed all its chains. */
export interface PendingBarrier {
  /** Set if it waits for all records before it, however long they take. */
  readonly drains: boolean
  readonly isLast: boolean
  /** Set once it has waited long enough, and overtakes the records that a checkpoint can store. */
  isOverdue: boolean
}

/** The services that a subtask provides to its operator chains. */
export interface SubtaskServices {
  readonly index: number
  readonly parallelism: number
  readonly clock: Clock
  readonly signal: AbortSignal
  readonly transaction: TransactionOutbox
  /** Undefined if a record that fails stops the job. */
  readonly deadLetters: DeadLetterRouter | undefined
  readonly inFlight: InFlightState
  readonly pendingBarrier: PendingBarrier | undefined
  readonly tableLoading: TableLoading
  /**
   * False until the broadcast inputs are bootstrapped, any records from before a rescale are processed, and the tables
   * that `node` waits for have loaded. Its timers wait for this, as records do.
   */
  isReleased(node: PlanNode): boolean
  /** Counts the batches that had to wait for the store. */
  fetchCount: number
  readonly send: (envelope: Envelope) => void
  /** Stops the job, and aborts `signal` at once. */
  readonly fail: (error: unknown) => void
  /** The most records that a batch should have, given the keyed state that each one uses. */
  readonly maxBatchRecords: number
  createOperatorInstance(node: PlanNode, cursor: Cursor): OperatorInstance
  createContext(instance: OperatorInstance, bindings: ChainBindings): OperatorContext
  /** The merged progress at this subtask's operators with timers that are downstream of `node`. */
  getDownstreamProgress(node: PlanNode): Progress
  /** Reports that a chain has reached the barrier. Resolves when it may continue. */
  blockAtBarrier(): Promise<void>
  /** Asks for a checkpoint at once, because work waits for one. */
  requestBarrier(): void
  isStateFull(): boolean
  /** Called after each unit of work. `hasChangedState` is whether the next checkpoint has anything to store for it. */
  onWorkDone(hasChangedState: boolean): void
}
