import { inspect } from 'node:util'
import { MillraceError } from '../util/errors.ts'
import { checkOneOf } from '../util/options.ts'

const DEFAULT_MAX_FAILURE_RATE = 0.5

/** The options of `defineJob` that decide what happens to a record whose processing throws. */
export interface FailureOptions {
  /**
   * With `'dead-letter'`, the operator's changes for that record are rolled back, and the record goes to its source's
   * dead-letter topic. The job still stops if there is no such topic, or no source record. Default: `'fail'`.
   */
  readonly onError?: 'fail' | 'dead-letter' | undefined
  /**
   * Once an operator has failed on more than 100 records, the job stops if more than this fraction of the operator's
   * recent records fail. 1 never stops it. Default: 0.5.
   */
  readonly maxFailureRate?: number | undefined
}

/** The validated options of a job with `onError: 'dead-letter'`. */
export interface DeadLetterPolicy {
  readonly maxFailureRate: number
}

/** Returns undefined if a failed record stops the job. */
export function resolveDeadLetterPolicy({ onError, maxFailureRate }: FailureOptions): DeadLetterPolicy | undefined {
  const isEnabled = checkOneOf(onError ?? 'fail', ['fail', 'dead-letter'], "defineJob's onError") === 'dead-letter'
  const rate = maxFailureRate ?? DEFAULT_MAX_FAILURE_RATE
  if (typeof rate === 'number' && rate >= 0 && rate <= 1) return isEnabled ? { maxFailureRate: rate } : undefined
  throw new MillraceError(
    'INVALID_OPTION',
    `defineJob's maxFailureRate must be a number from 0 to 1, not ${inspect(maxFailureRate)}`,
  )
}
