import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { MAX_UNDO_CHANGES } from '../../state/undo/undo-log.ts'
import { estimateBytes } from '../task/flow/size-sampler.ts'

const MAX_RECORDS = 100_000
const MAX_MEGABYTES = 32
const RECORDS_PER_SAMPLE = 8

/** Bounds the output that is buffered for one input record until its operator has succeeded. */
export class OutputLimit {
  private byteCount = 0

  /** Returns whether the output at `index` may be buffered. Call it for each output in order. */
  admitOutput(value: unknown, index: number): boolean {
    if (index === 0) this.byteCount = 0
    else if (index % RECORDS_PER_SAMPLE === 0) this.byteCount += RECORDS_PER_SAMPLE * estimateBytes(value)
    return index < MAX_RECORDS && this.byteCount <= MAX_MEGABYTES * 2 ** 20
  }
}

/** Returns the error that stops the job if an operator throws `cause` when it can no longer be rolled back. */
export function createRollbackError(cause: unknown): MillraceError {
  return new MillraceError(
    'LIMIT_EXCEEDED',
    `${getErrorMessage(cause)}. The record cannot be dead-lettered, since it had already caused more than can be rolled ` +
      `back: ${MAX_RECORDS} output records, ${MAX_MEGABYTES} MB of output, or ${MAX_UNDO_CHANGES} state changes`,
    { cause },
  )
}
