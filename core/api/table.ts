import { checkFunction, checkName } from '../graph/checks.ts'
import {
  getConsumerTag,
  type Joiner,
  type JoinType,
  type Projection,
  type RowFunction,
  type RowTransform,
  type TableAggregateDescription,
  type TableViewDescription,
  type TopNDescription,
} from '../graph/table-node.ts'
import type { Sink, TableChange } from '../spi/sink.ts'
import type { Key, ListStateDescriptors } from '../spi/state.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOptionNames, checkPositiveInteger } from '../util/options.ts'
import { addSink } from './sink.ts'
import type { DataStream, Stream } from './streams.ts'
import type { ForeignKeyJoinOptions, TableAggregateFunction, TableKey, TopNOptions } from './table-options.ts'

/** A group's result is one value, which is emitted whole at each change. */
const MAX_TOP_N_LIMIT = 100_000

/** Returns the table of the `{ key, value }` records of `stream`. Its rows are saved under `operatorId`. */
export function createTable<K, V>(stream: Stream<unknown>, name: string, operatorId: string): Table<K, V> {
  const rows = keyByField(stream.addOperator({ kind: 'tableInput' }))
  return new Table(rows.addOperator({ kind: 'table', id: operatorId }), name)
}

/** Throws unless `table` is a table. `id` is that of the join. */
export function checkTable(table: unknown, id: string): void {
  if (table instanceof Table) return
  throw new MillraceError(
    'INVALID_JOB',
    `The right side of '${id}' is not a table. Create one with env.fromTable or stream.toTable`,
  )
}

/**
 * The latest value of each key. Its rows are keyed state, so they are checkpointed, rescaled and kept in the job's state
 * backend. A change that leaves a row equal is not passed on. A result of `null` or `undefined` means that there is no row.
 */
export class Table<K, V> {
  /** @internal */
  constructor(
    /** The output of the operator that holds the rows, before `transforms`. */
    private readonly changes: DataStream<unknown>,
    /** @internal The id that the job gave to the table. */
    readonly name: string,
    private readonly transforms: readonly RowTransform[] = [],
  ) {}

  /** Returns the table of the rows that `predicate` accepts, with their type narrowed. */
  filter<Kept extends V>(predicate: (value: V, key: K) => value is Kept): Table<K, Kept>
  /** Returns the table of the rows that `predicate` accepts. A row that stops matching is deleted. It must be pure. */
  filter(predicate: (value: V, key: K) => unknown): Table<K, V>
  filter(predicate: (value: V, key: K) => unknown): Table<K, V> {
    return this.addTransform('filter', predicate)
  }

  /** Returns the table of the results of `fn`, under the same keys. `fn` must be pure. */
  mapValues<Out>(fn: (value: V, key: K) => Out): Table<K, NonNullable<Out>> {
    return this.addTransform('mapValues', fn)
  }

  /**
   * Groups the rows by the result of `selectGroup`, which must be pure. A row is in no group if that is `null` or
   * `undefined`.
   */
  groupBy<Group extends TableKey>(
    selectGroup: (value: V, key: K) => Group | null | undefined,
  ): GroupedTable<Group, K, V> {
    checkFunction(selectGroup, "groupBy's argument")
    return new GroupedTable(this, selectGroup as RowFunction)
  }

  /**
   * Joins each row with the row of `right` that `options.foreignKey` refers to. The result has this table's keys, and
   * follows the changes of both tables.
   *
   * @example
   * ```ts
   * orders.join('with-customer', customers, (order, customer) => ({ ...order, country: customer.country }), {
   *   foreignKey: (order) => order.customerId,
   * })
   * ```
   */
  join<RightKey, Right, Out>(
    id: string,
    right: Table<RightKey, Right>,
    joiner: (left: V, right: Right, key: K) => Out,
    options: ForeignKeyJoinOptions<K, V, NoInfer<RightKey>>,
  ): Table<K, NonNullable<Out>>
  /** Returns the table that has a row for each key that is in both tables. */
  join<Right, Out>(
    id: string,
    right: Table<K, Right>,
    joiner: (left: V, right: Right, key: K) => Out,
    options?: Record<string, never>,
  ): Table<K, NonNullable<Out>>
  join(id: string, right: unknown, joiner: unknown, options?: object): unknown {
    return this.addJoin('inner', id, right, joiner, options)
  }

