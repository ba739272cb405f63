import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import { hasCode, getErrorMessage, MillraceError, type ErrorCode } from '../core/util/errors.ts'
import { eraseStatusLine } from '../core/util/standard-output.ts'

const ExitCode = { done: 0, failed: 1, usage: 2, notFound: 3, service: 4, checkpoints: 5, replaced: 6 }

export const EXIT_CODES: Record<ErrorCode, number> = {
  OUTPUT_CLOSED: ExitCode.done,
  BAD_RECORD: ExitCode.failed,
  BAD_KEY: ExitCode.failed,
  UNSTORABLE_VALUE: ExitCode.failed,
  HANDLER_FAILED: ExitCode.failed,
  OUTPUT_REFUSED: ExitCode.failed,
  INPUT_LOST: ExitCode.failed,
  CORRUPT_INPUT: ExitCode.failed,
  LIMIT_EXCEEDED: ExitCode.failed,
  REPLAY_REQUIRED: ExitCode.failed,
  CHECKPOINT_TIMEOUT: ExitCode.failed,
  INVALID_OPTION: ExitCode.usage,
  INVALID_JOB: ExitCode.usage,
  MISSING_DEPENDENCY: ExitCode.usage,
  CLUSTER_MISMATCH: ExitCode.usage,
  ALREADY_RUNNING: ExitCode.usage,
  NOT_FOUND: ExitCode.notFound,
  UNREACHABLE: ExitCode.service,
  ACCESS_DENIED: ExitCode.service,
  REQUEST_REFUSED: ExitCode.service,
  TRANSACTION_ABORTED: ExitCode.service,
  TRANSACTION_UNRESOLVED: ExitCode.service,
  STALE_STATE: ExitCode.service,
  BACKEND_FAILED: ExitCode.service,
  STORAGE_FAILED: ExitCode.service,
  INCOMPATIBLE_STATE: ExitCode.checkpoints,
  MIGRATION_FAILED: ExitCode.checkpoints,
  CHECKPOINT_MISSING: ExitCode.checkpoints,
  CHECKPOINT_DAMAGED: ExitCode.checkpoints,
  CHECKPOINT_TOO_NEW: ExitCode.checkpoints,
  FENCED: ExitCode.replaced,
}

const LIBRARY_URL = new URL('..', import.meta.url)
const LIBRARY_PATHS = [LIBRARY_URL.href, fileURLToPath(LIBRARY_URL)]
const NON_USER_PATHS = [...LIBRARY_PATHS, 'node_modules', 'node:']
const MAX_FRAMES = 5

/** Prints one message for `error` to standard error, and returns the exit code. */
export function reportFailure(error: unknown): number {
  if (hasCode(error, 'OUTPUT_CLOSED')) return ExitCode.done
  eraseStatusLine()
  if (process.env.MILLRACE_TRACE) console.error(inspect(error, { depth: 5 }))
  if (error instanceof MillraceError) {
    console.error([`millrace: ${error.message} [${error.code}]`, ...getUserFrames(error)].join('\n'))
    return EXIT_CODES[error.code]
  }
  console.error(
    `millrace: ${getErrorMessage(error)}. This error is unexpected: MILLRACE_TRACE=1 prints its stack trace`,
  )
  return ExitCode.failed
}

export function isCalledByMillrace({ stack = '' }: Error): boolean {
  return LIBRARY_PATHS.some((part) => stack.includes(part))
}

/** Returns the stack frames of the error's cause that are in user code. */
function getUserFrames(error: MillraceError): string[] {
  if (!hasCode(error, 'HANDLER_FAILED', 'INVALID_JOB', 'MIGRATION_FAILED') || !(error.cause instanceof Error)) return []
  const frames = error.cause.stack?.match(/^ +at .*:\d+:\d+\)?$/gm) ?? []
  return frames.filter((frame) => !NON_USER_PATHS.some((part) => frame.includes(part))).slice(0, MAX_FRAMES)
}
