import { destination, pino } from 'pino'
import type { Logger } from '../../core/spi/logger.ts'
import type { LogLevel } from './text-logger.ts'

/** Writes JSON lines to standard error, synchronously so that none is lost in a crash. */
export function createJsonLogger(level: LogLevel): Logger {
  const options = { level, base: null, formatters: { level: (label: string) => ({ level: label }) } }
  return pino(options, destination({ fd: 2, sync: true }))
}
