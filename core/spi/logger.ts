type LogMethod = (fields: object, message: string) => void

/** The part of pino's interface that Millrace uses. */
export interface Logger {
  debug: LogMethod
  info: LogMethod
  warn: LogMethod
  error: LogMethod
}
