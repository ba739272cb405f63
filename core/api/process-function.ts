import type { Logger } from '../spi/logger.ts'
import type { MetricRegistry } from '../spi/metrics.ts'
import type {
  Key,
  KeyedStateKind,
  MapState,
  ReadonlyMapState,
  StateDescriptor,
  StateDescriptors,
  StateHandles,
} from '../spi/state.ts'
import type { LateData } from './late-data.ts'
import type { SideOutput } from './side-output.ts'

/** The main output of a process function. */
export interface Collector<T> {
  /** Emits a record, with the timestamp of the current record or timer. It throws once the handler has returned. */
  readonly collect: (value: T) => void
}

/** Whether a time is measured by the records' timestamps or by the wall clock. */
export type TimeDomain = 'event' | 'processing'

/**
 * Registers and deletes timers for the current key. A key has at most one timer per time and time domain. Times are
 * epoch milliseconds. Timers require an `onTimer` handler.
 */
export interface TimerService {
  /** Returns the wall-clock time, or the manual time of the test driver. */
  readonly currentProcessingTime: () => number
  /** Returns `-Infinity` before the first record, and `Infinity` once the input has ended. */
  readonly currentWatermark: () => number
  /** Schedules a call of `onTimer` for when the watermark reaches `time`. */
  readonly registerEventTimeTimer: (time: number) => void
  /** Deletes the event-time timer at `time`, if there is one. */
  readonly deleteEventTimeTimer: (time: number) => void
  /** Schedules a call of `onTimer` for when processing time reaches `time`. */
  readonly registerProcessingTimeTimer: (time: number) => void
  /** Deletes the processing-time timer at `time`, if there is one. */
  readonly deleteProcessingTimeTimer: (time: number) => void
}

/** The states that a keyed process function may declare: any kind but broadcast state. */
export type KeyedStepStates = StateDescriptors<KeyedStateKind | 'operatorList' | 'unionList'>
/** The states that `broadcast` accepts, by name. */
export type BroadcastStates = StateDescriptors<'broadcast'>
/** The states of a function that declares none. */
export type NoStates = Record<never, never>

type ReadonlyHandles<Broadcast extends BroadcastStates> = {
  readonly [Name in keyof Broadcast]: Broadcast[Name] extends StateDescriptor<MapState<infer K, infer V>>
    ? ReadonlyMapState<K, V>
    : never
}

type UnkeyedHandles<States extends StateDescriptors> = {
  readonly [Name in keyof States as States[Name]['kind'] extends KeyedStateKind ? never : Name]: NonNullable<
    States[Name]['handle']
  >
}

interface HandlerLogMethod {
  (message: string): void
  (fields: object, message?: string): void
}

/**
 * The logger of a process function. As in pino, each method takes a message, or fields or an error and then a message.
 *
 * @example
 * ctx.log.warn({ sensor: ctx.key }, 'The reading is out of range')
 */
export type HandlerLogger = Readonly<Record<keyof Logger, HandlerLogMethod>>

interface SubtaskContext extends MetricRegistry {
  /** The index of this subtask, from 0. */
  readonly subtaskIndex: number
  /** The number of subtasks. */
  readonly parallelism: number
  /** The job's logger, which adds the fields `operator`, `subtask` and `component`. A replayed record is logged again. */
  readonly log: HandlerLogger
}

interface EmittingContext extends SubtaskContext {
  /** The event time of the record or timer, if it has one. */
  readonly timestamp: number | undefined
  /** Returns the operator's watermark, as `timerService.currentWatermark` does. It needs no key. */
  readonly currentWatermark: () => number
  /** Emits `value` to the side output `tag`. It is discarded if the job does not read that side output. */
  readonly output: <T>(tag: SideOutput<T>, value: T) => void
}

/** The context of `initializeState` and `open`. */
export interface LifecycleContext<
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends SubtaskContext {
  /** The operator states. Keyed state is omitted, since there is no current key. */
  readonly state: UnkeyedHandles<States>
  /** The broadcast states, read-only. */
  readonly broadcast: ReadonlyHandles<Broadcast>
  /** Whether the restored checkpoint contained this operator. */
  readonly isRestored: boolean
}

/** The context of `snapshotState`. */
export interface SnapshotContext<
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends LifecycleContext<States, Broadcast> {
  /** The id of the checkpoint that is being taken. */
  readonly checkpointId: number
}

