import type { Logger } from '../spi/logger.ts'

/** Creates a logger that passes each entry, with its level, to `relay`. */
export function createRelayLogger(relay: (level: keyof Logger, fields: object, message: string) => void): Logger {
  const createMethod =
    (level: keyof Logger): Logger['info'] =>
    (fields, message) =>
      relay(level, fields, message)
  return {
    debug: createMethod('debug'),
    info: createMethod('info'),
    warn: createMethod('warn'),
    error: createMethod('error'),
  }
}
