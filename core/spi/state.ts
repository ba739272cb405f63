import type { Duration } from '../util/duration.ts'

/** The key of a keyed stream. Types are distinct: `1`, `'1'` and `1n` are three keys. */
export type Key = string | number | bigint

/**
 * One value per key. Like all state, it stores copies: mutating an object after storing or reading it does not change
 * the state.
 *
 * @example
 * const count = (state.count.value() ?? 0) + 1
 * state.count.update(count)
 */
export interface ValueState<T> {
  /** Returns a copy of the value, or undefined if there is none. */
  value(): T | undefined
  /** Replaces the value. Undefined clears it. */
  update(value: T | undefined): void
  /** Removes the value. */
  clear(): void
}

/**
 * One value per key that handlers change in place. It is the only state that makes no copies: the value is serialized
 * once for each checkpoint in which it has changed. Keep no reference to it after the handler returns, and share no
 * object between keys. A change cannot be rolled back, so with `onError: 'dead-letter'` a handler that throws after
 * `modify` or `set` fails the job.
 *
 * @example
 * const counts = state.counts.modify()
 * if (counts) counts[bucket]++
 */
export interface MutableState<T> {
  /** Returns the value itself, or undefined if there is none. The caller must not change it. */
  peek(): T | undefined
  /** Returns the value itself, or undefined if there is none. The caller may change it until the handler returns. */
  modify(): T | undefined
  /** Makes `value` itself the value. The caller may change it until the handler returns. Undefined clears the state. */
  set(value: T | undefined): void
  /** Removes the value. */
  clear(): void
}

/**
 * A list per key, or per subtask for operator state. The cost of `add` does not depend on the list's length.
 *
 * @example
 * state.pages.add(click.page)
 * if (state.pages.get().length >= 10) state.pages.clear()
 */
export interface ListState<T> {
  /** Returns a copy of the elements, or an empty array if there are none. */
  get(): T[]
  /** Appends `value`. */
  add(value: T): void
  /** Appends `values`. */
  addAll(values: Iterable<T>): void
  /** Replaces all elements with `values`. */
  update(values: Iterable<T>): void
  /** Removes all elements. */
  clear(): void
}

/** The read methods of map and broadcast state. Keys are compared by value, and are iterated in insertion order. */
export interface ReadonlyMapState<K, V> {
  /** Returns the value of `key`, or undefined if there is none. */
  get(key: K): V | undefined
  /** Returns whether the map has `key`. */
  contains(key: K): boolean
  /** Returns all keys. */
  keys(): K[]
  /** Returns all values. */
  values(): V[]
  /** Returns all pairs of key and value. */
  entries(): [K, V][]
  /** Returns whether the map has no entries. */
  isEmpty(): boolean
}

/**
 * A map per key, or a writable broadcast state. The cost of `get` and `put` does not depend on the map's size.
 *
 * @example
 * state.counts.put(category, (state.counts.get(category) ?? 0) + 1)
 */
export interface MapState<K, V> extends ReadonlyMapState<K, V> {
  /** Sets the value of `key`. */
  put(key: K, value: V): void
  /** Puts all `entries`, given as pairs or as the properties of an object. */
  putAll(entries: Iterable<readonly [K, V]> | Readonly<Record<K & string, V>>): void
  /** Removes `key`, if the map has it. */
  remove(key: K): void
  /** Removes all entries. */
  clear(): void
}

/** One accumulator per key, which an `AggregateFunction` updates. */
export interface AggregatingState<In, Out> {
  /** Adds `value` to the accumulator. */
  add(value: In): void
  /** Returns the result of the accumulator, or undefined if the state is empty. */
  get(): Out | undefined
  /** Removes the accumulator. */
  clear(): void
}

/** One value per key, which a reduce function combines with each added value. */
export type ReducingState<T> = AggregatingState<T, T>

/**
 * An incremental aggregation, for aggregating state and windows.
 *
 * @example
 * const average: AggregateFunction<number, { sum: number; count: number }, number> = {
 *   createAccumulator: () => ({ sum: 0, count: 0 }),
 *   add: (value, { sum, count }) => ({ sum: sum + value, count: count + 1 }),
 *   getResult: ({ sum, count }) => sum / count,
 * }
 */
