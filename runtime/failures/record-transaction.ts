import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { undoLog } from '../../state/undo/undo-log.ts'
import type { Cursor } from '../operators/cursor.ts'
import type { Emit } from '../operators/operator.ts'
import { copyOutput } from './copy-output.ts'
import { createRollbackError, OutputLimit } from './output-limit.ts'
import type { RollbackMode } from './rollback-mode.ts'

/** An output and the cursor's metadata for it. These objects are reused, so that buffering allocates only the copy. */
class BufferedOutput {
  forward: Emit | undefined = undefined
  value: unknown = undefined
  origin = ''
  position = NaN
  timestamp = NaN
}

const MAX_RETAINED_OUTPUTS = 64

/** Makes one operator's state changes, timers and output for a record take effect together, or not at all. */
export class RecordTransaction {
  private isBuffering = false
  private outputs: BufferedOutput[] = []
  private outputCount = 0
  private readonly limit = new OutputLimit()

  constructor(
    private readonly cursor: Cursor,
    private readonly operatorName: string,
    private readonly mode: RollbackMode,
  ) {}

  /** Returns the function that the operator calls in place of `forward`. */
  wrapOutput(forward: Emit): Emit {
    return (value) => (this.isBuffering ? this.bufferOutput(forward, value) : forward(value))
  }

  /** Returns a handler that rethrows an error of `handle` after the rollback, or else fails the job. */
  wrapInput(handle: Emit): Emit {
    const { cursor, mode } = this
    return (value) => {
      const { origin, position } = cursor
      this.isBuffering = true
      undoLog.begin(mode.isStrict)
      try {
        handle(value)
        if (mode.isStrict) undoLog.runChecks()
      } catch (error) {
        cursor.origin = origin
        cursor.position = position
        this.isBuffering = false
        this.clearOutput()
        rollBackRecord(cursor, this.operatorName, error)
        throw error
      }
      this.commit()
    }
  }

  private bufferOutput(forward: Emit, value: unknown): void {
    const { outputs, outputCount, cursor } = this
    if (!this.limit.admitOutput(value, outputCount)) {
      this.commit()
      return forward(value)
    }
    const output = (outputs[outputCount] ??= new BufferedOutput())
    output.forward = forward
    output.value = copyOutput(value)
    output.origin = cursor.origin
    output.position = cursor.position
    output.timestamp = cursor.timestamp
    this.outputCount = outputCount + 1
  }

  private commit(): void {
    undoLog.commit()
    this.isBuffering = false
    if (this.outputCount > 0) this.forwardOutput()
  }

  private forwardOutput(): void {
    const { outputs, outputCount, cursor } = this
    const { origin, position, timestamp } = cursor
    this.clearOutput()
    try {
      for (let index = 0; index < outputCount; index++) {
        const output = outputs[index]!
        cursor.origin = output.origin
        cursor.position = output.position
        cursor.timestamp = output.timestamp
        output.forward!(output.value)
      }
    } catch (error) {
      throw cursor.wrapOperatorError(this.operatorName, error)
    }
    cursor.origin = origin
    cursor.position = position
    cursor.timestamp = timestamp
  }

  private clearOutput(): void {
    if (this.outputCount > MAX_RETAINED_OUTPUTS) this.outputs = []
    this.outputCount = 0
  }
}

/** Reverts the state changes of a record on which an operator threw `cause`, or else fails the job and throws. */
export function rollBackRecord(cursor: Cursor, operatorName: string, cause: unknown): void {
  if (!undoLog.isActive) {
    const createError = undoLog.needsStrictMode ? createReplayError : createRollbackError
    throw cursor.wrapOperatorError(operatorName, cursor.isWrapped(cause) ? cause : createError(cause))
  }
  try {
    undoLog.rollBack()
  } catch (error) {
    throw cursor.wrapOperatorError(operatorName, error)
  }
}

function createReplayError(cause: unknown): MillraceError {
  return new MillraceError(
    'REPLAY_REQUIRED',
    `${getErrorMessage(cause)}. The record had changed state in place, so only a replay can roll it back`,
    { cause },
  )
}
