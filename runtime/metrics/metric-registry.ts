import type { Counter, DeadLetterReport, MetricRegistry, Statistics, StatisticsRow } from '../../core/spi/metrics.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { checkOneOf } from '../../core/util/options.ts'

const METRIC_NAME_PATTERN = /^[a-zA-Z][a-zA-Z0-9_]{0,99}$/
const MAX_METRICS_PER_KIND = 1000
const MAX_RECENT_DEAD_LETTERS = 20
const MAX_REASON_LENGTH = 500
/** The labels that every series of an operator has. */
const RESERVED_LABELS = ['job_name', 'step']

export interface RecentDeadLetter extends Required<DeadLetterReport> {
  readonly time: number
}

/** One subtask's rows of a `Statistics` table. */
export interface StatisticsSnapshot extends Pick<Statistics, 'name' | 'columns'> {
  readonly scope: string
  readonly rows: readonly (readonly [id: string, row: StatisticsRow])[]
  /** Set if `collect` threw. */
  readonly error?: string
}

class LocalCounter implements Counter {
  value = 0

  inc(amount = 1): void {
    this.value += amount
  }
}

/** The metrics that the code of one operator has created on one subtask. Its methods are bound. */
export class OperatorMetricRegistry implements MetricRegistry {
  /** Oldest first. */
  readonly recentDeadLetters: RecentDeadLetter[] = []
  private readonly counters = new Map<string, LocalCounter>()
  private readonly gauges = new Map<string, () => number>()
  private readonly statistics = new Map<string, Statistics>()

  constructor(private readonly operatorName: string) {}

  readonly counter = (name: string): Counter =>
    this.counters.get(name) ?? addMetric(this.counters, name, new LocalCounter(), 'counter')

  readonly gauge = (name: string, getValue: () => number): void => {
    checkFunction(getValue, `The second argument of gauge('${name}')`)
    addMetric(this.gauges, name, getValue, 'gauge')
  }

  readonly registerStatistics = (statistics: Statistics): void => {
    const { name, columns } = statistics
    checkFunction(Reflect.get(statistics, 'collect'), `collect of the statistics '${name}'`)
    if (RESERVED_LABELS.includes(name))
      throw new MillraceError('INVALID_JOB', `'${name}' cannot name statistics, since it is a built-in label`)
    for (const [index, [column, type]] of Object.entries(columns).entries()) {
      checkMetricName(column, index, 'column')
      checkOneOf(type, ['counter', 'gauge', 'text', 'warning'], `The type of the column '${column}'`)
    }
    addMetric(this.statistics, name, statistics, 'statistics table')
  }

  readonly reportDeadLetter = ({ position, reason, destination, operator }: DeadLetterReport): void => {
    this.counter('dead_letters').inc()
    const letter = {
      time: Date.now(),
      operator: operator ?? this.operatorName,
      position,
      destination,
      reason: reason.length > MAX_REASON_LENGTH ? `${reason.slice(0, MAX_REASON_LENGTH)}…` : reason,
    }
    if (this.recentDeadLetters.push(letter) > MAX_RECENT_DEAD_LETTERS) this.recentDeadLetters.shift()
  }

  readCounters(): Record<string, number> {
    return Object.fromEntries([...this.counters].map(([name, { value }]) => [name, value]))
  }

  /** A gauge whose function throws is NaN, which means unknown. */
  readGauges(): Record<string, number> {
    return Object.fromEntries([...this.gauges].map(([name, getValue]) => [name, readGauge(getValue)]))
  }

  collectStatistics(): StatisticsSnapshot[] {
    return Array.from(this.statistics.values(), (statistics) => {
      const { name, scope = this.operatorName, columns } = statistics
      try {
        return { name, scope, columns, rows: collectRows(statistics) }
      } catch (error) {
        return { name, scope, columns, rows: [], error: getErrorMessage(error) }
      }
    })
  }
}

function addMetric<Metric>(metrics: Map<string, Metric>, name: string, metric: Metric, kind: string): Metric {
  if (!metrics.has(name)) checkMetricName(name, metrics.size, kind)
  metrics.set(name, metric)
  return metric
}

function checkMetricName(name: string, existingCount: number, kind: string): void {
  if (typeof name === 'string' && METRIC_NAME_PATTERN.test(name) && existingCount < MAX_METRICS_PER_KIND) return
  throw new MillraceError(
    'INVALID_JOB',
    `'${name}' cannot name a ${kind}. An operator may have ${MAX_METRICS_PER_KIND} ${kind}s, named with letters, digits and underscores`,
  )
}

function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw new MillraceError('INVALID_JOB', `${name} must be a function`)
}

function readGauge(getValue: () => number): number {
  try {
    return Number(getValue())
  } catch {
    return NaN
  }
}

/** Copies only the declared columns, as primitives, so that the rows can cross threads. */
function collectRows(statistics: Statistics): StatisticsSnapshot['rows'] {
  const columns = Object.entries(statistics.columns)
  return Array.from(statistics.collect(), ([id, row]) => {
    const copy: Record<string, number | string> = {}
    for (const [column, type] of columns) {
      const value = row[column] ?? undefined
      if (value !== undefined) copy[column] = type === 'counter' || type === 'gauge' ? Number(value) : String(value)
    }
    return [String(id), copy] as const
  })
}
