import type { CommitLogProvider, TransactionOutput } from './commit-log.ts'
import type { LateRecordSinkFactory } from './late-records.ts'
import type { Logger } from './logger.ts'
import type { DeadLetterReport, MetricRegistry } from './metrics.ts'
import type { ConnectorSettings } from './settings.ts'
import type { ListStateDescriptors, StateHandles } from './state.ts'

/**
 * The properties that sources and sinks share. Creating a connector does no I/O: that starts in `open`, once per
 * subtask.
 */
export interface Connector<States extends ListStateDescriptors> {
  /** Shown on the dashboard, as in `Kafka topic readings`. */
  readonly description?: string
  /** The operator state that the connector declares, by name. It is available as `context.state`. */
  readonly state?: States
  /** Set by a connector that writes through `context.transaction`. */
  readonly commitLog?: CommitLogProvider
  /** Set by a connector whose system can keep the job's late records. The first in the job is used. */
  readonly lateRecordSink?: LateRecordSinkFactory
  /**
   * Set if the job can safely be rerun from the beginning. A job with only such connectors keeps checkpoints in memory
   * by default.
   */
  readonly rerunnable?: boolean
  /**
   * Set by a sink that has `SinkWriter.finishDelivery`. A job then stops with one more checkpoint, which records what
   * was delivered, so that its next start repeats none of it.
   */
  readonly deliversAfterCommit?: boolean
  /**
   * Set by a connector whose subtasks must checkpoint together. Cluster mode rejects it, and shows this text as the
   * alternative.
   */
  readonly notInCluster?: string
  /**
   * Identifies the set of splits that the subtasks divide, such as a list of topics. All cluster members must agree on
   * it. When it changes, their union list states are merged first, so that each knows the splits assigned to the
   * others.
   */
  readonly sharedWork?: string
  /**
   * Names what it reads or writes, such as `Kafka topic readings`. Checkpoints record the list, and a start in which one
   * entry has replaced another is refused, since it may be another environment of the job.
   */
  readonly endpoints?: readonly string[]
  /**
   * Called instead of `open` in the restore validation that precedes a takeover, while another instance of the job may
   * be running. It throws what `open` would, and has no side effects. Without it, the validation calls `open` and then
   * `close`, except on a sink that has `state`, whose `open` may discard what the running instance has staged.
   */
  validate?(context: ConnectorContext<States>): void | Promise<void>
}

/** What the runtime provides to one subtask of a source or a sink. */
export interface ConnectorContext<States extends ListStateDescriptors> extends MetricRegistry {
  /** The name given to `defineJob`. */
  readonly jobName: string
  /** The id given to `fromSource` or `sinkTo`. */
  readonly operatorId: string
  /** From 0 to `parallelism - 1`. */
  readonly subtaskIndex: number
  /** The number of subtasks of this operator. */
  readonly parallelism: number
  /** The declared operator state: restored from the checkpoint, and redistributed after a rescale. */
  readonly state: StateHandles<States>
  /** Whether the checkpoint held this operator. */
  readonly isRestored: boolean
  /** The job's connection settings, by connector name. */
  readonly settings: ConnectorSettings
  readonly log: Logger
  /** Aborted when the subtask stops for any reason. Every wait and retry must end with it. */
  readonly signal: AbortSignal
  /** Writes to the transaction of the connector's `commitLog`. */
  readonly transaction: TransactionOutput
  /** Adds a record to the counter `dead_letters`, and to the dashboard's recent dead letters. It writes nothing. */
  reportDeadLetter(report: DeadLetterReport): void
  /**
   * Asks for a checkpoint soon, because output waits for one or saved state changed without a record. With `isUrgent`
   * it starts even while the sources are behind.
   */
  requestCheckpoint(options?: { readonly isUrgent: boolean }): void
  /** Fails the job with an error from background work. */
  fail(error: unknown): void
}

/** How an open source or sink takes part in checkpoints. */
export interface CheckpointParticipant {
  /** Called at the barrier, with no other call until it settles: bring `context.state` up to date. */
  snapshotState?(checkpointId: number): void | Promise<void>
  /**
   * Called when the checkpoint is committed. The job may crash first, so `open` must complete the same work from
   * restored state.
   */
  checkpointCommitted?(checkpointId: number): void | Promise<void>
  /** Called once, also after a failure. It must not commit anything. */
  close?(): void | Promise<void>
}
