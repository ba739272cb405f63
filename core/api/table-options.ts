import type { AggregateFunction, Key, StateOptions } from '../spi/state.ts'
import type { Duration } from '../util/duration.ts'
import type { LateData } from './late-data.ts'

/**
 * The key of a table's row: a string, a number, a bigint, a boolean, or a struct, which is an object or an array. Keys
 * are compared by value, whatever the order of their fields. Types are distinct: `1` and `'1'` are two keys.
 */
export type TableKey = Key | boolean | object

/** A record that updates a table. A `null` value deletes the row, and a `null` key makes it a bad record. */
export interface TableRecord<K, V> {
  /** The row's key. */
  readonly key: K | null
  /** The row's new value. */
  readonly value: V | null
}

/** The options of a stream's join with a table. */
export interface StreamTableJoinOptions<T> {
  /**
   * With `'eventTime'`, a record waits for the watermark, and joins the row that held at its timestamp. By default it
   * joins the current row at once.
   */
  asOf?: 'eventTime'
  /** With `asOf`: how far behind the watermark a record may be and still find its row. The output watermark trails by as much. Default 0. */
  retention?: Duration
  /** With `asOf`: receives the records that are older than `retention`. Default: the topic `millrace-JOB-late`. */
  lateData?: LateData<T>
}

/** The options that make a join of two tables a foreign-key join. */
export interface ForeignKeyJoinOptions<K, V, RightKey> {
  /** Returns the key of the right row that a left row refers to. `null` and `undefined` match nothing. It must be pure. */
  foreignKey: (value: V, key: K) => RightKey | null | undefined
}

/** An aggregation of a table's rows. When a row changes, its old value is retracted and its new value is added. */
export interface TableAggregateFunction<In, Accumulator, Out>
  extends AggregateFunction<In, Accumulator, Out>, Pick<StateOptions<NoInfer<Accumulator>>, 'version' | 'migrate'> {
  /** Returns the accumulator with `value` removed, which undoes `add`. It may mutate and return `accumulator`. */
  retract(this: void, value: In, accumulator: Accumulator): Accumulator
}

/** The options of `topN`. */
export interface TopNOptions<K, V> {
  /** The maximum number of rows in a group's result. */
  limit: number
  /** Returns a row's score. Higher scores come first, and equal scores are in ascending order of key. */
  score: (value: V, key: K) => number | bigint
}
