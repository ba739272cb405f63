import type {
  AggregateFunction,
  AggregatingState,
  KeyedStateOptions,
  ListState,
  MapState,
  MutableState,
  MutableStateOptions,
  OperatorListStateOptions,
  ReducingState,
  StateDescriptor,
  StateOptions,
  ValueState,
} from '../spi/state.ts'

/**
 * Declares keyed state that holds one value per key.
 *
 * @example
 * ```ts
 * keyed.process('count', {
 *   state: { count: valueState<number>({ ttl: '1h' }) },
 *   processElement(_, { state }) {
 *     state.count.update((state.count.value() ?? 0) + 1)
 *   },
 * })
 * ```
 */
export function valueState<T>(options: KeyedStateOptions<T> = {}): StateDescriptor<ValueState<T>, 'value'> {
  return { kind: 'value', options }
}

/**
 * Declares keyed state that holds one value per key, which handlers change in place. Use it where copying a large value
 * for each record would be too slow. It is stored as a `valueState` with the same serializer is.
 *
 * @example
 * ```ts
 * const state = {
 *   counts: mutableState<Uint8Array>({ serializer: { serialize: (counts) => counts, deserialize: (bytes) => bytes } }),
 * }
 * ```
 */
export function mutableState<T>(options: MutableStateOptions<T>): StateDescriptor<MutableState<T>, 'value'> {
  return { kind: 'value', options, isMutable: true }
}

/** Declares keyed state that holds a list per key. */
export function listState<T>(options: KeyedStateOptions<T> = {}): StateDescriptor<ListState<T>, 'list'> {
  return { kind: 'list', options }
}

/** Declares keyed state that holds a map per key. */
export function mapState<K, V>(options: KeyedStateOptions<V> = {}): StateDescriptor<MapState<K, V>, 'map'> {
  return { kind: 'map', options }
}

/**
 * Declares keyed state that holds one value per key, which `reduce` combines with each value added.
 *
 * @example
 * ```ts
 * const state = { max: reducingState<number>((a, b) => Math.max(a, b)) }
 * ```
 */
export function reducingState<T>(
  reduce: (a: T, b: T) => T,
  options: KeyedStateOptions<T> = {},
): StateDescriptor<ReducingState<T>, 'reducing'> {
  return { kind: 'reducing', options, reduce: reduce as (a: unknown, b: unknown) => unknown }
}

/**
 * Declares keyed state that holds one accumulator per key, whose type may differ from those of the input and the
 * result.
 */
export function aggregatingState<In, Accumulator, Out>(
  aggregate: AggregateFunction<In, Accumulator, Out>,
  options: KeyedStateOptions<Accumulator> = {},
): StateDescriptor<AggregatingState<In, Out>, 'aggregating'> {
  return { kind: 'aggregating', options, aggregate }
}

/**
 * Declares operator state that holds a list per subtask. A rescale redistributes the elements of all lists round-robin,
 * unless they have a `weight`.
 *
 * @example
 * ```ts
 * const state = { files: operatorListState<{ path: string; size: number }>({ weight: (file) => file.size }) }
 * ```
 */
export function operatorListState<T>(
  options: OperatorListStateOptions<T> = {},
): StateDescriptor<ListState<T>, 'operatorList'> {
  return { kind: 'operatorList', options }
}

/**
 * Declares operator state that holds a list per subtask. On every restore, each subtask gets the elements of all lists.
 */
export function unionListState<T>(options: StateOptions<T> = {}): StateDescriptor<ListState<T>, 'unionList'> {
  return { kind: 'unionList', options }
}

/**
 * Declares a map that is the same on all subtasks. Pass it to `broadcast`. Only `processBroadcastElement` may modify
 * it.
 *
 * @example
 * ```ts
 * const broadcastRules = rules.broadcast({ thresholds: broadcastState<string, number>() })
 * ```
 */
export function broadcastState<K, V>(options: StateOptions<V> = {}): StateDescriptor<MapState<K, V>, 'broadcast'> {
  return { kind: 'broadcast', options }
}
