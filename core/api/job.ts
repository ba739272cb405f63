import { getErrorMessage, MillraceError } from '../util/errors.ts'
import type { ConnectorSettings } from '../spi/settings.ts'
import type { Source } from '../spi/source.ts'
import type { ListStateDescriptors } from '../spi/state.ts'
import { checkFunction, checkName } from '../graph/checks.ts'
import { GraphBuilder, type LogicalGraph } from '../graph/graph.ts'
import { resolveDeadLetterPolicy, type DeadLetterPolicy, type FailureOptions } from './error-policy.ts'
import { resolveEventTime, type EventTimeOptions } from './event-time.ts'
import { resolveParams, type JobParams } from './params.ts'
import { DataStream } from './streams.ts'
import type { TableRecord } from './table-options.ts'
import { createTable, type Table } from './table.ts'

/** A named dataflow, as returned by `defineJob`. A job module has one as its default export. */
export interface Job {
  /** The name under which the job's checkpoints, Redis keys and Kafka transactions are stored. */
  readonly name: string
  /** Describes the dataflow on `env`. */
  readonly build: (env: Environment) => void
  /** Settings by connector, which run options and flags override. */
  readonly settings: ConnectorSettings
  /** Set by `onError: 'dead-letter'`. */
  readonly deadLetterPolicy?: DeadLetterPolicy | undefined
  /** What `build` receives as `env.params`. Set from the option `params` when the job is started. */
  readonly params?: JobParams
  /** Replaces `name` when the job is started with `params`, so that one module can be run as several jobs. */
  readonly getName?: (params: JobParams) => string
}

/** The third argument of `defineJob`. Its other properties are settings by connector, as in `{ kafka: { … } }`. */
export interface JobOptions extends FailureOptions {
  readonly [connector: string]: object | FailureOptions[keyof FailureOptions]
}

/**
 * Defines a job. `build` runs once per subtask and also to plan the job, so it must be synchronous and describe the
 * same dataflow each time. `options` holds `onError`, and settings by connector, as in `{ kafka: { … } }`.
 *
 * @example
 * ```ts
 * export default defineJob('doubles', (env) => {
 *   env
 *     .fromSource('numbers', iterableSource([1, 2, 3]))
 *     .map((value) => value * 2)
 *     .print()
 * })
 * ```
 */
export function defineJob<Params extends object = JobParams>(
  name: string,
  build: (env: Environment<Params>) => unknown,
  options: JobOptions | ConnectorSettings = {},
): Job {
  checkName(name, "The job's name")
  checkFunction(build, "defineJob's second argument")
  const { onError, maxFailureRate, ...settings } = options as JobOptions
  const invalidEntry = Object.entries(settings).find(([, value]) => value !== undefined && !isSettingsObject(value))
  if (invalidEntry) {
    throw new MillraceError(
      'INVALID_JOB',
      `defineJob's third argument holds onError, maxFailureRate and settings by connector, as in { kafka: { … } }. Give ${invalidEntry[0]} to run, or as a flag`,
    )
  }
  return {
    name,
    settings: settings as ConnectorSettings,
    deadLetterPolicy: resolveDeadLetterPolicy({ onError, maxFailureRate }),
    build(env) {
      if (build(env as Environment<Params>) instanceof Promise) {
        throw new MillraceError(
          'INVALID_JOB',
          `Job '${name}' is built by an async function. Await at the top of the module instead`,
        )
      }
    },
  }
}

function isSettingsObject(value: unknown): boolean {
  return typeof value === 'object' && !Array.isArray(value)
}

/** The argument of a job's `build` function, which creates the job's source streams. */
export class Environment<Params extends object = JobParams> {
  constructor(
    private readonly builder: GraphBuilder,
    /**
     * The option `params` of `run`, `start` or `testDriver`, or the `--param` flags. It is the same on every thread.
     *
     * @example
     * const threshold = Number(env.params.threshold ?? 30)
     */
    readonly params: Readonly<Params>,
  ) {}

  /**
   * Returns the stream of the records that `source` emits. `id` must be unique in the job, since the source's state is
   * saved under it. `options` configures event time and watermarks.
   *
   * @example
   * ```ts
   * const readings = env.fromSource('readings', kafkaSource({ topic: 'readings', format: json<Reading>() }), {
   *   timestamp: (reading) => reading.ts,
   *   maxOutOfOrderness: '5s',
   * })
   * ```
   */
  fromSource<T, States extends ListStateDescriptors>(
    id: string,
    source: Source<T, States>,
    options?: EventTimeOptions<T>,
  ): DataStream<T> {
    checkName(id, "fromSource's first argument")
    return this.addSource(id, source, options, false)
  }

  /**
   * Returns the table of the `{ key, value }` records that `source` emits, where a `null` value deletes. What the
   * source holds at the start is applied before any stream record is joined with the table. `options` are those of
   * `fromSource`.
   *
   * @example
   * ```ts
   * const customers = env.fromTable('customers', kafkaRecordSource({ topic: 'customers', format: json<Customer>() }))
   * ```
   */
  fromTable<T extends TableRecord<unknown, unknown>, States extends ListStateDescriptors>(
    id: string,
    source: Source<T, States>,
    options?: EventTimeOptions<T>,
  ): Table<NonNullable<T['key']>, NonNullable<T['value']>> {
    checkName(id, "fromTable's first argument")
    return createTable(this.addSource(id, source, options, true), id, `${id}:rows`)
  }

  private addSource<T, States extends ListStateDescriptors>(
    id: string,
    source: Source<T, States>,
    options: EventTimeOptions<T> | undefined,
    isTableSource: boolean,
  ): DataStream<T> {
    // oxlint-disable-next-line typescript/unbound-method -- it is only looked at
    checkFunction(source?.open, `The open method of source '${id}'`)
    const node = this.builder.addNode({
      kind: 'source',
      id,
      states: { ...source.state },
      connector: source,
      isTableSource,
      eventTime: resolveEventTime(options as EventTimeOptions<unknown> | undefined, id),
    })
    return new DataStream(this.builder, [{ from: node, partitioning: 'forward' }])
  }
}

/** Returns a copy of `job` whose `build` function receives `params`. */
export function bindParams(job: Job, params: object | undefined): Job {
  if (params === undefined) return job
  const resolved = resolveParams(params)
  return { ...job, name: job.getName?.(resolved) ?? job.name, params: resolved }
}

/** Runs the job's `build` function, and returns the dataflow that it describes. */
export function buildGraph(job: Job): LogicalGraph {
  const builder = new GraphBuilder()
  try {
    job.build(new Environment(builder, job.params ?? resolveParams()))
  } catch (cause) {
    if (cause instanceof MillraceError) throw cause
    throw new MillraceError('INVALID_JOB', `Job '${job.name}' could not be built: ${getErrorMessage(cause)}`, { cause })
  }
  return { ...builder.build(job.name), deadLetterPolicy: job.deadLetterPolicy }
}
