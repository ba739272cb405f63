import { isMillrace } from '../harness/systems.ts'
import { WORKLOADS } from '../workloads.ts'

/** A row of results.json. */
export interface Result {
  workload: string
  system: string
  recordsPerSecond: number
  recordsPerCpuSecond: number
  peakRssBytes: number
}

/** What a probe measured. A row of probes.json is this and the probe's name. */
export interface Measurement {
  measure: string
  value: number
  unit: string
}

export interface Comparison {
  title: string
  /** Millrace first, then the peers from the best down. */
  results: Result[]
}

/** Replaces the superseded rows with `added`, at the index of the first. Appends `added` if there are none. */
export function mergeRows<Row>(rows: Row[], added: Row[], isSuperseded: (row: Row) => boolean): Row[] {
  const index = rows.findIndex(isSuperseded)
  const retained = rows.filter((row) => !isSuperseded(row))
  return retained.toSpliced(index < 0 ? retained.length : index, 0, ...added)
}

export function groupByWorkload(results: Result[]): Comparison[] {
  const compareResults = (a: Result, b: Result): number =>
    Number(isMillrace(b.system)) - Number(isMillrace(a.system)) ||
    (isMillrace(a.system) ? a.system.localeCompare(b.system) : b.recordsPerCpuSecond - a.recordsPerCpuSecond)
  return WORKLOADS.map(({ name, title }) => ({
    title,
    results: results.filter(({ workload }) => workload === name).sort(compareResults),
  })).filter((comparison) => comparison.results.length > 0)
}

export function formatNumber(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 })
}
