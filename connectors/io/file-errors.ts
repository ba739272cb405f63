import { MillraceError, getErrorMessage, type ErrorCode } from '../../core/util/errors.ts'
import { getSystemErrorCode } from '../../core/util/files.ts'

const KNOWN_ERRORS: Record<string, [ErrorCode, string]> = {
  ENOENT: ['NOT_FOUND', 'it does not exist. Check the path'],
  EISDIR: ['INVALID_OPTION', 'it is a directory. Give the path of a file'],
  ENOTDIR: ['INVALID_OPTION', 'part of the path is a file, not a directory. Check the path'],
  EEXIST: ['INVALID_OPTION', 'a file exists where a directory is required. Check the path'],
  EACCES: ['ACCESS_DENIED', 'permission denied. Grant access, or use another path'],
  ENOSPC: ['STORAGE_FAILED', 'the disk is full. Free some space and start the job again'],
}

/** Converts a file system `error` to a `MillraceError` that names `path` and a fix. */
export function wrapFileError(action: 'read' | 'write', path: string, error: unknown): MillraceError {
  if (error instanceof MillraceError) return error
  const [code, reason] = KNOWN_ERRORS[getSystemErrorCode(error)] ?? ['STORAGE_FAILED', getErrorMessage(error)]
  return new MillraceError(code, `Cannot ${action} ${path}: ${reason}`, { cause: error })
}
