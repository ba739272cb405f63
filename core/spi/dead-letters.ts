import type { Sink } from './sink.ts'

/** A source record on which an operator threw, in a job with `onError: 'dead-letter'`. */
export interface FailedRecord {
  /** The name that the source gave to `addPartition`. */
  readonly partition: string
  /** The position that the source gave to `emit`. */
  readonly position: number
  /** The name of the operator that threw. */
  readonly operatorId: string
  /** The message of its error. */
  readonly reason: string
}

/**
 * Keeps a source's records that fail after decoding. A record may fail on another subtask than the one that read it, and
 * carries only its position, so the queue must read it again.
 */
export interface DeadLetterQueue {
  /** Where the records go, such as a topic's name. */
  readonly destination: string
  /** Whether a partition of this name can be one of the source's. */
  hasPartition(name: string): boolean
  /** Called on a subtask at its first failed record, with the source's context. */
  readonly open: Sink<FailedRecord>['open']
}
