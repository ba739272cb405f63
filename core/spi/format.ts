import type { Logger } from './logger.ts'

/** Record headers. A name that repeats keeps its last value. */
export type Headers = Record<string, Buffer | null>

/** Which part of which record is being decoded or encoded. */
export interface FormatContext {
  /** The topic, or the file's path. */
  readonly topic: string
  readonly part: 'key' | 'value'
  /** The record's headers, parsed on demand. An encoder may add to them. */
  headers(): Headers
  /** The job's logger. Kafka sources and sinks give it. */
  readonly log?: Logger
}

/**
 * Turns bytes into records and back, synchronously. A format may be used by several connectors of one subtask.
 *
 * Throwing from `decode` marks the record as bad. A format that needs an asynchronous lookup throws
 * `FormatNotReady` instead, from either method.
 */
export interface Format<T> {
  /** Reads `bytes[start, end)`. The result must not keep `bytes` alive or change with it. */
  decode(bytes: Buffer, start: number, end: number, context: FormatContext): T
  /** A string is written as UTF-8. */
  encode(value: T, context: FormatContext): Uint8Array | string
}
