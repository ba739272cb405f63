import type { ByteWriter } from '../util/bytes.ts'
import type { Connector } from './connector.ts'
import type { Sink, SinkContext } from './sink.ts'
import type { Key, ListStateDescriptors } from './state.ts'

/** A system that receives each checkpoint's records after that checkpoint commits. See `createStagedSink`. */
export interface Destination<T, States extends ListStateDescriptors = ListStateDescriptors> extends Pick<
  Connector<States>,
  'state' | 'endpoints'
> {
  /** Shown on the dashboard and in messages, so it must hold no secret. */
  readonly description: string
  /** As `Sink.keyBy`. */
  readonly keyBy?: (value: T) => Key
  /** Receives the records that are refused. It must have no state. Without it or `skipRefused`, one stops the job. */
  readonly deadLetterSink?: Sink<RefusedRecord>
  /** Whether a refused record is logged and discarded. */
  readonly skipRefused?: boolean
  /**
   * The number of undelivered records at which a subtask applies backpressure. It always does at 16 MiB, or at
   * 32 MiB if it is the only one.
   */
  readonly maxBacklog?: number
  /**
   * Set to let the job start while a restored backlog is delivered, unless the parallelism or a `partitionedBy` has
   * changed.
   */
  readonly startsWithBacklog?: boolean
  /** Called once per subtask. In a restored job it is called again for as long as it throws `UNREACHABLE`. */
  open(context: SinkContext<States>): DestinationWriter<T> | Promise<DestinationWriter<T>>
  /** Throws what `open` would, and has no side effects. */
  validate?(context: SinkContext<States>): Promise<void>
}

/** One subtask's connection to a destination. */
export interface DestinationWriter<T> {
  /**
   * Appends the record's bytes to `out`, and returns its label: any text that `deliver` needs beside the bytes. Equal
   * labels of consecutive records are stored once. Both are part of the checkpoint format. Throws `OUTPUT_REFUSED` for
   * a record that cannot be written. `key` is as in `SinkWriter.write`.
   */
  encode(value: T, out: ByteWriter, key: Key | undefined): string
  /**
   * Acknowledges or refuses each pending record of `delivery`. Batches are delivered one at a time, in order. It is
   * called again if it throws `UNREACHABLE`. After a crash, it gets records that it may have delivered before.
   */
  deliver(delivery: Delivery): Promise<void>
  /** Returns the record at `index`, for a dead letter or an error message. Default: its bytes. */
  describeRecord?(batch: StagedBatch, index: number): Omit<RefusedRecord, 'reason'>
  /** Called at the barrier, to update the destination's own state. */
  snapshotState?(): void
  close?(): void | Promise<void>
}

/** Consecutive encoded records of one subtask. */
export interface StagedBatch {
  /** Unique to one run of one subtask. With a record's position, it identifies the record across restarts. */
  readonly writerId: string
  /** The position of the record at index 0. A writer's positions start at 0 and have no gaps. */
  readonly position: number
  readonly recordCount: number
  /** Returns the bytes of the records from `start` up to but excluding `end`, without copying. */
  getBytes(start: number, end?: number): Buffer
  getLabel(index: number): string
}

/** A committed batch, and the record of which of its records are done. */
export interface Delivery {
  readonly batch: StagedBatch
  /** No restart from the newest checkpoint delivers a position of the batch's writer that is below this one. */
  readonly replayPosition: number
  /** Aborts when no further request may start, because the job is stopping. */
  readonly signal: AbortSignal
  /** False if `refuse` throws. */
  readonly toleratesRefusal: boolean
  /** Whether the record has been neither acknowledged nor refused. */
  readonly isPending: (index: number) => boolean
  /** Marks the records from `start` up to but excluding `end` as delivered. */
  readonly acknowledge: (start: number, end?: number) => void
  /** Sends a pending record to the dead-letter sink, skips it, or throws `OUTPUT_REFUSED`, as configured. */
  readonly refuse: (index: number, reason: string) => void
}

/** A record that its destination permanently refused, or that could not be encoded for it. */
export interface RefusedRecord {
  readonly key?: string
  readonly value: Uint8Array | string
  readonly reason: string
}
