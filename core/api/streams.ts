import { MillraceError } from '../util/errors.ts'
import type { Sink } from '../spi/sink.ts'
import type { Key, ListStateDescriptors } from '../spi/state.ts'
import { checkFunction, checkName } from '../graph/checks.ts'
import type { GraphBuilder } from '../graph/graph.ts'
import type {
  IntervalJoinDescription,
  MapAsyncDescription,
  NodeOutput,
  OperatorDescription,
  Partitioning,
  ReduceDescription,
  StatelessDescription,
} from '../graph/node.ts'
import {
  describeIntervalJoin,
  type IntervalJoinFunction,
  type IntervalJoinOptions,
  type IntervalJoinType,
} from './interval-join.ts'
import { describeAssignTimestamps, type AssignTimestampsOptions } from './assign-timestamps.ts'
import { resolveKeyPartitioning, type KeyByOptions } from './key-partitioning.ts'
import { describeMapAsync, type MapAsyncOptions } from './map-async.ts'
import { describeProcess } from './process.ts'
import { printSink } from './print-sink.ts'
import { addSink } from './sink.ts'
import { addStreamTableJoin, type JoinableTable, type TableJoins } from './stream-table-join.ts'
import type { StreamTableJoinOptions, TableKey, TableRecord } from './table-options.ts'
import { createTable, type Table } from './table.ts'
import type { WindowAssigner } from './window-assigners.ts'
import { WindowedStream, type WindowOptions } from './windowed-stream.ts'
import type {
  BroadcastHandler,
  BroadcastStates,
  CoProcessFunction,
  KeyedBroadcastHandler,
  KeyedCoProcessFunction,
  KeyedProcessFunction,
  KeyedStepStates,
  NoStates,
  ProcessFunction,
} from './process-function.ts'
import type { SideOutput } from './side-output.ts'

/** A stream whose records go to every subtask, and the broadcast states that they update. Pass it to `connect`. */
export class BroadcastStream<Element, Broadcast extends BroadcastStates> {
  /** Carries the record type. It is never set. */
  declare readonly rule?: Element

  constructor(
    /** @internal */ readonly outputs: readonly NodeOutput[],
    /** The broadcast states, by name. */
    readonly states: Broadcast,
  ) {}
}

/** A stream without keys that is connected to a broadcast stream. */
export interface BroadcastConnectedStream<T, Element, Broadcast extends BroadcastStates> {
  /** Calls `fn.processElement` for each record, and `fn.processBroadcastElement` for each broadcast record. */
  process<Out, States extends ListStateDescriptors = NoStates>(
    id: string,
    fn: ProcessFunction<T, Out, States, Broadcast> & BroadcastHandler<Element, Out, States, Broadcast>,
  ): DataStream<Out>
}

/** A keyed stream that is connected to a broadcast stream. */
export interface KeyedBroadcastConnectedStream<K, T, Element, Broadcast extends BroadcastStates> {
  /** Calls `fn.processElement` for each record, and `fn.processBroadcastElement` for each broadcast record. */
  process<Out, States extends KeyedStepStates = NoStates>(
    id: string,
    fn: KeyedProcessFunction<K, T, Out, States, Broadcast> & KeyedBroadcastHandler<K, Element, Out, States, Broadcast>,
  ): DataStream<Out>
}

/** Two connected streams without keys. */
export interface ConnectedStreams<A, B> {
  /** Calls `fn.processElement1` for each record of the first stream, and `fn.processElement2` for the second. */
  process<Out, States extends ListStateDescriptors = NoStates>(
    id: string,
    fn: CoProcessFunction<A, B, Out, States>,
  ): DataStream<Out>
}

/** Two connected keyed streams. Records with the same key share keyed state and timers. */
export interface KeyedConnectedStreams<K, A, B> {
  /** Calls `fn.processElement1` for each record of the first stream, and `fn.processElement2` for the second. */
  process<Out, States extends KeyedStepStates = NoStates>(
    id: string,
    fn: KeyedCoProcessFunction<K, A, B, Out, States>,
  ): DataStream<Out>
}

/**
 * The methods that `DataStream` and `KeyedStream` share. A stream is immutable, and may have several consumers. An `id`
 * parameter is the name under which an operator saves its state, and must be unique in the job.
 */
export abstract class Stream<T> {
  constructor(
    /** @internal */ readonly builder: GraphBuilder,
    /** @internal */ readonly outputs: readonly NodeOutput[],
  ) {}

  /** Emits the result of `fn` for each record. `fn` must be synchronous. */
  map<Out>(fn: (value: T) => Out): DataStream<Out> {
    return this.addStatelessOperator('map', fn)
  }

