import { checkFunction, checkName } from '../graph/checks.ts'
import type { Joiner } from '../graph/table-node.ts'
import { toMillis } from '../util/duration.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOneOf, checkOptionNames } from '../util/options.ts'
import { MAX_SPAN_MS } from './event-time.ts'
import { resolveLatePolicy } from './late-data.ts'
import type { DataStream, Stream } from './streams.ts'
import type { StreamTableJoinOptions } from './table-options.ts'
import { checkTable, type Table } from './table.ts'

/** A table whose key type `RowKey` includes the stream's key type `K`, or is included in it. */
export type JoinableTable<K, RowKey, V> = Table<RowKey, V> & ([K] extends [RowKey] ? unknown : Table<K, V>)

/** The joins of a keyed stream with a table that has the same kind of key. */
export interface TableJoins<K, T> {
  /**
   * Calls `joiner` with each record and the row of its key, and emits the result. A record with no row is dropped.
   *
   * @example
   * ```ts
   * clicks.keyBy((click) => click.customerId).join('enrich', customers, (click, customer) => ({ ...click, customer }))
   * ```
   */
  join<V, Out, RowKey = K>(
    id: string,
    table: JoinableTable<K, RowKey, V>,
    joiner: (value: T, row: V, key: K) => Out,
    options?: StreamTableJoinOptions<T>,
  ): DataStream<Out>

  /** As `join`, but a record with no row is joined with `undefined`. */
  leftJoin<V, Out, RowKey = K>(
    id: string,
    table: JoinableTable<K, RowKey, V>,
    joiner: (value: T, row: V | undefined, key: K) => Out,
    options?: StreamTableJoinOptions<T>,
  ): DataStream<Out>
}

/** Implements `TableJoins`. `stream` must be keyed. */
export function addStreamTableJoin<K, V, Out>(
  stream: Stream<unknown>,
  type: 'inner' | 'left',
  id: string,
  table: Table<K, V>,
  fn: unknown,
  options: StreamTableJoinOptions<unknown> = {},
): DataStream<Out> {
  checkName(id, "A join's first argument")
  checkTable(table, id)
  checkFunction(fn, `The join function of '${id}'`)
  const owner = `Join '${id}'`
  checkOptionNames(options, ['asOf', 'retention', 'lateData'], owner)
  const { asOf, retention, lateData } = options
  const description = { id, type, joiner: fn as Joiner }
  if (asOf === undefined) {
    if (retention !== undefined || lateData !== undefined) {
      throw new MillraceError('INVALID_OPTION', `${owner} takes retention and lateData only with asOf: 'eventTime'`)
    }
    return stream.addOperator(
      { kind: 'streamTableJoin', ...description, definitionText: `a join with the table '${table.name}'` },
      table.getKeyedChanges(id, 1, { kind: 'rows' }).outputs,
    )
  }
  checkOneOf(asOf, ['eventTime'], `${owner}: asOf`)
  return stream.addOperator(
    {
      kind: 'asOfJoin',
      ...description,
      definitionText: `an as-of join with the table '${table.name}'`,
      retentionMs: Math.min(toMillis(retention ?? 0, `${owner}: retention`), MAX_SPAN_MS),
      latePolicy: resolveLatePolicy(lateData, owner),
    },
    table.getKeyedChanges(id, 1, { kind: 'versions' }).outputs,
  )
}
