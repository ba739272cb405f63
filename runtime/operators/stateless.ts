import { MillraceError } from '../../core/util/errors.ts'
import type { Operator, OperatorContext } from './operator.ts'

export function createMapOperator(fn: (value: unknown) => unknown, { emit }: OperatorContext): Operator {
  return { inputs: [(value) => emit(checkSynchronous(fn(value)))] }
}

export function createFilterOperator(predicate: (value: unknown) => unknown, { emit }: OperatorContext): Operator {
  const processRecord = (value: unknown): void => {
    if (checkSynchronous(predicate(value))) emit(value)
  }
  return { inputs: [processRecord] }
}

/**
 * Returns the result of a user function, or throws if it is a promise, whose work would not be ordered with records and
 * checkpoints.
 */
export function checkSynchronous<T>(result: T): T {
  if (typeof result !== 'object' || typeof (result as Partial<Promise<unknown>> | null)?.then !== 'function')
    return result
  // An unhandled rejection would terminate the process before it reports the error below.
  Promise.resolve(result).catch(() => {})
  throw new AsyncFunctionError(
    'INVALID_JOB',
    'its function returned a promise, but must be synchronous. Use mapAsync to call other services',
  )
}

/** An asynchronous function keeps running after its record is rolled back, so this always stops the job. */
export class AsyncFunctionError extends MillraceError {}