  /** Emits the records that `predicate` accepts, with their type narrowed. */
  filter<Kept extends T>(predicate: (value: T) => value is Kept): DataStream<Kept>
  /** Emits the records for which `predicate` returns a truthy value. */
  filter(predicate: (value: T) => unknown): DataStream<T>
  filter(predicate: (value: T) => unknown): DataStream<T> {
    return this.addStatelessOperator('filter', predicate)
  }

  /** Emits each element of the iterable that `fn` returns. A generator is paused under backpressure. */
  flatMap<Out>(fn: (value: T) => Iterable<Out>): DataStream<Out> {
    return this.addStatelessOperator('flatMap', fn)
  }

  /**
   * Calls the asynchronous `fn` for several records concurrently, and emits the results in input order. `signal` is
   * aborted at the timeout, and when the subtask stops.
   *
   * @example
   * ```ts
   * urls.mapAsync(async (url, signal) => (await fetch(url, { signal })).status, { concurrency: 20, timeout: '5s' })
   * ```
   */
  mapAsync<Out>(fn: (value: T, signal: AbortSignal) => Promise<Out>, options?: MapAsyncOptions): DataStream<Out> {
    return this.addOperator(describeMapAsync(fn as MapAsyncDescription['fn'], options))
  }

  /**
   * Gives each record a new timestamp, and generates the watermark from those. Prefer the `timestamp` option of
   * `fromSource` if the time can be read from the source's own records.
   *
   * @example
   * ```ts
   * batches.flatMap((batch) => batch.events).assignTimestamps('event-time', { timestamp: (event) => event.time })
   * ```
   */
  assignTimestamps(id: string, options: AssignTimestampsOptions<T>): DataStream<T> {
    return this.addOperator(describeAssignTimestamps(id, options))
  }

  /** Merges this stream and `others`, in no defined order between them. The result has no keys. */
  union<Others extends unknown[]>(
    ...others: { [Index in keyof Others]: Stream<Others[Index]> }
  ): DataStream<T | Others[number]> {
    const outputs = [this, ...others].flatMap((stream) => stream.outputs)
    return new DataStream(
      this.builder,
      outputs.map((output) =>
        output.partitioning === 'key' ? { ...output, partitioning: 'forward', partitionedBy: undefined } : output,
      ),
    )
  }

  /**
   * Partitions the stream by key: all records of one key go to one subtask, in order. Records must be values that state
   * can hold.
   *
   * `keySelector` must be pure: it must neither modify the record nor keep a reference to it, since a record that its
   * source has just decoded is passed on without a copy.
   *
   * @example
   * ```ts
   * const byCard = payments.keyBy((payment) => payment.card)
   * // If the Kafka topic is keyed by card, no record needs to move:
   * const local = payments.keyBy((payment) => payment.card, { partitionedBy: { partitionCount: 12 } })
   * ```
   */
  keyBy<K extends Key>(keySelector: (value: T) => K, options?: KeyByOptions): KeyedStream<K, T>
  /** Partitions the stream by a struct or a boolean, for a join with a table that has such keys. */
  keyBy<K extends TableKey>(keySelector: (value: T) => K): TableJoins<K, T>
  keyBy(keySelector: (value: T) => unknown, options?: KeyByOptions): unknown {
    checkFunction(keySelector, "keyBy's argument")
    const outputs = this.withPartitioning(
      'key',
      keySelector as NodeOutput['keySelector'],
      resolveKeyPartitioning(options),
    )
    return new KeyedStream(this.builder, outputs)
  }

  /** Distributes the records over the subtasks round-robin. */
  rebalance(): DataStream<T> {
    return new DataStream(this.builder, this.withPartitioning('rebalance'))
  }

  /**
   * Sends every record to every subtask of the operator that the result is connected to. `states` declares the
   * broadcast states that the records update.
   *
   * @example
   * ```ts
   * const broadcastLimits = limits.broadcast({ limits: broadcastState<string, number>() })
   * readings.connect(broadcastLimits).process('detect', {
   *   processElement(reading, { broadcast }, out: Collector<Reading>) {
   *     if (reading.level > (broadcast.limits.get(reading.id) ?? Infinity)) out.collect(reading)
   *   },
   *   processBroadcastElement({ id, max }, { broadcast }) {
   *     broadcast.limits.put(id, max)
   *   },
   * })
   * ```
   */
  broadcast<Broadcast extends BroadcastStates = NoStates>(states = {} as Broadcast): BroadcastStream<T, Broadcast> {
    return new BroadcastStream(this.withPartitioning('broadcast'), states)
  }

