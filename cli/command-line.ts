import { CommanderError } from 'commander'
import { getErrorMessage, MillraceError } from '../core/util/errors.ts'
import { createProgram } from './program.ts'
import { EXIT_CODES, reportFailure } from '../runner/failure.ts'

process.on('uncaughtException', (cause, origin) => {
  const description = origin === 'unhandledRejection' ? 'A promise was rejected' : 'A callback threw'
  const message = `${description} outside any operator, and nothing caught it: ${getErrorMessage(cause)}`
  process.exit(reportFailure(new MillraceError('HANDLER_FAILED', message, { cause })))
})

const exitCode = await createProgram()
  .parseAsync()
  .then(
    () => 0,
    // Commander has already printed its own message, or the requested help.
    (error: unknown) =>
      error instanceof CommanderError ? error.exitCode && EXIT_CODES.INVALID_OPTION : reportFailure(error),
  )
// The job's own timers and sockets must not keep the process alive.
process.exit(exitCode)
