import { inspect, styleText } from 'node:util'
import type { Logger } from '../../core/spi/logger.ts'
import { eraseStatusLine } from '../../core/util/standard-output.ts'
import { escapeControlCharacters } from './control-characters.ts'

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const
export type LogLevel = (typeof LOG_LEVELS)[number]

const COLOURS = { debug: 'gray', info: 'cyan', warn: 'yellow', error: 'red' } as const
const STDERR_STYLE_OPTIONS = { stream: process.stderr }

export function isLevelEnabled(level: keyof Logger, minLevel: LogLevel): boolean {
  return LOG_LEVELS.indexOf(level) >= LOG_LEVELS.indexOf(minLevel)
}

/** Writes human-readable lines of `minLevel` and above to standard error. */
export function createTextLogger(minLevel: LogLevel): Logger {
  const createMethod = (level: keyof Logger): Logger['info'] => {
    if (!isLevelEnabled(level, minLevel)) return () => {}
    return (fields, message) => {
      const parts = [
        styleText('dim', new Date().toTimeString().slice(0, 8), STDERR_STYLE_OPTIONS),
        styleText(COLOURS[level], level.padEnd(5), STDERR_STYLE_OPTIONS),
        escapeControlCharacters(message),
        styleText('dim', formatFields(fields), STDERR_STYLE_OPTIONS),
      ]
      eraseStatusLine()
      console.error(parts.join(' '))
    }
  }
  return {
    debug: createMethod('debug'),
    info: createMethod('info'),
    warn: createMethod('warn'),
    error: createMethod('error'),
  }
}

/** The logger of the commands that print data. */
export const warningLogger = createTextLogger('warn')

function formatFields(fields: object): string {
  const formatValue = (value: unknown): string =>
    typeof value === 'string'
      ? value
      : inspect(value instanceof Error ? value.message : value, { breakLength: Infinity })
  const definedFields = Object.entries(fields).filter(([, value]) => value !== undefined)
  return escapeControlCharacters(definedFields.map(([name, value]) => `${name}=${formatValue(value)}`).join(' '))
}
