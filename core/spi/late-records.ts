import type { Sink } from './sink.ts'
import type { Key } from './state.ts'

/** A record that reached a window or a join behind its watermark. */
export interface LateRecord<T = unknown> {
  /** The id of the window or join. */
  readonly operatorId: string
  readonly key: Key
  /** The record as the operator received it. */
  readonly value: T
  /** The record's event time, in epoch milliseconds. */
  readonly timestamp: number
  /** The operator's watermark when the record arrived. */
  readonly watermark: number
  /** The source partition and position that it came from. Undefined for what a timer or a window emitted. */
  readonly origin: { readonly partition: string; readonly position: number } | undefined
  /** How late it was, and the option that would have admitted it. */
  readonly reason: string
}

/** The argument of a `LateRecordSinkFactory`. */
export interface LateRecordSinkOptions {
  readonly jobName: string
  /** The `kind` of the job's commit log, if it has one. */
  readonly commitLogKind: string | undefined
}

/** Creates the sink that stores, exactly once, the late records of an operator with no `lateData`. */
export type LateRecordSinkFactory = (options: LateRecordSinkOptions) => Sink<LateRecord>