  /** Returns the records that the operator which produces this stream emits under `tag`. */
  getSideOutput<Side>(tag: SideOutput<Side>): DataStream<Side> {
    checkName(tag?.name, "A side output's name")
    if (this.outputs.every(({ from }) => from.id === undefined)) {
      throw new MillraceError(
        'INVALID_JOB',
        `'${this.outputs[0]!.from.name}' has no side output '${tag.name}'. Call getSideOutput on the stream that the emitting operator returns`,
      )
    }
    return new DataStream(
      this.builder,
      this.outputs.map(({ from }) => ({ from, tag: tag.name, partitioning: 'forward' })),
    )
  }

  /**
   * Writes each record to `sink`.
   *
   * @example
   * ```ts
   * alerts.sinkTo('alerts', kafkaSink({ topic: 'alerts', format: json() }))
   * ```
   */
  sinkTo<States extends ListStateDescriptors>(id: string, sink: Sink<T, States>): void {
    addSink(this, id, sink)
  }

  /**
   * Returns the table of the latest value of each key, where `null` deletes. Unlike `env.fromTable`, it is not loaded
   * before other streams are read.
   *
   * @example
   * ```ts
   * const lastPages = clicks.map((click) => ({ key: click.userId, value: click.page })).toTable('last-page')
   * ```
   */
  toTable<K, V>(this: Stream<TableRecord<K, V>>, id: string): Table<K, NonNullable<V>> {
    checkName(id, "toTable's argument")
    return createTable(this, id, id)
  }

  /** Writes each record to standard output. The id defaults to `print`, then `print-2` and so on. */
  print(id?: string): void {
    const printCount = this.builder.nodes.filter((node) => /^print(-\d+)?$/.test(node.name)).length
    this.sinkTo(id ?? (printCount === 0 ? 'print' : `print-${printCount + 1}`), printSink<T>())
  }

  /** @internal Adds a node whose first port is this stream. */
  addOperator<Out>(description: OperatorDescription, ...otherPorts: (readonly NodeOutput[])[]): DataStream<Out> {
    const from = this.builder.addNode(description, [this.outputs, ...otherPorts])
    return new DataStream(this.builder, [{ from, partitioning: 'forward' }])
  }

  /** Implements the overloads of `connect`. */
  protected connectTo(other: Stream<unknown> | BroadcastStream<unknown, BroadcastStates>): unknown {
    const isKeyed = (stream: unknown): boolean => stream instanceof KeyedStream
    if (other instanceof BroadcastStream) {
      const handlerNames = ['processElement', 'processBroadcastElement'] as const
      return {
        process: (id: string, fn: object) =>
          this.addOperator(describeProcess(id, fn, handlerNames, other.states, isKeyed(this)), other.outputs),
      }
    }
    if (!(other instanceof Stream) || isKeyed(this) !== isKeyed(other)) {
      throw new MillraceError(
        'INVALID_JOB',
        'connect takes a broadcast stream, or a stream that is keyed if and only if this one is',
      )
    }
    const handlerNames = ['processElement1', 'processElement2'] as const
    return {
      process: (id: string, fn: object) => this.addOperator(describeProcess(id, fn, handlerNames), other.outputs),
    }
  }

  private addStatelessOperator<Out>(kind: StatelessDescription['kind'], fn: (value: T) => unknown): DataStream<Out> {
    checkFunction(fn, `${kind}'s argument`)
    return this.addOperator({ kind, fn: fn as StatelessDescription['fn'] })
  }

  private withPartitioning(
    partitioning: Partitioning,
    keySelector?: NodeOutput['keySelector'],
    partitionedBy?: NodeOutput['partitionedBy'],
  ): NodeOutput[] {
    return this.outputs.map((output) => ({ ...output, partitioning, keySelector, partitionedBy }))
  }
}

/** A stream of records without keys. Call `keyBy` to use keyed state, timers, windows and joins. */
export class DataStream<T> extends Stream<T> {
  /** Calls `fn.processElement` for each record. `fn` may have operator state, but no keyed state or timers. */
  process<Out, States extends ListStateDescriptors = NoStates>(
    id: string,
    fn: ProcessFunction<T, Out, States>,
  ): DataStream<Out> {
    return this.addOperator(describeProcess(id, fn, ['processElement']))
  }

  /** Connects this stream to a broadcast stream, so that one `process` operator receives both. */
  connect<Element, Broadcast extends BroadcastStates>(
    broadcastStream: BroadcastStream<Element, Broadcast>,
  ): BroadcastConnectedStream<T, Element, Broadcast>
  /** Connects this stream to another without keys, so that one `process` operator receives both. */
  connect<Other>(other: DataStream<Other>): ConnectedStreams<T, Other>
  connect(other: Stream<unknown> | BroadcastStream<unknown, BroadcastStates>): unknown {
    return this.connectTo(other)
  }
}

