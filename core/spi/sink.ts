import type { CheckpointParticipant, Connector, ConnectorContext } from './connector.ts'
import type { Key, ListStateDescriptors } from './state.ts'

/**
 * A destination of records. For at-least-once, make all writes durable in `snapshotState`. For exactly-once, either
 * write through `context.transaction`, or stage writes in `snapshotState` and publish them in `checkpointCommitted`.
 *
 * @example
 * const logSink: Sink<string> = {
 *   open: ({ log }) => ({ write: (value) => log.info({ value }, 'Received a record') }),
 * }
 */
export interface Sink<T, States extends ListStateDescriptors = ListStateDescriptors> extends Connector<States> {
  /** Called once per subtask. */
  readonly open: (context: SinkContext<States>) => SinkWriter<T> | Promise<SinkWriter<T>>
  /** See `Connector.validate`. */
  validate?(context: SinkContext<States>): void | Promise<void>
  /** Partitions the sink's input, so that each record reaches the subtask for whose key `context.ownsKey` is true. */
  readonly keyBy?: (value: T) => Key
}

/** The argument of `Sink.open`. */
export interface SinkContext<
  States extends ListStateDescriptors = ListStateDescriptors,
> extends ConnectorContext<States> {
  /**
   * True if the sink was given to a table's `sinkTo`, so that every record is a `TableChange`. A sink that supports
   * tables then upserts `value` under `key`, and deletes `key` if `value` is `null`. The changes of one key reach one
   * subtask, in order.
   */
  readonly isTableInput?: boolean
  /**
   * True if the job has `onError: 'dead-letter'`. A record is then dead-lettered if `write` throws, so it pays to detect
   * there what the destination would refuse.
   */
  readonly hasDeadLetters?: boolean
  /** Whether `keyBy` sends the records of `key` to this subtask. */
  ownsKey(key: Key): boolean
  /**
   * Describes the job's `partitionedBy` declarations, if it has any. If it differs from that of an earlier run, a key
   * may reach another subtask than it did then, as after a rescale.
   */
  readonly partitionings?: readonly string[] | undefined
  /**
   * Call it within `write` for a record that is encoded later, in `flush`. The result takes the error of that encoding,
   * and dead-letters the record or throws, as an error thrown by `write` would.
   */
  readonly captureRecord?: () => (error: unknown) => void
  /** Makes the runtime read `SinkWriter.blockedBy` again. */
  readonly wake: () => void
}

/** A change to one row of a table, as a table's `toStream` and `sinkTo` emit it. */
export interface TableChange<K, V> {
  /** The row's key: a string, a number, a bigint, a boolean, or an object or array of such fields. */
  key: K
  /** The row's new value, or `null` if the row was deleted. */
  value: V | null
}

/** One open subtask of a sink. */
export interface SinkWriter<T> extends CheckpointParticipant {
  /**
   * Encodes or copies the record at once, since the job may change it afterwards. `key` is that of the nearest `keyBy`
   * upstream. It is undefined for a record that has waited in a queue since then, as in `mapAsync`.
   */
  readonly write: (value: T, timestamp: number | undefined, key?: Key) => void
  /**
   * Called after every batch, and so before every barrier. A returned promise delays the next batch, which applies
   * backpressure.
   */
  flush?(): void | Promise<void>
  /**
   * Set while the writer is full, to what it waits for. This applies backpressure and, unlike a pending `flush`, lets
   * checkpoints continue. It is read between batches. Call `context.wake` when it changes in the background.
   */
  readonly blockedBy?: 'checkpoint' | 'destination' | undefined
  /** True while it holds undelivered records. A job whose input has ended takes checkpoints until this is false. */
  readonly hasBacklog?: boolean
  /**
   * Called when the checkpoint after the last record has committed. With `mustDeliverAll` it resolves once the backlog
   * is empty. Otherwise the job will be started again, and it must resolve within about 2 s.
   */
  finishDelivery?(mustDeliverAll: boolean): Promise<void>
}
