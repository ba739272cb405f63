import { FormatNotReady, hasCode } from '../util/errors.ts'

/**
 * Whether an `error` thrown by `decode` is caused by the record. Otherwise the record must not be skipped or
 * dead-lettered.
 */
export function isBadRecord(error: unknown): boolean {
  return !(error instanceof FormatNotReady || hasCode(error, 'INVALID_JOB'))
}