/** A stream that is partitioned by key, as returned by `keyBy`. */
export class KeyedStream<K extends Key, T> extends Stream<T> implements TableJoins<K, T> {
  /**
   * Calls `fn.processElement` for each record, with the keyed state and timers of the record's key.
   *
   * @example
   * ```ts
   * payments
   *   .keyBy((payment) => payment.card)
   *   .process('total', {
   *     state: { spent: valueState<number>() },
   *     processElement({ amount }, { state }, out: Collector<number>) {
   *       const spent = (state.spent.value() ?? 0) + amount
   *       state.spent.update(spent)
   *       out.collect(spent)
   *     },
   *   })
   * ```
   */
  process<Out, States extends KeyedStepStates = NoStates>(
    id: string,
    fn: KeyedProcessFunction<K, T, Out, States>,
  ): DataStream<Out> {
    return this.addOperator(describeProcess(id, fn, ['processElement']))
  }

  /** Connects this stream to a broadcast stream, so that one `process` operator receives both. */
  connect<Element, Broadcast extends BroadcastStates>(
    broadcastStream: BroadcastStream<Element, Broadcast>,
  ): KeyedBroadcastConnectedStream<K, T, Element, Broadcast>
  /** Connects this stream to another with the same key type, so that one `process` operator receives both. */
  connect<Other>(other: KeyedStream<K, Other>): KeyedConnectedStreams<K, T, Other>
  connect(other: Stream<unknown> | BroadcastStream<unknown, BroadcastStates>): unknown {
    return this.connectTo(other)
  }

  /**
   * Combines each record with its key's previous result, and emits the new result. A key's first result is its first
   * record.
   *
   * @example
   * ```ts
   * byCard.reduce('total', (total, payment) => ({ ...total, amount: total.amount + payment.amount }))
   * ```
   */
  reduce(id: string, reduce: (result: T, value: T) => T): DataStream<T> {
    checkName(id, "reduce's first argument")
    checkFunction(reduce, `The reducer of '${id}'`)
    return this.addOperator({ kind: 'reduce', id, fn: reduce as ReduceDescription['fn'] })
  }

  /** Joins each record with the row of `table` that has its key, and drops a record that has none. */
  join<V, Out, RowKey = K>(
    id: string,
    table: JoinableTable<K, RowKey, V>,
    joiner: (value: T, row: V, key: K) => Out,
    options?: StreamTableJoinOptions<T>,
  ): DataStream<Out> {
    return addStreamTableJoin(this, 'inner', id, table, joiner, options)
  }

  /**
   * Joins each record with the row of `table` that has its key, or with `undefined` if there is none.
   *
   * @example
   * ```ts
   * clicks.keyBy((click) => click.customerId).leftJoin('enrich', customers, (click, customer) => ({ ...click, customer }))
   * ```
   */
  leftJoin<V, Out, RowKey = K>(
    id: string,
    table: JoinableTable<K, RowKey, V>,
    joiner: (value: T, row: V | undefined, key: K) => Out,
    options?: StreamTableJoinOptions<T>,
  ): DataStream<Out> {
    return addStreamTableJoin(this, 'left', id, table, joiner, options)
  }

  /**
   * Groups each key's records into the windows that `assigner` defines.
   *
   * @example
   * ```ts
   * byCard.window(tumbling('1m'), { allowedLateness: '10s' }).process('count', (payments) => payments.length)
   * ```
   */
  window(assigner: WindowAssigner, options?: WindowOptions<T>): WindowedStream<K, T> {
    return new WindowedStream(this, assigner, options)
  }

  /**
   * Calls `join` for each pair of a record of this stream and a record of `right` that have the same key, and whose
   * timestamps are within the bounds in `options`. A result has the later timestamp of its pair. With the `type`
   * `'left'` or `'outer'`, `join` is also called for each record with no match, with `undefined` as the other side.
   *
   * @example
   * ```ts
   * orders.intervalJoin('paid', payments, { lowerBound: 0, upperBound: '15m' }, (order, payment) => ({ order, payment }))
   * ```
   */
  intervalJoin<Right, Out, Type extends IntervalJoinType = 'inner'>(
    id: string,
    right: KeyedStream<K, Right>,
    options: IntervalJoinOptions<T | Right, Type>,
    join: IntervalJoinFunction<T, Right, Out, Type>,
  ): DataStream<Out> {
    const description = describeIntervalJoin(id, options, join as IntervalJoinDescription['fn'])
    if (right instanceof KeyedStream) return this.addOperator(description, right.outputs)
    throw new MillraceError('INVALID_JOB', `The right side of '${id}' has no keys. Call keyBy on it`)
  }
}
