import type { StatisticsColumnType } from '../../core/spi/metrics.ts'
import type { StatisticsSnapshot } from '../../runtime/metrics/metric-registry.ts'
import { collectMetrics } from './metrics-collector.ts'
import { getRunners, isProcessing, type MonitoredJob } from './monitored-job.ts'

/** The rows that all operators and subtasks of this process report under one name and scope. */
export interface StatisticsTable {
  readonly name: string
  readonly scope: string
  readonly columns: ReadonlyMap<string, StatisticsColumnType>
  /** By id, then by column. */
  readonly rows: ReadonlyMap<string, ReadonlyMap<string, number | string>>
  readonly error: string | undefined
}

/** Returns undefined if a subtask does not respond, since the sums would be too low. */
export async function collectStatistics(job: MonitoredJob): Promise<StatisticsTable[] | undefined> {
  const runners = getRunners(job)
  if (runners.length === 0 || !runners.every(isProcessing)) return undefined
  const responses = await collectMetrics(runners, undefined, { includesStatistics: true })
  if (responses.some((subtasks) => subtasks.length === 0)) return undefined
  return mergeStatistics(responses.flat().flatMap(({ operators }) => operators.flatMap(({ statistics }) => statistics)))
}

/** Sums the numbers of each row, and takes its first text that is not empty. */
export function mergeStatistics(snapshots: readonly StatisticsSnapshot[]): StatisticsTable[] {
  const groups = Map.groupBy(snapshots, ({ name, scope }) => JSON.stringify([name, scope]))
  return Array.from(groups.values(), (group) => {
    const rows = new Map<string, Map<string, number | string>>()
    for (const [id, values] of group.flatMap((snapshot) => snapshot.rows)) {
      const row = rows.getOrInsertComputed(id, () => new Map())
      for (const [column, value] of Object.entries(values)) {
        const previous = row.get(column)
        row.set(column, typeof previous === 'number' ? previous + Number(value) : previous || value!)
      }
    }
    const { name, scope } = group[0]!
    // The operator that has the most columns determines their order.
    const columnLists = group.map((snapshot) => Object.entries(snapshot.columns)).sort((a, b) => b.length - a.length)
    const columns = new Map(columnLists.flat())
    return { name, scope, columns, rows, error: group.find(({ error }) => error !== undefined)?.error }
  })
}

export function isNumericColumn(type: StatisticsColumnType): boolean {
  return type === 'counter' || type === 'gauge'
}