  /** As `join` by foreign key, but keeps a row that refers to no row of `right`. Its right side is `undefined`. */
  leftJoin<RightKey, Right, Out>(
    id: string,
    right: Table<RightKey, Right>,
    joiner: (left: V, right: Right | undefined, key: K) => Out,
    options: ForeignKeyJoinOptions<K, V, NoInfer<RightKey>>,
  ): Table<K, NonNullable<Out>>
  /** Returns the table that has a row for each key of this table. A missing right side is `undefined`. */
  leftJoin<Right, Out>(
    id: string,
    right: Table<K, Right>,
    joiner: (left: V, right: Right | undefined, key: K) => Out,
    options?: Record<string, never>,
  ): Table<K, NonNullable<Out>>
  leftJoin(id: string, right: unknown, joiner: unknown, options?: object): unknown {
    return this.addJoin('left', id, right, joiner, options)
  }

  /** Returns the table that has a row for each key that is in either table. A missing side is `undefined`. */
  outerJoin<Right, Out>(
    id: string,
    right: Table<K, Right>,
    joiner: (left: V | undefined, right: Right | undefined, key: K) => Out,
    options?: Record<string, never>,
  ): Table<K, NonNullable<Out>> {
    return this.addJoin('outer', id, right, joiner, options)
  }

  /** Returns the stream of the table's changes, each a `{ key, value }` whose value is `null` for a deleted row. */
  toStream(): DataStream<TableChange<K, V>> {
    return this.addView(this.changes, { kind: 'changes' })
  }

  /**
   * Keeps `sink` equal to the table. The sink receives the changes that `toStream` emits, and `kafkaSink` writes them
   * as upserts and tombstones under the row's key.
   *
   * @example
   * ```ts
   * revenue.sinkTo('revenue-out', kafkaSink({ topic: 'revenue', format: json<number>() }))
   * ```
   */
  sinkTo<States extends ListStateDescriptors>(id: string, sink: Sink<TableChange<K, V>, States>): void {
    addSink(this.project<TableChange<K, V>>(id, 0, { kind: 'changes' }), id, sink, true)
  }

  /** @internal Returns the changes that the input `port` of the operator `consumerId` reads, with their keys. */
  getKeyedChanges(consumerId: string, port: number, projection: Projection): Stream<unknown> {
    return keyByField(this.project(consumerId, port, projection))
  }

  private project<Out>(consumerId: string, port: number, projection: Projection): DataStream<Out> {
    const tag = getConsumerTag(consumerId, port, projection)
    return this.addView(this.changes.getSideOutput({ name: tag }), projection, { consumerId, tag })
  }

  private addView<Out>(
    changes: DataStream<unknown>,
    projection: Projection,
    consumer?: TableViewDescription['consumer'],
  ): DataStream<Out> {
    return changes.addOperator({ kind: 'tableView', transforms: this.transforms, projection, consumer })
  }

  private addTransform<Out>(kind: RowTransform['kind'], fn: unknown): Table<K, Out> {
    checkFunction(fn, `${kind}'s argument`)
    return new Table(this.changes, this.name, [...this.transforms, { kind, fn: fn as RowFunction }])
  }

