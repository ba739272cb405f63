import { MillraceError } from '../core/util/errors.ts'
import { isCalledByMillrace, reportFailure } from './failure.ts'

/**
 * Turns a `process.exit(0)` on this thread into a failure, as it is on a worker thread, since the job has not finished.
 * If `ownsProcess` is false, this applies only to an exit from within a handler. It does not apply after `stop` has
 * aborted.
 */
export function guardAgainstExit(stop: AbortSignal, { ownsProcess }: { ownsProcess: boolean }): Disposable {
  const onExit = (): void => {
    if (Number(process.exitCode ?? 0) !== 0 || stop.aborted) return
    const cause = captureStack(onExit)
    if (!ownsProcess && !isCalledByMillrace(cause)) return
    const message =
      'process.exit(0) was called while the job was running. The job resumes from its last checkpoint. To stop it ' +
      'cleanly, send SIGTERM or abort the signal option of run'
    process.exitCode = reportFailure(new MillraceError('HANDLER_FAILED', message, { cause }))
  }
  process.on('exit', onExit)
  return { [Symbol.dispose]: () => void process.off('exit', onExit) }
}

/** Returns an error whose stack has all frames below `callee`. */
function captureStack(callee: () => void): Error {
  const error = new Error('process.exit(0)')
  Error.stackTraceLimit = Infinity
  Error.captureStackTrace(error, callee)
  return error
}
