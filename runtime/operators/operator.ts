import type { KeyedState } from '../../state/keyed/keyed-state.ts'
import type { OperatorStates } from '../../state/operator/operator-states.ts'
import type { TimeDomain } from '../../core/api/process-function.ts'
import type { CheckpointParticipant, ConnectorContext } from '../../core/spi/connector.ts'
import type { SinkWriter } from '../../core/spi/sink.ts'
import type { Key, ListStateDescriptors } from '../../core/spi/state.ts'
import type { DeadLetterServices } from '../failures/dead-letter-services.ts'
import type { FlowControl } from '../task/flow/flow-control.ts'
import type { OperatorQueue } from '../in-flight/operator-queue.ts'
import type { ViewFunctions } from '../tables/view-check.ts'
import type { Clock } from '../time/clock.ts'
import type { Progress } from '../time/progress.ts'
import type { RecordBundle } from './bundle.ts'
import type { Cursor } from './cursor.ts'

/** Passes a record downstream by a synchronous call, with the cursor's timestamp. */
export type Emit = (value: unknown) => void

/** One subtask's instance of a plan node. The runtime adds the node's name and the record's position to its errors. */
export interface Operator extends CheckpointParticipant {
  /** A handler for each port. */
  readonly inputs: readonly Emit[]
  open?(): void | Promise<void>
  /** Called with the timer's key selected. */
  onTimer?(time: number, domain: TimeDomain): void
  /** Set if processing-time timers must fire when the input ends, because they emit pending results. */
  readonly firesAllTimersAtEnd?: boolean
  /** Replaces the clock: processing-time timers up to it are due, and the others never are. Such an operator has no TTL. */
  readonly fixedProcessingTime?: number
  /** Set if the end of input raises its watermark only to the newest timestamp of the input. */
  readonly keepsTimersAtEnd?: boolean
  /** Whether it has yet to emit changes of a table for input that it has already processed. */
  readonly hasPendingChanges?: boolean
  /** Returns true while it buffers records, or may yet, so that its output watermark must not advance. */
  holdsWatermark?(): boolean
  /** Implemented by the head of a chain if it has a watermark of its own. Returns the progress of its output. */
  deriveProgress?(input: Progress, downstream: Progress | undefined): Progress
  /** Called after every batch, before the downstream operators are flushed. */
  flush?(): void | Promise<void>
  /** Moves the records that it buffers outside its keyed state into that state. Called before a key is inspected. */
  flushToState?(): void
  /** The records that it has accepted and not yet passed on. See `hasOwnQueue`. */
  readonly queue?: OperatorQueue
  /** The records whose output it has deferred. The chain finishes them before it waits, and before a barrier. */
  readonly bundle?: RecordBundle | undefined
  /** Only for the head operator of a chain that reads from channels. */
  readonly deferredWork?: DeferredWork
  /** Implemented by the head operator of a chain if it has its own channels to other chains. */
  sendBarrier?(): void
  /** False while those channels are full. */
  readonly hasCredit?: boolean
  /** Implemented by a view of a table. Throws if its functions fail on `row`, and emits nothing. */
  checkRow?(this: void, row: unknown, key: Key): void
  /** Set by a view of a table whose consumer has an id. */
  readonly viewFunctions?: ViewFunctions | undefined
  /** Set by a sink once it is open. */
  sinkWriter?: SinkWriter<unknown>
}

/**
 * Work that may outlast many checkpoints, and whose progress the operator keeps in its state. The chain runs it in turns
 * with records and timers. The test driver and the end of the job wait for it.
 */
export interface DeferredWork {
  readonly isPending: boolean
  /** Does one short step, and stops once the chain is suspended. A checkpoint may follow any step. */
  run(): Promise<void>
  /**
   * Called with `key` selected before each of its records and timers, while `isPending` is set. Returns true if the chain
   * was suspended before the key's part was done, and is then called again.
   */
  runForKey(key: Key): boolean
}

/** What an operator gets from its chain. */
export interface ChainBindings {
  readonly emit: Emit
  /** The side outputs that the job reads, by name. */
  readonly sideOutputs: ReadonlyMap<string, Emit>
  /** Whether its provisional results reach a window or an interval join, which must be told that they are. */
  readonly emitsMarks: boolean
  /** False for the head of a chain. */
  readonly isChained: boolean
  /** False if each of its outputs must be traceable to one source record. */
  readonly allowsBundles: boolean
  readonly flow: FlowControl
  /** Makes the chain check the operator's `queue` again. */
  readonly wake: () => void
  /** Whether the tables that the operator waits for have loaded, so that its timers fire. */
  readonly areTablesLoaded: () => boolean
  /** The operators that it calls directly. */
  readonly chainedOperators: readonly Partial<Operator>[]
  /** Whether the job has `onError: 'dead-letter'`. */
  readonly hasDeadLetters: boolean
  /** Set if `hasDeadLetters` is. */
  readonly deadLetters: DeadLetterServices | undefined
  /** Dead-letters the cursor's record, or else fails the job and throws. An error thrown by an input has this effect too. */
  readonly failRecord: (error: unknown) => void
}

/** A connector's context, plus the runtime's internal services. */
export interface OperatorContext extends ConnectorContext<ListStateDescriptors>, ChainBindings {
  readonly cursor: Cursor
  readonly clock: Clock
  readonly operatorStates: OperatorStates
  /** See `ExecutionPlan.partitionings`. */
  readonly partitionings: readonly string[] | undefined
  /** Set if the operator has keyed state or timers. The current record's key is already selected. */
  readonly keyedState: KeyedState | undefined
}
