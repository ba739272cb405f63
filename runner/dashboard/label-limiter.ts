import { isNumericColumn, type StatisticsTable } from '../monitor/statistics.ts'

export const MAX_LABEL_VALUES = 1000
const MAX_LABEL_LENGTH = 200
/** The label value under which the rows beyond the limit are summed. */
export const OTHER_ROWS = '(other)'

type Rows = StatisticsTable['rows']

/**
 * Bounds the number of series of one table of statistics. A row keeps its own series, or its share in OTHER_ROWS, for as
 * long as it exists, so that no counter falls when rows come and go.
 */
export class LabelLimiter {
  private labelledIds = new Set<string>()
  private previousOtherRows: Rows = new Map()
  private readonly otherCounters = new Map<string, number>()

  limitRows({ columns, rows }: StatisticsTable): Rows {
    const labelledIds = (this.labelledIds = this.labelledIds.intersection(rows))
    const labelledRows = new Map<string, ReadonlyMap<string, number | string>>()
    const otherRows = new Map(labelledRows)
    for (const [id, row] of rows) {
      const mayBeLabelled = id.length <= MAX_LABEL_LENGTH && id !== OTHER_ROWS && !this.previousOtherRows.has(id)
      if (mayBeLabelled && labelledIds.size < MAX_LABEL_VALUES) labelledIds.add(id)
      ;(labelledIds.has(id) ? labelledRows : otherRows).set(id, row)
    }
    if (otherRows.size > 0 || this.otherCounters.size > 0) {
      const numericColumns = [...columns].filter(([, type]) => isNumericColumn(type))
      const totals = numericColumns.map(([column, type]) => [column, this.sumColumn(otherRows, column, type)] as const)
      labelledRows.set(OTHER_ROWS, new Map(totals))
    }
    this.previousOtherRows = otherRows
    return labelledRows
  }

  private sumColumn(rows: Rows, column: string, type: string): number {
    const isCounter = type === 'counter'
    let total = isCounter ? (this.otherCounters.get(column) ?? 0) : 0
    for (const [id, row] of rows) {
      const value = Number(row.get(column) ?? 0)
      const previous = isCounter ? Number(this.previousOtherRows.get(id)?.get(column) ?? 0) : 0
      // A counter that has fallen was reset by a recovery.
      total += value >= previous ? value - previous : value
    }
    if (isCounter) this.otherCounters.set(column, total)
    return total
  }
}