/** The context of a record handler. It is reused, and describes the current record only until the handler returns. */
export interface ProcessContext<
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends EmittingContext {
  /** The declared states, by name. Keyed state is scoped to the current key. */
  readonly state: StateHandles<States>
  /** The broadcast states, read-only. */
  readonly broadcast: ReadonlyHandles<Broadcast>
}

/**
 * The records whose output a function has deferred to `finishBundle`. The watermark stays behind them, and they are
 * finished before each checkpoint, so the function can keep them in its own variables.
 *
 * @example
 * ```ts
 * let total = 0
 * amounts.process('partial-sums', {
 *   processElement(amount, { bundle }, out: Collector<number>) {
 *     if (bundle.add()) total += amount
 *     else out.collect(amount)
 *   },
 *   finishBundle(_context, out) {
 *     out.collect(total)
 *     total = 0
 *   },
 * })
 * ```
 */
export interface Bundle {
  /**
   * Adds the current record. Returns false if its output cannot be deferred, and must be emitted at once. That is so where
   * the output needs its record's position: with `onError: 'dead-letter'`, before a broadcast, and before an
   * `assignTimestamps` that advances the watermarks of a source's partitions.
   */
  add(): boolean
  /** Calls `finishBundle` at once, unless the bundle is empty. */
  finish(): void
}

/** The context of a record handler on a stream without keys. */
export interface BundleContext<
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends ProcessContext<States, Broadcast> {
  /** Needs a `finishBundle` handler. */
  readonly bundle: Bundle
}

/** The context of a record handler on a keyed stream. */
export interface KeyedContext<
  K,
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends ProcessContext<States, Broadcast> {
  /** The key of the current record or timer. */
  readonly key: K
  /** The timers of the current key. */
  readonly timerService: TimerService
  /**
   * Treats `value` as a window treats a late record, according to the function's `lateData`. `watermark` is the one
   * that it was behind, for the report. Default: the current one.
   */
  readonly rejectLateRecord: (value: unknown, watermark?: number) => void
}

/** The context of `onTimer`. */
export interface TimerContext<
  K,
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends KeyedContext<K, States, Broadcast> {
  /** The time domain of the timer that has fired. */
  readonly timeDomain: TimeDomain
}

/** The context of `processBroadcastElement`. */
export interface BroadcastContext<
  States extends StateDescriptors,
  Broadcast extends BroadcastStates,
> extends EmittingContext {
  /** The operator states. Keyed state is omitted, since there is no current key. */
  readonly state: UnkeyedHandles<States>
  /** The broadcast states, writable. Every subtask must make the same changes. */
  readonly broadcast: StateHandles<Broadcast>
}

/** The context of `processBroadcastElement` on a keyed stream. */
export interface KeyedBroadcastContext<
  States extends StateDescriptors,
  Broadcast extends BroadcastStates,
> extends BroadcastContext<States, Broadcast> {
  /**
   * Has `processKeyedState` called with a copy of `value` for each key that has state or timers now. It returns at once:
   * the calls are made in the background, and each key gets its call before its next record or timer. `value` may be
   * anything that state can hold. `selection` restricts the calls to some keys.
   *
   * @example
   * ```ts
   * processBroadcastElement(limit, ctx) {
   *   ctx.applyToKeyedState(limit)
   * },
   * processKeyedState(limit: number, { key, state }, out) {
   *   if ((state.level.value() ?? 0) > limit) out.collect(key)
   * },
   * ```
   */
  readonly applyToKeyedState: (value: unknown, selection?: KeySelection) => void
}

/** Restricts `applyToKeyedState` to some keys. Give at most one of the properties. */
export interface KeySelection {
  /** Only these keys. */
  readonly keys?: readonly Key[]
  /** Only the string keys that start with this. */
  readonly keyPrefix?: string
}

/**
 * The return type of a handler. Unlike `void`, it makes an `async` handler a type error. Use `mapAsync` to call other
 * services.
 */
export type Synchronous = void | undefined

/** The state declarations and lifecycle methods that every process function may have. */
export interface Lifecycle<States extends StateDescriptors, Broadcast extends BroadcastStates = NoStates> {
  /** The states to provide in `context.state`. Each is saved under its property name. */
  state?: States
  /** Called first at each start or recovery, with operator state restored. */
  initializeState?(context: LifecycleContext<States, Broadcast>): void | Promise<void>
  /** Called after `initializeState`, and before any record or timer. */
  open?(context: LifecycleContext<States, Broadcast>): void | Promise<void>
  /** Called at every checkpoint, so that the function can copy its variables into operator state. */
  snapshotState?(context: SnapshotContext<States, Broadcast>): void | Promise<void>
  /** Called when the subtask stops, also after a failure. */
  close?(): void | Promise<void>
}

