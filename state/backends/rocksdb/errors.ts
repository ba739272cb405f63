import { getErrorMessage } from '../../../core/util/errors.ts'

// The binding exposes RocksDB's error messages, but not their status codes.
const LOCKED = /While lock file|lock hold by current process|Failed to create lock file/
const ENVIRONMENT = /No space left|quota exceeded|Permission denied|Read-only file system|Too many open files/

/** The binding wraps RocksDB's error in others that report only that a batch failed. */
function getRootCause(error: unknown): unknown {
  const inner: unknown = (error as AggregateError).errors?.find(Boolean) ?? (error as Error).cause
  return inner ? getRootCause(inner) : error
}

export function getErrorReason(error: unknown): string {
  return getErrorMessage(getRootCause(error))
}

export function isLocked(error: unknown): boolean {
  return LOCKED.test(getErrorReason(error))
}

/** Whether `error` is caused by the database's files and not the environment, so that recreating it would help. */
export function isDamaged(error: unknown): boolean {
  return (getRootCause(error) as NodeJS.ErrnoException).code !== undefined && !ENVIRONMENT.test(getErrorReason(error))
}
