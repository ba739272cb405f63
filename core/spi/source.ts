import type { CheckpointParticipant, Connector, ConnectorContext } from './connector.ts'
import type { DeadLetterQueue } from './dead-letters.ts'
import type { ListStateDescriptors } from './state.ts'

/**
 * An origin of records. A checkpoint is committed between `open` and the first `poll`, so that positions chosen in
 * `open` (such as "latest") survive a crash.
 *
 * A source that feeds a broadcast is opened once, as subtask 0 of 1, so that all subtasks see one order.
 *
 * docs/connectors.md has a complete example.
 */
export interface Source<T, States extends ListStateDescriptors = ListStateDescriptors> extends Connector<States> {
  /** Takes the records that fail after decoding, in a job with `onError: 'dead-letter'`. Without it they stop the job. */
  readonly deadLetterQueue?: DeadLetterQueue | undefined
  /**
   * Returns the index of a partition from the name given to `addPartition`, or undefined for another name. A source that
   * has this can feed a `keyBy` with `partitionedBy`. It must then obey `SourceContext.partitionAssignment`, and give
   * its list of splits a `partitionIndex`.
   */
  readonly getPartitionIndex?: ((name: string) => number | undefined) | undefined
  /** Called once per subtask. */
  open(context: SourceContext<T, States>): SourceReader | Promise<SourceReader>
}

/** The argument of `Source.open`. */
export interface SourceContext<
  T,
  States extends ListStateDescriptors = ListStateDescriptors,
> extends ConnectorContext<States> {
  /**
   * Declares an ordered sequence of records that this subtask reads. Declare all known partitions in `open`, since each
   * holds the watermark back. `name` must be stable and unique within the source, such as `readings-3` or a file's
   * path. `unit` is the term for a position in error messages, such as `offset`.
   */
  addPartition(name: string, unit?: string): SourcePartition<T>
  /** Whether the source feeds a broadcast input, so that other sources wait for its bootstrap: see `hasReadBacklog`. */
  readonly feedsBroadcast: boolean
  /** Whether it is the source of a table, so that the streams that are joined with it wait for `hasReadBacklog`. */
  readonly isTableSource?: boolean
  /** Set if the source feeds a `keyBy` with `partitionedBy`. */
  readonly partitionAssignment?: PartitionAssignment | undefined
  /** Requests another `poll` after one returned `'waiting'`. */
  wake(): void
}

/** Which subtask must read each partition, so that its records are on the subtask that owns their keys. */
export interface PartitionAssignment {
  /** The count that the job declares. The source should fail if it finds another. */
  readonly partitionCount: number
  /** Returns the index of the subtask. */
  getOwner(partitionIndex: number): number
}

/** A record that a source holds and has not emitted yet, with the arguments that `emit` will get. */
export interface UnreadRecord {
  readonly value: unknown
  readonly timestamp?: number | undefined
}

/** The output of one ordered sequence of records, which has its own watermark. */
export interface SourcePartition<T> {
  /** Call only within `poll`. Runs the downstream operators synchronously: do not catch their errors. */
  emit(value: T, position: number, timestamp?: number): void
  /** Set by the reader while it knows of nothing left to read. Only such a partition can turn idle. Starts false. */
  caughtUp: boolean
  /**
   * For a reader that fetches in the background: the `performance.now()` at which it sent the last request whose reply
   * showed nothing unread, or -Infinity before the first and after a failed one. Once set, this decides idleness in
   * place of `caughtUp`, so that an outage is not taken for silence.
   */
  confirmedEmptyAt?: number | undefined
  /** The position after the last record known to exist. With `discoverPartitions`, it keeps a replay's state small. */
  endPosition?: number
  /** Records left to read, where the reader knows. */
  lag: number | undefined
  /**
   * True while watermark alignment pauses the partition: do not emit from it. `poll` is called when it becomes false.
   */
  readonly paused: boolean
  /**
   * The partition's highest watermark, or -Infinity. Reading the partition with the lowest value first keeps state
   * small.
   */
  readonly lead?: number
  /** Call when the partition has ended or has been deleted. */
  finish(): void
}

/**
 * `'more'` asks for another `poll`, `'waiting'` suspends polling until `context.wake()`, and `'finished'` ends the
 * subtask's input.
 */
export type PollResult = 'more' | 'waiting' | 'finished'

/** One open subtask of a source. */
export interface SourceReader extends CheckpointParticipant {
  /** Emits the available records without blocking, up to about `maxRecords` or 1 MB. Not called under backpressure. */
  poll(maxRecords: number): PollResult
  /**
   * Whether all that the source held when it was opened has been emitted. Other sources wait for this when it feeds a
   * broadcast or a table. Checked after every `poll`. A reader without it counts as caught up: for a table, once `poll`
   * has returned `'waiting'`.
   */
  hasReadBacklog?(): boolean
  /**
   * Asks the source's system for the current lag of each partition, by name. It is called when metrics are requested,
   * and replaces `SourcePartition.lag`, which is only as recent as the last read. It must not retry an outage: a
   * rejection, or an error in place of a lag, shows the source as unreachable.
   */
  measureLag?: (() => Promise<ReadonlyMap<string, number | Error>>) | undefined
  /**
   * Given by a source that can gain partitions: looks for new ones, and adds those of this subtask before it resolves.
   * The watermark waits for these calls, so that the records of a new partition are not late. It must retry an outage.
   */
  discoverPartitions?: (() => Promise<void>) | undefined
  /**
   * With `discoverPartitions`: returns a record near the end of a long backlog, without emitting it. A new partition
   * cannot trail that record by much, so the replay up to it need not wait for discovery. A rejection is ignored.
   */
  readNewestRecord?: (() => Promise<UnreadRecord | undefined>) | undefined
  /**
   * With a `partitionAssignment`, in a cluster: returns some of the newest records of the partitions that other subtasks
   * read, so that this subtask's idle partitions can follow their event time. A rejection is ignored.
   */
  readOtherPartitions?: (() => Promise<readonly UnreadRecord[]>) | undefined
  /**
   * Called from within `emit` to dead-letter that record. Without it, a bad record fails the job. If the record
   * `isUsable`, as one with a future timestamp is, a reader with no dead-letter destination returns false to have it
   * processed.
   */
  reject?: ((reason: string, isUsable?: boolean) => unknown) | undefined
}