/** The argument of `process` on a stream without keys. */
export interface ProcessFunction<
  T,
  Out,
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends Lifecycle<States, Broadcast> {
  /**
   * A promise that it emits only new plain objects and its current input record, and neither modifies nor keeps them.
   * If it reads straight from a source, with or without a broadcast stream, its output then crosses a `keyBy` without a copy.
   * Outputs that contain the same record share it, so no later operator may modify such a record.
   */
  transfersOwnership?: boolean
  /** Called for each record. If it throws, the job fails. */
  processElement(value: T, context: BundleContext<States, Broadcast>, out: Collector<Out>): Synchronous
  /**
   * Emits the output of the records that were added to `context.bundle`, with the newest of their timestamps. Called once
   * no input is waiting, once the bundle is 250 ms old, and before each checkpoint.
   */
  finishBundle?(context: ProcessContext<States, Broadcast>, out: Collector<Out>): Synchronous
}

interface KeyedLifecycle<
  K,
  Out,
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends Lifecycle<States, Broadcast> {
  /**
   * Where `rejectLateRecord` sends records: a side output, `'drop'`, or `'default'` for the job's topic of late records.
   * It is required by that method.
   */
  lateData?: LateData<unknown> | 'default'
  /**
   * If true, the end of input raises the watermark to the newest timestamp of the whole input, and not to `Infinity`.
   * Later event-time timers do not fire, and are kept for a run that resumes with more input.
   */
  keepsTimersAtEnd?: boolean
  /** Called when a timer fires, with its key as the current key. */
  onTimer?(time: number, context: TimerContext<K, States, Broadcast>, out: Collector<Out>): Synchronous
}

/** The argument of `process` on a keyed stream. */
export interface KeyedProcessFunction<
  K,
  T,
  Out,
  States extends StateDescriptors,
  Broadcast extends BroadcastStates = NoStates,
> extends KeyedLifecycle<K, Out, States, Broadcast> {
  /** Called for each record, with the record's key as the current key. If it throws, the job fails. */
  processElement(value: T, context: KeyedContext<K, States, Broadcast>, out: Collector<Out>): Synchronous
}

/** The additional handler of a process function whose stream is connected to a broadcast stream. */
export interface BroadcastHandler<Element, Out, States extends StateDescriptors, Broadcast extends BroadcastStates> {
  /** Called on every subtask for each broadcast record. */
  processBroadcastElement(
    value: Element,
    context: BroadcastContext<States, Broadcast>,
    out: Collector<Out>,
  ): Synchronous
}

/** The additional handlers of a process function whose keyed stream is connected to a broadcast stream. */
export interface KeyedBroadcastHandler<
  K,
  Element,
  Out,
  States extends StateDescriptors,
  Broadcast extends BroadcastStates,
> {
  /** Called on every subtask for each broadcast record. */
  processBroadcastElement(
    value: Element,
    context: KeyedBroadcastContext<States, Broadcast>,
    out: Collector<Out>,
  ): Synchronous
  /**
   * Called exactly once for each call of `applyToKeyedState` and each key that then had state or timers, in the order of
   * those calls. `value` is read-only. `context.broadcast` may already have later changes.
   */
  // oxlint-disable-next-line typescript/no-explicit-any -- the handler declares the type of the value that it was given
  processKeyedState?(value: any, context: KeyedContext<K, States, Broadcast>, out: Collector<Out>): Synchronous
}

/** The argument of `process` on two connected streams without keys. */
export interface CoProcessFunction<A, B, Out, States extends StateDescriptors> extends Lifecycle<States> {
  /** Called for each record of the stream on which `connect` was called. */
  processElement1(value: A, context: ProcessContext<States>, out: Collector<Out>): Synchronous
  /** Called for each record of the stream that was passed to `connect`. */
  processElement2(value: B, context: ProcessContext<States>, out: Collector<Out>): Synchronous
}

/** The argument of `process` on two connected keyed streams. */
export interface KeyedCoProcessFunction<K, A, B, Out, States extends StateDescriptors> extends KeyedLifecycle<
  K,
  Out,
  States
> {
  /** Called for each record of the stream on which `connect` was called. */
  processElement1(value: A, context: KeyedContext<K, States>, out: Collector<Out>): Synchronous
  /** Called for each record of the stream that was passed to `connect`. */
  processElement2(value: B, context: KeyedContext<K, States>, out: Collector<Out>): Synchronous
}
