import type { DatabaseError } from 'pg'
import { getErrorMessage, MillraceError, type ErrorCode } from '../../core/util/errors.ts'

/** By the SQLSTATE or its class. Any other, including one that a trigger raises, depends on the row. */
const ERROR_CODES: [sqlState: RegExp, code: ErrorCode][] = [
  // Connection failure, deadlock, lack of resources, shutdown, I/O error, lock timeout, standby, session timeout.
  [/^(08|40|53|57|58|55P03|55006|25006|25P03|25P04)/, 'UNREACHABLE'],
  [/^(28|42501)/, 'ACCESS_DENIED'],
  [/^(3D|3F|42P01)/, 'NOT_FOUND'],
  [/^(0A|25|42|55|XX)/, 'REQUEST_REFUSED'],
]
/** The input functions of some types report an invalid value as a syntax error (tsquery) or an internal one (PostGIS). */
const INPUT_ERROR_STATES = ['42601', 'XX000']
/** `statement_timeout` or a cancellation, and `transaction_timeout`. */
const TIMEOUT_STATES = ['57014', '25P04']

/** The server has ended a statement or a transaction that took too long. One with fewer rows may succeed. */
export class ServerTimeoutError extends MillraceError {}

/**
 * Classifies an error of the client library. `OUTPUT_REFUSED` means that the statement may succeed with other rows.
 * `error` is not attached as the cause, since the library's errors can hold the URL.
 */
export function toMillraceError(error: unknown, address: string): MillraceError {
  if (error instanceof MillraceError) return error
  const { severity, code = '', detail, routine } = error as Partial<DatabaseError>
  // If a host name has several addresses and all fail, Node's error has a code but no message.
  const message = getErrorMessage(error) || code
  if (severity === undefined) {
    if (message.startsWith('SASL:'))
      return new MillraceError('ACCESS_DENIED', `Cannot log in to PostgreSQL at ${address}: ${message}`)
    return new MillraceError('UNREACHABLE', `Cannot reach PostgreSQL at ${address}: ${message}`)
  }
  const reason = `${message} (SQLSTATE ${code})${detail ? `. ${detail}` : ''}`
  // Row-level security shares its SQLSTATE with a missing privilege.
  const isPolicyViolation = routine === 'ExecWithCheckOptions'
  // An error with no routine is a connection pooler's.
  const mayBeInputError = INPUT_ERROR_STATES.includes(code) && routine !== undefined
  const errorCode =
    isPolicyViolation || mayBeInputError ? undefined : ERROR_CODES.find(([sqlState]) => sqlState.test(code))?.[1]
  if (errorCode === undefined) return new MillraceError('OUTPUT_REFUSED', reason)
  const ErrorClass = TIMEOUT_STATES.includes(code) ? ServerTimeoutError : MillraceError
  return new ErrorClass(errorCode, `PostgreSQL at ${address} answered: ${reason}`)
}
