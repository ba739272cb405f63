import type { StatisticsTable } from '../monitor/statistics.ts'
import type { StatisticsView } from './page/api.ts'

const MAX_ROWS = 100

type Row = ReadonlyMap<string, number | string>

/**
 * Returns the rows whose id or text contains `search`, ignoring case. Rows with a warning come first, then those with
 * the highest gauges, and otherwise the most recently added.
 */
export function createStatisticsView(
  { name, scope, columns, rows, error }: StatisticsTable,
  search: string,
): StatisticsView {
  const listColumns = (expectedType: string): string[] =>
    [...columns].flatMap(([column, type]) => (type === expectedType ? column : []))
  const [warningColumns, gaugeColumns] = [listColumns('warning'), listColumns('gauge')]
  const hasWarning = (row: Row): boolean => warningColumns.some((column) => row.get(column))
  const sumGauges = (row: Row): number =>
    gaugeColumns.reduce((total, column) => total + Number(row.get(column) ?? 0), 0)
  const lowerCaseSearch = search.toLowerCase()
  const containsSearch = (value: unknown): boolean =>
    typeof value === 'string' && value.toLowerCase().includes(lowerCaseSearch)
  const matches = [...rows].filter(([id, row]) => containsSearch(id) || row.values().some(containsSearch))
  matches
    .reverse()
    .sort(
      ([idA, a], [idB, b]) =>
        Number(idB === search) - Number(idA === search) ||
        Number(hasWarning(b)) - Number(hasWarning(a)) ||
        sumGauges(b) - sumGauges(a) ||
        0,
    )
  return {
    name,
    scope,
    columns: [...columns],
    rows: matches
      .slice(0, MAX_ROWS)
      .map(([id, row]) => [id, Array.from(columns.keys(), (column) => row.get(column) ?? null)]),
    rowCount: rows.size,
    matchCount: matches.length,
    warningCount: [...rows.values()].filter(hasWarning).length,
    error,
  }
}
