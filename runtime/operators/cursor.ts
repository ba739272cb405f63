import { inspect } from 'node:util'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { WatermarkGenerator } from '../time/assigned/assign-timestamps.ts'
import { getOriginPartition } from './origin.ts'

/**
 * The metadata of the current record or timer. The chained operators of a chain share one cursor, so they pass each other
 * only values.
 */
export class Cursor {
  /** Whether a record or timer is being processed. */
  active = false
  key: Key | undefined = undefined
  /** NaN if the record has no event time. */
  timestamp = NaN
  /** The watermark of the chain's input. */
  watermark = -Infinity
  /** As `watermark`, but the end of input does not raise it. It is what a checkpoint saves. */
  lastFiniteWatermark = -Infinity
  /** Trails `watermark` until the timers up to it have fired, so that their output is not late. */
  outputWatermark = -Infinity
  /** The source partition and the unit of `position`, such as `readings-3, offset`. Empty for a timer. */
  origin = ''
  position = 0
  /** What errors name as the cause of a call that has a key and no `origin`. */
  keyEvent = 'a timer'
  /** Set in the chain of a source whose watermarks an `assignTimestamps` advances. */
  sourceWatermarkGenerator: WatermarkGenerator | undefined = undefined

  /** `onFailure` is called with each error that `wrapOperatorError` creates, before user code can catch it. */
  constructor(private readonly onFailure?: (error: MillraceError) => void) {}

  /** The name of the source partition in `origin`. */
  get partition(): string {
    return getOriginPartition(this.origin)
  }

  /** Runs `action`, which may process other records, and then restores the metadata of the current one. */
  preserveMetadata<Result>(action: () => Result): Result {
    const { active, timestamp, outputWatermark, origin, position } = this
    this.active = true
    const result = action()
    Object.assign(this, { active, timestamp, outputWatermark, origin, position })
    return result
  }

  describe(): string {
    if (!this.active) return ''
    if (this.origin !== '') return ` on the record at ${this.origin} ${this.position}`
    return this.key === undefined ? '' : ` on ${this.keyEvent} of key ${inspect(this.key, { maxStringLength: 100 })}`
  }

  /**
   * Adds the operator name and the record position to `error`. An error that is already wrapped is returned unchanged,
   * so among chained operators it names the one that threw. `note` is a sentence to append.
   */
  wrapOperatorError(operatorName: string, error: unknown, note?: string): MillraceError {
    if (error instanceof OperatorError) return error
    const isMillraceError = error instanceof MillraceError
    const failure = new OperatorError(
      isMillraceError ? error.code : 'HANDLER_FAILED',
      `'${operatorName}' failed${this.describe()}: ${getErrorMessage(error)}${note ? `. ${note}` : ''}`,
      { cause: isMillraceError ? error.cause : error },
    )
    this.onFailure?.(failure)
    return failure
  }

  /** Whether `error` is a result of `wrapOperatorError`, and so has already failed the job. */
  isWrapped(error: unknown): boolean {
    return error instanceof OperatorError
  }
}

class OperatorError extends MillraceError {}
