import type { Logger } from '../../core/spi/logger.ts'
import type { SubtaskMetrics } from '../task/protocol.ts'

/** Logs how many records the source of each of `tables` has read, and how many it has left where it knows that. */
export function logLoadProgress(log: Logger, tables: readonly string[], metrics: readonly SubtaskMetrics[]): void {
  for (const table of tables) {
    const sources = metrics.flatMap(({ operators }) => operators.filter(({ name }) => name === table))
    const records = sources.reduce((sum, source) => sum + source.records, 0)
    const lags = sources.flatMap(({ partitions }) => partitions.map(({ lag }) => lag))
    const lag = lags.every((each) => each !== undefined) ? lags.reduce((sum, each) => sum + each, 0) : undefined
    log.info({ table, records, lag }, `Still loading table '${table}'`)
  }
}
