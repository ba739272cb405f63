import type { EventTime } from '../api/event-time.ts'
import type { IntervalJoinType } from '../api/interval-join.ts'
import type { KeyPartitioning } from '../api/key-partitioning.ts'
import type { LatePolicy } from '../api/late-data.ts'
import type { TimeDomain } from '../api/process-function.ts'
import type { Window, WindowAssigner } from '../api/window-assigners.ts'
import type { WindowStateOptions } from '../api/windowed-stream.ts'
import type { Connector } from '../spi/connector.ts'
import type { AggregateFunction, Key, ListStateDescriptors, StateDescriptors } from '../spi/state.ts'
import type { TableOperatorDescription } from './table-node.ts'

/** How records are distributed from a node's subtasks to those of the next node. */
export type Partitioning = 'forward' | 'key' | 'rebalance' | 'broadcast'

/** One output of a node, with its partitioning. A stream is a list of these, so a union needs no node. */
export interface NodeOutput {
  readonly from: LogicalNode
  /** The name of the side output. Undefined for the main output. */
  readonly tag?: string
  readonly partitioning: Partitioning
  /** Set if `partitioning` is `key`. */
  readonly keySelector?: (value: unknown) => unknown
  /** Set if `partitioning` is `key`, and the records are declared to be partitioned by that key already. */
  readonly partitionedBy?: KeyPartitioning | undefined
}

export interface NodeInput extends NodeOutput {
  /** The index of the operator input that receives the records. */
  readonly port: number
}

/** An operator at its position in a logical graph. */
export type LogicalNode = OperatorDescription & {
  /** Nodes are numbered in order of creation, which is a topological order. */
  readonly index: number
  /** The id, or else a name for errors and metrics, such as `map#3`. */
  readonly name: string
  /** In order of port. */
  readonly inputs: readonly NodeInput[]
}

/** The validated arguments of one API call. `kind` is the name of the method, or `source` or `sink`. */
export type OperatorDescription =
  | SourceDescription
  | SinkDescription
  | StatelessDescription
  | MapAsyncDescription
  | ProcessDescription
  | ReduceDescription
  | WindowDescription
  | IntervalJoinDescription
  | TableOperatorDescription
  | AssignTimestampsDescription

interface BaseDescription {
  /** The id under which the operator's state is saved. */
  readonly id?: string
  /** The states that the job or the connector declares. The execution plan adds the runtime's own. */
  readonly states?: StateDescriptors
  /** Set on sources and sinks. */
  readonly connector?: Connector<ListStateDescriptors>
}

export interface SourceDescription extends BaseDescription {
  readonly kind: 'source'
  readonly connector: Connector<ListStateDescriptors>
  readonly eventTime: EventTime
  /** Set by `fromTable`. */
  readonly isTableSource?: boolean
}

export interface SinkDescription extends BaseDescription {
  readonly kind: 'sink'
  /** Set by a table's `sinkTo`. */
  readonly isTableInput?: boolean
  readonly connector: Connector<ListStateDescriptors>
}

export interface StatelessDescription extends BaseDescription {
  readonly kind: 'map' | 'filter' | 'flatMap'
  readonly fn: (value: unknown) => unknown
}

export interface MapAsyncDescription extends BaseDescription {
  readonly kind: 'mapAsync'
  readonly fn: (value: unknown, signal: AbortSignal) => Promise<unknown>
  readonly concurrency: number
  readonly timeoutMs: number
  readonly isOrdered: boolean
  /** 1 if a failed call is not retried. */
  readonly maxAttempts: number
  readonly backoffMs: number
}

export type RecordHandlerName = 'processElement' | 'processElement1' | 'processElement2' | 'processBroadcastElement'

export interface ProcessDescription extends BaseDescription {
  readonly kind: 'process'
  /** Any of the process function types. */
  readonly fn: object
  /** The method of `fn` that handles each port. */
  readonly handlerNames: readonly RecordHandlerName[]
}

export interface ReduceDescription extends BaseDescription {
  readonly kind: 'reduce'
  readonly fn: (result: unknown, value: unknown) => unknown
}

export interface WindowDescription extends BaseDescription {
  readonly kind: 'window'
  readonly settings: WindowSettings
  readonly windowFunction: WindowFunctionDescription
}

export interface WindowSettings {
  readonly assigner: WindowAssigner
  readonly time: TimeDomain
  /** In milliseconds. */
  readonly allowedLateness: number
  /** Undefined if there are no early results. */
  readonly emitEveryMs: number | undefined
  readonly latePolicy: LatePolicy
}

/** The function that computes a window's result. */
export type WindowFunctionDescription = {
  /**
   * Which accumulators may be merged: `slices` if merging in any grouping gives the same result as adding the records
   * one by one, and `sessions` if merging is possible but that is not known.
   */
  readonly merges: 'slices' | 'sessions' | 'nothing'
  readonly stateOptions?: WindowStateOptions<unknown>
} & (
  | { readonly kind: 'aggregate'; readonly fn: AggregateFunction<unknown, unknown, unknown> }
  | { readonly kind: 'reduce'; readonly fn: (result: unknown, value: unknown) => unknown }
  | { readonly kind: 'process'; readonly fn: (values: unknown[], window: Window<Key>) => unknown }
)

export interface AssignTimestampsDescription extends BaseDescription {
  readonly kind: 'assignTimestamps'
  readonly timestampExtractor: (value: unknown) => unknown
  readonly maxOutOfOrdernessMs: number
  readonly maxFutureSkewMs: number
}

export interface IntervalJoinDescription extends BaseDescription {
  readonly kind: 'intervalJoin'
  readonly fn: (left: unknown, right: unknown) => unknown
  readonly type: IntervalJoinType
  readonly lowerBoundMs: number
  readonly upperBoundMs: number
  readonly latePolicy: LatePolicy
}
