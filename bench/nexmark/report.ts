import { sum } from '../harness/statistics.ts'
import type { Throughput } from '../harness/throughput.ts'
import { mergeIntoFile, updatePage } from '../report/publish.ts'
import { formatNumber } from '../report/results.ts'
import { formatTable } from '../report/tables.ts'
import type { RunPlan } from './bounded-run.ts'
import { QUERY_NAMES, SYSTEM_PAIRS, type NexmarkSystem } from './queries.ts'

/** A row of nexmark.json. */
export interface NexmarkResult extends RunPlan, Throughput {}

const METRICS = ['recordsPerSecond', 'recordsPerCpuSecond'] as const

export async function publishNexmarkResults(results: NexmarkResult[]): Promise<void> {
  if (results.length === 0) return
  const isSuperseded = (row: NexmarkResult): boolean =>
    results.some(
      ({ query, system, parallelism }) =>
        query === row.query && system === row.system && parallelism === row.parallelism,
    )
  await updatePage('nexmark', formatNexmarkTable(mergeIntoFile('bench/nexmark.json', results, isSuperseded)))
}

/** A query is listed if both systems of a pair have a result at the same parallelism. */
export function formatNexmarkTable(results: readonly NexmarkResult[]): string {
  const byParallelism = [...Map.groupBy(results, ({ parallelism }) => parallelism)].toSorted(([a], [b]) => a - b)
  const rows = SYSTEM_PAIRS.flatMap((pair) =>
    byParallelism.flatMap(([parallelism, group]) =>
      formatComparisons(`${pair.join(' against ')}, parallelism ${parallelism}`, pair, group),
    ),
  )
  return formatTable(['Systems', 'Query', 'Events/s', 'Flink', 'Factor', 'Events/CPU-second', 'Flink', 'Factor'], rows)
}

function formatComparisons(title: string, pair: readonly NexmarkSystem[], results: NexmarkResult[]): string[][] {
  const comparisons = QUERY_NAMES.flatMap((query) => {
    const [own, peer] = pair.map((system) => results.find((row) => row.query === query && row.system === system))
    return own && peer ? { query, own, peer } : []
  })
  if (comparisons.length === 0) return []
  const means = METRICS.map((metric) =>
    Math.exp(sum(comparisons.map(({ own, peer }) => Math.log(own[metric] / peer[metric]))) / comparisons.length),
  )
  return [
    ...comparisons.map(({ query, own, peer }, rowIndex) => [
      rowIndex === 0 ? title : '',
      query,
      ...METRICS.flatMap((metric) => [
        formatNumber(own[metric]),
        formatNumber(peer[metric]),
        formatRatio(own[metric] / peer[metric]),
      ]),
    ]),
    [
      '',
      `Geometric mean of ${comparisons.length} of ${QUERY_NAMES.length}`,
      ...means.flatMap((mean) => ['', '', formatRatio(mean)]),
    ],
  ]
}

function formatRatio(ratio: number): string {
  return `**${ratio.toFixed(2)}×**`
}
