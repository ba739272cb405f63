/** A monotonic counter, per operator and subtask. */
export interface Counter {
  inc(amount?: number): void
}

/**
 * The type of a column of statistics. A `counter` only rises and a `gauge` may fall; both are summed over the subtasks
 * and exported as metrics. `text` is shown on the dashboard only, as is `warning`, which also marks its row as faulty.
 */
export type StatisticsColumnType = 'counter' | 'gauge' | 'text' | 'warning'

/** The values of one row of statistics, by column name. A column may be omitted. */
export type StatisticsRow = Readonly<Record<string, number | string | undefined>>

/**
 * A table of figures for entities that come and go at run time, such as rules or tenants.
 *
 * @example
 * // Exported as millrace_tenant_orders_total{tenant="acme"}.
 * ctx.registerStatistics({
 *   name: 'tenant',
 *   columns: { orders: 'counter' },
 *   collect: () => orderCounts.entries().map(([tenant, orders]) => [tenant, { orders }]),
 * })
 */
export interface Statistics {
  /** What a row describes. It is the prefix of the metric names, and the name of the label that holds the row's id. */
  readonly name: string
  /** Tables with the same `name` and `scope` are merged by row id. Default: the operator's id. */
  readonly scope?: string
  /** The type of each column, by name. */
  readonly columns: Readonly<Record<string, StatisticsColumnType>>
  /** Returns this subtask's rows, each with its id. Called between records, and only when the figures are requested. */
  collect(): Iterable<readonly [id: string, row: StatisticsRow]>
}

/** Creates the metrics of one operator on one subtask. A name consists of letters, digits and underscores. */
export interface MetricRegistry {
  /** Returns a counter, which is exported as `millrace_<name>_total`. */
  readonly counter: (name: string) => Counter
  /** Registers a gauge, which is exported as `millrace_<name>`. `getValue` is called when metrics are requested. */
  readonly gauge: (name: string, getValue: () => number) => void
  /** Registers a table of figures, which the dashboard shows and the metrics export with a bounded number of labels. */
  readonly registerStatistics: (statistics: Statistics) => void
}

/** Describes a record that was diverted because it could not be processed. */
export interface DeadLetterReport {
  /** Where the record came from, such as `readings-3, offset 41`. */
  readonly position: string
  readonly reason: string
  /** Where the record was written, such as a topic's name. */
  readonly destination: string
  /** The operator that failed on the record. Default: the one that reports it. */
  readonly operator?: string
}
