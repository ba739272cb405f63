import { Counter, Gauge, Registry } from 'prom-client'
import type { OperatorMetrics } from '../../runtime/task/protocol.ts'
import { takeSample, type Sample } from '../monitor/sample.ts'
import { isReady, getRunners, type MonitoredJob } from '../monitor/monitored-job.ts'
import { collectStatistics, isNumericColumn, type StatisticsTable } from '../monitor/statistics.ts'
import { sum } from '../monitor/sum.ts'
import { LabelLimiter } from './label-limiter.ts'

type Labels = Record<string, string | number>
/** A point with no finite value is left out, which is how Prometheus represents an unknown figure. */
type Point = readonly [value: number | undefined, labels?: Labels]
/** A name that ends in `_total` is a counter's. */
type Family = readonly [name: string, help: string, points: readonly Point[]]

/** By job, then by the name and scope of a table. */
const labelLimiters = new WeakMap<MonitoredJob, Map<string, LabelLimiter>>()

/**
 * Returns the job's metrics in Prometheus's text format. They are collected on demand, and contain no keys or records.
 */
export async function renderMetrics(job: MonitoredJob, warningCount: number): Promise<{ type: string; body: string }> {
  const [sample, tables = []] = await Promise.all([takeSample(job), collectStatistics(job)])
  const registry = new Registry()
  registry.setDefaultLabels({ job_name: job.name })
  const builtInFamilies = [...createJobFamilies(job, sample, warningCount), ...createSubtaskFamilies(sample)]
  const userFamilies = [...listOperatorFamilies(sample), ...tables.flatMap((table) => listTableFamilies(job, table))]
  for (const family of [...builtInFamilies, ...mergeUserFamilies(userFamilies, builtInFamilies)])
    registerFamily(registry, family)
  return { type: registry.contentType, body: await registry.metrics() }
}

function registerFamily(registry: Registry, [name, help, points]: Family): void {
  const finitePoints = points.filter(([value]) => Number.isFinite(value))
  if (finitePoints.length === 0) return
  const labelNames = [...new Set(finitePoints.flatMap(([, labels = {}]) => Object.keys(labels)))]
  const config = { name: `millrace_${name}`, help, labelNames, registers: [registry] }
  const metric = name.endsWith('_total') ? new Counter(config) : new Gauge(config)
  for (const [value, labels = {}] of finitePoints) {
    if (metric instanceof Gauge) metric.set(labels, value!)
    else metric.inc(labels, Math.max(0, value!))
  }
}

function createJobFamilies(job: MonitoredJob, sample: Sample, warningCount: number): Family[] {
  const { checkpoints, lastCheckpoint, issues, lagTrend, bottleneck, loads } = sample
  const last = checkpoints.at(-1)
  const { user, system } = process.cpuUsage()
  const recoveries = sum(getRunners(job).map((runner) => runner.recoveries))
  const catchUpMs = lagTrend?.catchUpMs
  const busyShares = Array.from(loads, ([step, { busyShare }]): Point => [busyShare, { step }])
  return [
    ['ready', '1 while the job processes records', [[Number(isReady(job))]]],
    ['healthy', '1 while the job is ready and has no issue', [[Number(isReady(job) && issues.length === 0)]]],
    [
      'issue',
      'Present while the job has an issue of this kind',
      issues.map(({ kind, severity }) => [1, { kind, severity }]),
    ],
    ['parallelism', 'Subtasks of the job', [[job.parallelism]]],
    ['lag_records', 'Records left to read, in the whole job', [[sample.isLagPartial ? undefined : sample.lag]]],
    ['lag_trend_records_per_second', 'How fast the lag changes', [[lagTrend?.recordsPerSecond]]],
    ['catch_up_seconds', 'Time until a falling lag reaches zero', [[catchUpMs && catchUpMs / 1000]]],
    ['repartition_lag_batches', "Batches that wait in a cluster's repartition topics", [[sample.repartitionLag]]],
    ['step_busy_ratio', 'Share of time in which an operator works, on its busiest thread', busyShares],
    [
      'step_bottleneck',
      'Present for the operator that limits throughput',
      bottleneck === undefined ? [] : [[1, { step: bottleneck }]],
    ],
    ['recoveries_total', 'Times that the job went back to a checkpoint while running', [[recoveries]]],
    ['warnings_total', 'Warnings and errors that the job has raised, as in an outage', [[warningCount]]],
    [
      'checkpoint_age_seconds',
      'Age of the newest checkpoint; in a cluster, of the subtask where that is highest',
      [[lastCheckpoint && Math.max(0, sample.time - lastCheckpoint.time) / 1000]],
    ],
    ['last_checkpoint_id', 'Number of the newest checkpoint', [[last?.id]]],
    ['last_checkpoint_timestamp_seconds', 'Start time of the newest checkpoint', [[last && last.time / 1000]]],
    ['last_checkpoint_duration_seconds', 'Duration of the newest checkpoint', [[last && last.duration / 1000]]],
    ['last_checkpoint_bytes', 'Bytes that the newest checkpoint wrote', [[last?.bytes]]],
    ['process_cpu_seconds_total', 'CPU time of the process', [[(user + system) / 1e6]]],
    ['process_resident_memory_bytes', 'Memory of the process', [[process.memoryUsage.rss()]]],
  ]
}