  private addJoin<Out>(type: JoinType, id: string, other: unknown, fn: unknown, options: object = {}): Table<K, Out> {
    checkName(id, "A join's first argument")
    checkTable(other, id)
    checkFunction(fn, `The join function of '${id}'`)
    checkOptionNames(options, ['foreignKey'], `Join '${id}'`)
    const right = other as Table<unknown, unknown>
    const { foreignKey } = options as { foreignKey?: RowFunction }
    const method = foreignKey === undefined ? 'key' : 'foreign key'
    const definitionText = `the ${type} join of '${this.name}' and '${right.name}' by ${method}`
    const description = { type, joiner: fn as Joiner, definitionText }
    const rightRows = right.getKeyedChanges(id, 1, { kind: 'rows' }).outputs
    if (foreignKey === undefined) {
      const leftRows = this.getKeyedChanges(id, 0, { kind: 'rows' })
      return new Table(leftRows.addOperator({ kind: 'tableJoin', id, ...description }, rightRows), id)
    }
    checkFunction(foreignKey, `Join '${id}': foreignKey`)
    if (type === 'outer') {
      throw new MillraceError('INVALID_OPTION', `outerJoin '${id}' takes no foreignKey. Use join or leftJoin`)
    }
    const subscriptions = this.getKeyedChanges(id, 0, { kind: 'subscriptions', selectKey: foreignKey })
    const results = subscriptions.addOperator({ kind: 'foreignKeyLookup', id: `${id}:lookup` }, rightRows)
    return new Table(keyByField(results).addOperator({ kind: 'foreignKeyJoin', id, ...description }), id)
  }
}

/** A table whose rows are grouped, as returned by `groupBy`. Each method returns a table with a row for each group. */
export class GroupedTable<Group, K, V> {
  /** @internal */
  constructor(
    private readonly table: Table<K, V>,
    private readonly selectGroup: RowFunction,
  ) {}

  /**
   * Aggregates the current rows of each group. A group with no rows is deleted.
   *
   * @example
   * ```ts
   * orders
   *   .groupBy((order) => order.country)
   *   .aggregate('revenue', {
   *     createAccumulator: () => 0,
   *     add: (order, sum) => sum + order.cents,
   *     retract: (order, sum) => sum - order.cents,
   *     getResult: (sum) => sum,
   *   })
   * ```
   */
  aggregate<Accumulator, Out>(
    id: string,
    fn: TableAggregateFunction<V, Accumulator, Out>,
  ): Table<Group, NonNullable<Out>> {
    checkName(id, "aggregate's first argument")
    for (const name of ['createAccumulator', 'add', 'retract', 'getResult'] as const)
      checkFunction(fn?.[name], `${name} of '${id}'`)
    const definitionText = `an aggregation of '${this.table.name}'`
    return this.addOperator({ kind: 'tableAggregate', id, fn: fn as TableAggregateDescription['fn'], definitionText })
  }

  /**
   * Returns each group's `limit` rows with the highest scores, as an array of their values with the highest first. A
   * group with no rows is deleted.
   *
   * @example
   * ```ts
   * orders.groupBy((order) => order.country).topN('largest', { limit: 3, score: (order) => order.cents })
   * ```
   */
  topN(id: string, options: TopNOptions<K, V>): Table<Group, V[]> {
    checkName(id, "topN's first argument")
    checkOptionNames(options ?? {}, ['limit', 'score'], `topN '${id}'`)
    const limit = checkPositiveInteger(options?.limit, `topN '${id}': limit`, MAX_TOP_N_LIMIT)
    checkFunction(options.score, `topN '${id}': score`)
    const definitionText = `the top ${limit} rows of '${this.table.name}'`
    return this.addOperator({ kind: 'topN', id, limit, score: options.score as RowFunction, definitionText })
  }

  private addOperator<Out>(description: TableAggregateDescription | TopNDescription): Table<Group, Out> {
    const { id } = description
    const groups = this.table.getKeyedChanges(id, 0, { kind: 'groups', selectKey: this.selectGroup })
    return new Table(groups.addOperator(description), id)
  }
}

/** The records between table operators carry their encoded key in the field `key`. */
function keyByField(stream: DataStream<unknown>): Stream<unknown> {
  return stream.keyBy((record) => (record as { key: Key }).key)
}
