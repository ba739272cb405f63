/** Stable codes: programs and alerts may match on them. `docs/errors.md` gives the remedy for each. */
export type ErrorCode =
  | 'INVALID_OPTION'
  | 'INVALID_JOB'
  | 'MISSING_DEPENDENCY'
  | 'UNREACHABLE'
  | 'ACCESS_DENIED'
  | 'NOT_FOUND'
  | 'REQUEST_REFUSED'
  | 'BAD_RECORD'
  | 'BAD_KEY'
  | 'UNSTORABLE_VALUE'
  | 'HANDLER_FAILED'
  | 'OUTPUT_REFUSED'
  | 'OUTPUT_CLOSED'
  | 'INPUT_LOST'
  | 'CORRUPT_INPUT'
  | 'LIMIT_EXCEEDED'
  | 'FENCED'
  | 'TRANSACTION_ABORTED'
  | 'TRANSACTION_UNRESOLVED'
  | 'STALE_STATE'
  | 'REPLAY_REQUIRED'
  | 'BACKEND_FAILED'
  | 'STORAGE_FAILED'
  | 'INCOMPATIBLE_STATE'
  | 'MIGRATION_FAILED'
  | 'CHECKPOINT_MISSING'
  | 'CHECKPOINT_DAMAGED'
  | 'CHECKPOINT_TOO_NEW'
  | 'CHECKPOINT_TIMEOUT'
  | 'CLUSTER_MISMATCH'
  | 'ALREADY_RUNNING'

/** A failure with a known cause. Its message names the cause, the position and the remedy, and holds no secret. */
export class MillraceError extends Error {
  override readonly name = 'MillraceError'

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options)
  }
}

/** Whether `error` is a `MillraceError` with one of `codes`. */
export function hasCode(error: unknown, ...codes: ErrorCode[]): error is MillraceError {
  return error instanceof MillraceError && codes.includes(error.code)
}

/** Returns the message of an error, or any other thrown value as a string. */
export function getErrorMessage(error: unknown): string {
  try {
    return String((error as Partial<Error> | null | undefined)?.message ?? error)
  } catch {
    // An object with no prototype has no conversion to a string.
    return Object.prototype.toString.call(error)
  }
}

/**
 * Thrown by a format that needs an asynchronous lookup, such as of a schema. The connector awaits `ready` and retries the
 * same record. If `ready` rejects, the job fails, unless the error's code is `UNREACHABLE`.
 */
export class FormatNotReady extends Error {
  override readonly name = 'FormatNotReady'

  constructor(readonly ready: Promise<void>) {
    super('The format is waiting for a lookup')
  }
}
