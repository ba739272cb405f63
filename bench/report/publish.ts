import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { availableParallelism, cpus, totalmem } from 'node:os'
import { join } from 'node:path'
import { runCommand } from '../../it-tests/services/command.ts'
import { renderChart } from './chart.ts'
import { groupByWorkload, mergeRows, type Measurement, type Result } from './results.ts'
import { formatMeasurementsTable, replaceSection, formatResultsTable } from './tables.ts'

const ROOT = join(import.meta.dirname, '../..')
const PAGE_PATH = join(ROOT, 'docs/performance.md')
const CHART_FILE_NAME = 'performance.svg'

export async function publishResults(results: Result[]): Promise<void> {
  const isSuperseded = (row: Result): boolean =>
    results.some((result) => result.workload === row.workload && result.system === row.system)
  const comparisons = groupByWorkload(mergeIntoFile('bench/results.json', results, isSuperseded))
  writeFileSync(join(ROOT, 'docs', CHART_FILE_NAME), renderChart(comparisons))
  await updatePage(
    'results',
    `![Records per CPU-second on each workload](${CHART_FILE_NAME})\n\n${formatResultsTable(comparisons)}`,
  )
}

export async function publishMeasurements(probe: string, measurements: Measurement[]): Promise<void> {
  const added = measurements.map((measurement) => ({ probe, ...measurement }))
  await updatePage(
    'probes',
    formatMeasurementsTable(mergeIntoFile('bench/probes.json', added, (row) => row.probe === probe)),
  )
}

export function mergeIntoFile<Row>(file: string, added: Row[], isSuperseded: (row: Row) => boolean): Row[] {
  const path = join(ROOT, file)
  const rows = mergeRows(existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : [], added, isSuperseded)
  writeFileSync(path, `${JSON.stringify(rows, null, 2)}\n`)
  return rows
}

export async function updatePage(section: string, content: string): Promise<void> {
  const machine = `${availableParallelism()} cores (${cpus()[0]?.model}) and ${Math.round(totalmem() / 2 ** 30)} GiB`
  const caption = `Measured on ${machine}, shared with the broker and Redis, on Node ${process.versions.node}.`
  writeFileSync(PAGE_PATH, replaceSection(readFileSync(PAGE_PATH, 'utf8'), section, `${content}\n\n${caption}`))
  await runCommand(join(ROOT, 'node_modules/.bin/oxfmt'), [PAGE_PATH], { cwd: ROOT })
}
