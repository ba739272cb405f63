import { inspect } from 'node:util'
import type { Logger } from '../../core/spi/logger.ts'
import { createRelayLogger } from '../../core/util/relay-logger.ts'
import { isLevelEnabled, type LogLevel } from '../monitor/text-logger.ts'

/** Creates the logger of a worker thread, which passes the entries of `minLevel` and above to `send`. */
export function createThreadLogger(minLevel: LogLevel, send: Parameters<typeof createRelayLogger>[0]): Logger {
  return createRelayLogger((level, fields, message) => {
    // The dashboard and the metrics count warnings and errors, whatever the level.
    if (level !== 'warn' && level !== 'error' && !isLevelEnabled(level, minLevel)) return
    const entries = Object.entries(fields).map(([name, value]) => [name, toCloneable(value)])
    send(level, Object.fromEntries(entries), message)
  })
}

/** A handler may log any value, including functions and cycles, which cannot be posted to another thread. */
function toCloneable(value: unknown): unknown {
  if (typeof value === 'function' || typeof value === 'symbol') return inspect(value)
  if (typeof value !== 'object' || Error.isError(value)) return value
  try {
    return JSON.parse(JSON.stringify(value))
  } catch {
    return inspect(value, { breakLength: Infinity })
  }
}
