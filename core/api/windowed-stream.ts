import type { TimeDomain } from './process-function.ts'
import type { DataStream, Stream } from './streams.ts'
import { toMillis, toPositiveMillis, type Duration } from '../util/duration.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOptionNames, checkOneOf, checkPositiveInteger } from '../util/options.ts'
import type { AggregateFunction, StateOptions } from '../spi/state.ts'
import { checkFunction, checkName } from '../graph/checks.ts'
import type { WindowFunctionDescription, WindowSettings } from '../graph/node.ts'
import { MAX_SPAN_MS } from './event-time.ts'
import { resolveLatePolicy, type LateData } from './late-data.ts'
import type { Window, WindowAssigner } from './window-assigners.ts'

const MAX_SEPARATE_WINDOWS = 100_000

/** The options of `window`. */
export interface WindowOptions<T> {
  /** How long after it fires a window still accepts records. It fires again for each of them. Default 0. */
  allowedLateness?: Duration
  /**
   * Also emits the result of an open window, with `isFinal: false`, this much processing time after it has changed.
   * Default: only final results.
   */
  emitEvery?: Duration
  /** Receives the records that arrive after `allowedLateness`. Default: the topic `millrace-JOB-late`. */
  lateData?: LateData<T>
  /** Whether records are assigned to windows by event time or by processing time. Default `'event'`. */
  time?: TimeDomain
}

/** How to restore what a window has stored, if its type `Stored` has changed: an accumulator, or else a record. */
export type WindowStateOptions<Stored> = Pick<StateOptions<Stored>, 'version' | 'migrate'>

/** The record that a window emits when it fires. Its timestamp is `end - 1`, or a count window's last record's. */
export interface WindowResult<K, Value> extends Window<K> {
  /** The result of the window function. */
  readonly value: Value
  /** Set only with `emitEvery`: false for an early result, and true once the window has ended. */
  readonly isFinal?: boolean
}

/** A keyed stream whose records are grouped into windows. Each method saves its state under `id`. */
export class WindowedStream<K, T> {
  private readonly settings: WindowSettings

  /** @internal */
  constructor(
    private readonly stream: Stream<T>,
    assigner: WindowAssigner,
    options: WindowOptions<T> = {},
  ) {
    this.settings = resolveSettings(assigner, options)
  }

  /**
   * Adds each record to its window's accumulator on arrival, and emits `fn.getResult` when the window fires. Session
   * windows require `fn.merge`. With it, sliding windows share the work on their common records.
   *
   * @example
   * ```ts
   * keyed.window(tumbling('1m')).aggregate('count', {
   *   createAccumulator: () => 0,
   *   add: (_, count) => count + 1,
   *   getResult: (count) => count,
   *   merge: (a, b) => a + b,
   * })
   * ```
   */
  aggregate<Accumulator, Out>(
    id: string,
    fn: AggregateFunction<T, Accumulator, Out>,
    options?: WindowStateOptions<NoInfer<Accumulator>>,
  ): DataStream<WindowResult<K, Out>> {
    checkName(id, "aggregate's first argument")
    for (const name of ['createAccumulator', 'add', 'getResult'] as const)
      checkFunction(fn?.[name], `${name} of '${id}'`)
    if (fn.merge !== undefined) checkFunction(fn.merge, `merge of '${id}'`)
    return this.addOperator(id, { kind: 'aggregate', merges: fn.merge ? 'slices' : 'nothing', fn }, options)
  }

  /** As `aggregate`, with the window's first record as the accumulator. */
  reduce(
    id: string,
    reduce: (result: T, value: T) => T,
    options?: WindowStateOptions<T>,
  ): DataStream<WindowResult<K, T>> {
    checkName(id, "reduce's first argument")
    checkFunction(reduce, `The reducer of '${id}'`)
    return this.addOperator(
      id,
      {
        kind: 'reduce',
        merges: 'sessions',
        fn: reduce as (result: unknown, value: unknown) => unknown,
      },
      options,
    )
  }

  /** Stores the records in state, and calls `fn` with all records of a window, in order of timestamp, when it fires. */
  process<Out>(
    id: string,
    fn: (values: T[], window: Window<K>) => Out,
    options?: WindowStateOptions<T>,
  ): DataStream<WindowResult<K, Out>> {
    checkName(id, "process's first argument")
    checkFunction(fn, `The window function of '${id}'`)
    return this.addOperator(
      id,
      {
        kind: 'process',
        merges: 'slices',
        fn: fn as (values: unknown[], window: Window<unknown>) => unknown,
      },
      options,
    )
  }

  private addOperator<Out>(
    id: string,
    fn: WindowFunctionDescription,
    stateOptions: WindowStateOptions<unknown> = {},
  ): DataStream<Out> {
    const { settings } = this
    checkMerging(id, settings.assigner, fn)
    checkOptionNames(stateOptions, ['version', 'migrate'], `Window '${id}'`)
    if (stateOptions.version !== undefined) checkPositiveInteger(stateOptions.version, `version of '${id}'`)
    if (stateOptions.migrate !== undefined) checkFunction(stateOptions.migrate, `migrate of '${id}'`)
    const windowFunction = { ...fn, stateOptions }
    return this.stream.addOperator({ kind: 'window', id, settings, windowFunction })
  }
}

function resolveSettings(assigner: WindowAssigner, options: WindowOptions<unknown>): WindowSettings {
  if (!['grid', 'session', 'calendar', 'count'].includes(assigner?.kind)) {
    throw new MillraceError(
      'INVALID_JOB',
      'window takes tumbling(size), sliding(size, slide), session(gap), calendar(unit) or countWindow(size)',
    )
  }
  checkOptionNames(options, ['allowedLateness', 'emitEvery', 'lateData', 'time'], 'window')
  const [firstOption] = Object.entries(options).find(([, value]) => value !== undefined) ?? []
  if (assigner.kind === 'count' && firstOption !== undefined) {
    throw new MillraceError('INVALID_OPTION', `A count window does not depend on time, so it takes no ${firstOption}`)
  }
  const time = checkOneOf(options.time ?? 'event', ['event', 'processing'], "window's time")
  const allowedLatenessMs = toMillis(options.allowedLateness ?? 0, "window's allowedLateness")
  const latePolicy = resolveLatePolicy(options.lateData, 'window')
  if (time === 'processing' && (allowedLatenessMs > 0 || options.lateData !== undefined)) {
    throw new MillraceError(
      'INVALID_OPTION',
      'No record is late in processing time. Leave out allowedLateness and lateData, or use event time',
    )
  }
  const { emitEvery } = options
  const emitEveryMs = emitEvery === undefined ? undefined : Math.ceil(toPositiveMillis(emitEvery, "window's emitEvery"))
  return {
    assigner,
    time,
    latePolicy,
    emitEveryMs,
    allowedLateness: Math.min(Math.round(allowedLatenessMs), MAX_SPAN_MS),
  }
}

function checkMerging(id: string, assigner: WindowAssigner, { merges }: WindowFunctionDescription): void {
  if (assigner.kind === 'calendar') return
  if (assigner.kind === 'session') {
    if (merges !== 'nothing') return
    throw new MillraceError('INVALID_JOB', `'${id}' needs merge(a, b), since a record can join two sessions into one`)
  }
  if (merges === 'slices' || assigner.size / assigner.slide <= MAX_SEPARATE_WINDOWS) return
  throw new MillraceError(
    'LIMIT_EXCEEDED',
    `'${id}' would add each record to more than ${MAX_SEPARATE_WINDOWS} windows. Use aggregate with merge, or a longer slide`,
  )
}