export interface AggregateFunction<In, Accumulator, Out> {
  /** Returns the accumulator of no values. */
  createAccumulator(this: void): Accumulator
  /** Returns the accumulator with `value` added. It may mutate and return `accumulator`. */
  add(this: void, value: In, accumulator: Accumulator): Accumulator
  /** Returns the result. It must not mutate `accumulator`. */
  getResult(this: void, accumulator: Accumulator): Out
  /** Combines two accumulators. Required for session windows, and lets sliding windows share slices. */
  merge?(this: void, a: Accumulator, b: Accumulator): Accumulator
}

/** Replaces the built-in encoding of a state's values, for example to store class instances. */
export interface Serializer<T> {
  /** Encodes `value`. */
  serialize(value: T): Uint8Array
  /** Decodes `bytes`. `version` is the version that the state had when they were written. */
  deserialize(bytes: Uint8Array, version: number): T
}

/** The time to live of a keyed state's items. List elements and map entries expire individually. */
export interface TtlOptions {
  /** An item expires after this much processing time since its last write, or read if `updateType` includes reads. */
  duration: Duration
  /** Which accesses reset an item's time to live. Default: 'onCreateAndWrite'. */
  updateType?: 'onCreateAndWrite' | 'onReadAndWrite'
  /** Whether an expired item that is not yet cleaned up may be returned, once. Default: 'neverReturnExpired'. */
  visibility?: 'neverReturnExpired' | 'returnExpiredIfNotCleanedUp'
}

/** The options of any state. `T` is the stored type: a value, a list element, a map value or an accumulator. */
export interface StateOptions<T> {
  /** The schema version. Default: 1. Increase it, and provide `migrate`, when `T` changes. */
  version?: number
  /** Converts an item that was saved at `fromVersion` to the current type. Runs for every item at startup. */
  // oxlint-disable-next-line typescript/no-explicit-any -- only the user knows the old shape
  migrate?(this: void, old: any, fromVersion: number): T
  /** Default: the built-in encoding. */
  serializer?: Serializer<T>
}

/** The options of a keyed state. */
export interface KeyedStateOptions<T> extends StateOptions<T> {
  /** The time to live. Default: items never expire. */
  ttl?: Duration | TtlOptions
}

/** The options of `operatorListState`. */
export interface OperatorListStateOptions<T> extends StateOptions<T> {
  /**
   * Returns the load that an element causes, as a finite number of at least 0. A restore then balances the subtasks by
   * the sums of their weights. Default: a rescale redistributes the elements round-robin.
   */
  weight?(this: void, element: T): number
  /**
   * For a source that has `getPartitionIndex`: returns the index of the partition that an element describes. If the
   * source has a `partitionAssignment`, each element is restored on its partition's subtask, whatever its weight.
   */
  partitionIndex?(this: void, element: T): number
}

/** The options of `mutableState`. */
export interface MutableStateOptions<T> extends StateOptions<T> {
  /** Called when a checkpoint writes the value, and when a key is loaded. */
  serializer: Serializer<T>
}

/** The kinds of state that are scoped to a key. */
export type KeyedStateKind = 'value' | 'list' | 'map' | 'reducing' | 'aggregating'
/** The kinds of state that are scoped to a subtask of an operator. */
export type OperatorStateKind = 'operatorList' | 'unionList' | 'broadcast'
/** Any kind of state. */
export type StateKind = KeyedStateKind | OperatorStateKind

/** Declares a state, as `valueState()` and its siblings return it. The runtime creates a `Handle` from it. */
export interface StateDescriptor<Handle = unknown, Kind extends StateKind = StateKind> {
  readonly kind: Kind
  readonly options: KeyedStateOptions<unknown> & OperatorListStateOptions<unknown>
  /** The function of `reducing` state. */
  readonly reduce?: (a: unknown, b: unknown) => unknown
  /** The functions of `aggregating` state. */
  readonly aggregate?: AggregateFunction<unknown, unknown, unknown>
  /** Set for `value` state that `mutableState` declares. */
  readonly isMutable?: boolean
  /** Never set: it exists only to carry the type. */
  readonly handle?: Handle
}

/** An operator's state declarations, by the names under which they are saved. */
export type StateDescriptors<Kind extends StateKind = StateKind> = Record<string, StateDescriptor<unknown, Kind>>

/** The handles that an operator gets for its `States`. */
export type StateHandles<States extends StateDescriptors> = {
  readonly [Name in keyof States]: NonNullable<States[Name]['handle']>
}

/** The states that a source, a sink or an unkeyed operator may declare. */
export type ListStateDescriptors = StateDescriptors<'operatorList' | 'unionList'>
