import { isMillrace } from '../harness/systems.ts'
import { formatNumber, type Comparison } from './results.ts'

const WIDTH = 760
const LABEL_WIDTH = 180
const MAX_BAR_WIDTH = 490
const LINE_HEIGHT = 20
const MARGIN = 16

/** Records per CPU-second as bars. Each workload has its own scale, which starts at zero. */
export function renderChart(comparisons: Comparison[]): string {
  const lines = [
    `<text x="${MARGIN}" font-size="15" font-weight="bold">Records per CPU-second (longer is better)</text>`,
    ...comparisons.flatMap(renderComparison),
  ]
  const height = lines.length * LINE_HEIGHT + 2 * MARGIN
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" font-family="sans-serif" font-size="12">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...lines.map(
      (line, index) => line && `<g transform="translate(0 ${MARGIN + (index + 1) * LINE_HEIGHT})">${line}</g>`,
    ),
    '</svg>\n',
  ].join('\n')
}

function renderComparison({ title, results }: Comparison): string[] {
  const best = Math.max(...results.map((result) => result.recordsPerCpuSecond))
  const bars = results.map(({ system, recordsPerCpuSecond }) => {
    const length = Math.round((recordsPerCpuSecond / best) * MAX_BAR_WIDTH)
    return (
      `<text x="${LABEL_WIDTH - 8}" text-anchor="end">${system}</text>` +
      `<rect x="${LABEL_WIDTH}" y="-12" width="${length}" height="15" fill="${isMillrace(system) ? '#0b6fb8' : '#aab2ba'}"/>` +
      `<text x="${LABEL_WIDTH + length + 6}">${formatNumber(recordsPerCpuSecond)}</text>`
    )
  })
  return ['', `<text x="${MARGIN}" font-weight="bold">${title}</text>`, ...bars]
}