function createSubtaskFamilies(sample: Sample): Family[] {
  const operators = listLabelledOperators(sample)
  const mapOperators = (getValue: (operator: OperatorMetrics) => number): Point[] =>
    operators.map(([operator, labels]) => [getValue(operator), labels])
  const mapSubtasks = (field: 'cachedKeys' | 'changedKeys'): Point[] =>
    sample.subtasks.map((metrics) => [metrics[field], { subtask: metrics.subtask }])
  const lags = operators.flatMap(([operator, labels]) =>
    operator.partitions.map(({ name, lag }): Point => [lag, { ...labels, partition: name }]),
  )
  const stalls = operators.flatMap(([{ watermarkStall: stall }, labels]): Point[] =>
    stall ? [[stall.durationMs / 1000, { ...labels, source: stall.source, partition: stall.partition ?? '' }]] : [],
  )
  return [
    [
      'step_records_total',
      'Records that an operator has received, or a source has read',
      mapOperators((operator) => operator.records),
    ],
    [
      'step_busy_seconds_total',
      'Time spent working, or waiting for another system',
      mapOperators(({ busy, waiting }) => (busy + waiting) / 1000),
    ],
    [
      'step_backpressure_seconds_total',
      'Time blocked by downstream operators',
      mapOperators((operator) => operator.backpressure / 1000),
    ],
    ['step_watermark_seconds', 'The current watermark', mapOperators((operator) => operator.watermark / 1000)],
    ['step_watermark_held_seconds', 'How long a source or partition has held event time back', stalls],
    ['partition_lag_records', 'Records left to read', lags],
    ['cached_keys', 'Keys whose state is in memory', mapSubtasks('cachedKeys')],
    ['changed_keys', 'Keys that changed since the last checkpoint', mapSubtasks('changedKeys')],
  ]
}

/** One family for each counter and gauge of each operator and subtask. */
function listOperatorFamilies(sample: Sample): Family[] {
  return listLabelledOperators(sample).flatMap(([{ counters, gauges }, labels]) =>
    Object.entries({ counter: counters, gauge: gauges }).flatMap(([type, values]) =>
      Object.entries(values).map(([name, value]): Family => [
        getMetricName(name, type),
        `A ${type} of an operator or connector`,
        [[value, labels]],
      ]),
    ),
  )
}

function listTableFamilies(job: MonitoredJob, table: StatisticsTable): Family[] {
  const { name, scope, columns } = table
  const limiters = labelLimiters.getOrInsertComputed(job, () => new Map())
  const rows = limiters.getOrInsertComputed(JSON.stringify([name, scope]), () => new LabelLimiter()).limitRows(table)
  return [...columns]
    .filter(([, type]) => isNumericColumn(type))
    .map(([column, type]) => [
      getMetricName(`${name}_${column}`, type),
      `A ${type} for each ${name}`,
      Array.from(rows, ([id, row]): Point => [Number(row.get(column)), { step: scope, [name]: id }]),
    ])
}

function getMetricName(name: string, type: string): string {
  const baseName = name.replace(/(_total)+$/, '')
  return type === 'counter' ? `${baseName}_total` : baseName
}

/** Joins the families of one name. A name that collides with a built-in metric gets the prefix `user_`. */
function mergeUserFamilies(families: readonly Family[], builtInFamilies: readonly Family[]): Family[] {
  const builtInNames = new Set(builtInFamilies.map(([name]) => name))
  const byName = Map.groupBy(families, ([name]) => (builtInNames.has(name) ? `user_${name}` : name))
  return Array.from(byName, ([name, group]) => [name, group[0]![1], group.flatMap(([, , points]) => points)])
}

function listLabelledOperators({ subtasks }: Sample): [OperatorMetrics, Labels][] {
  return subtasks.flatMap(({ subtask, operators }) =>
    operators.map((operator): [OperatorMetrics, Labels] => [operator, { step: operator.name, subtask }]),
  )
}
