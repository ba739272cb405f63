import { isMillrace } from '../harness/systems.ts'
import { formatNumber, type Comparison, type Measurement, type Result } from './results.ts'

export function formatResultsTable(comparisons: Comparison[]): string {
  const rows = comparisons.flatMap(({ title, results }) =>
    results.map((result, index) => [
      index === 0 ? title : '',
      result.system,
      formatNumber(result.recordsPerSecond) + formatRatioToBestPeer(result, results, 'recordsPerSecond'),
      formatNumber(result.recordsPerCpuSecond) + formatRatioToBestPeer(result, results, 'recordsPerCpuSecond'),
      formatNumber(result.peakRssBytes / 1e6),
    ]),
  )
  return formatTable(['Workload', 'System', 'Records/s', 'Records/CPU-second', 'Peak memory, MB'], rows)
}

export function formatMeasurementsTable(measurements: (Measurement & { probe: string })[]): string {
  const rows = measurements.map(({ probe, measure, value, unit }, index) => [
    probe === measurements[index - 1]?.probe ? '' : `\`${probe}\``,
    measure,
    `${formatNumber(value)} ${unit}`,
  ])
  return formatTable(['Probe', 'Measure', 'Value'], rows)
}

/** Replaces what lies between `<!-- name -->` and `<!-- /name -->`. */
export function replaceSection(page: string, name: string, content: string): string {
  const [open, close] = [`<!-- ${name} -->`, `<!-- /${name} -->`]
  const [start, end] = [page.indexOf(open), page.indexOf(close)]
  if (start < 0 || end < start) throw new Error(`The page needs ${open} and then ${close}`)
  return `${page.slice(0, start)}${open}\n\n${content}\n\n${page.slice(end)}`
}

function formatRatioToBestPeer(
  result: Result,
  all: Result[],
  metric: 'recordsPerSecond' | 'recordsPerCpuSecond',
): string {
  const peers = all.filter(({ system }) => !isMillrace(system)).map((peer) => peer[metric])
  if (!isMillrace(result.system) || peers.length === 0) return ''
  return ` (**${(result[metric] / Math.max(...peers)).toFixed(2)}×**)`
}

export function formatTable(header: string[], rows: string[][]): string {
  const separator = header.map((_, column) => (column < 2 ? '---' : '--:'))
  return [header, separator, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n')
}
