import type { S3ServiceException } from '@aws-sdk/client-s3'
import { type ErrorCode, getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { getSystemErrorCode } from '../../../core/util/files.ts'

const NETWORK_ERROR = /\bE(CONN[A-Z]+|PIPE|TIMEDOUT|NOTFOUND|AI_AGAIN|(HOST|NET)(UNREACH|DOWN))\b/
/** Retriable errors whose status, 400 or 409, is otherwise that of a fatal one. */
const RETRIABLE_ERRORS = new Set(['RequestTimeout', 'IncompleteBody', 'OperationAborted', 'ConditionalRequestConflict'])
const EXPIRED_TOKEN_ERRORS = new Set(['ExpiredToken', 'ExpiredTokenException', 'TokenRefreshRequired'])

export function getHttpStatus(error: unknown): number | undefined {
  return (error as Partial<S3ServiceException>).$metadata?.httpStatusCode
}

/**
 * `error` is not attached as the cause, because the response to a rejected signature includes the key and the session
 * token.
 */
export function toStorageError(error: unknown, action: string): MillraceError {
  if (error instanceof MillraceError) return error
  const [code, remedy] = classifyError(error)
  const reason = (getErrorMessage(error) || getSystemErrorCode(error)).replace(/\.$/, '')
  return new MillraceError(code, `Cannot ${action}: ${reason}. ${remedy}`)
}

function classifyError(error: unknown): [ErrorCode, remedy: string] {
  const { name } = error as Error
  const status = getHttpStatus(error)
  if (name === 'NoSuchBucket') return ['NOT_FOUND', 'Create the bucket, or correct its name']
  if (RETRIABLE_ERRORS.has(name)) return ['UNREACHABLE', `The server answered ${name}, which is usually temporary`]
  if (EXPIRED_TOKEN_ERRORS.has(name)) {
    const remedy = 'Renew it, or use credentials that the AWS SDK can refresh, such as a role'
    return ['ACCESS_DENIED', `The session token has expired (${name}). ${remedy}`]
  }
  if (name === 'RequestTimeTooSkewed') {
    return ['UNREACHABLE', `The server answered ${name}. Correct the clock of this machine`]
  }
  if (name === 'CredentialsProviderError' || name === 'InvalidToken' || status === 401 || status === 403) {
    return ['ACCESS_DENIED', 'Check the credentials, and that they may get, put, delete and list under the prefix']
  }
  if (getErrorMessage(error) === 'Region is missing')
    return ['INVALID_OPTION', 'Set AWS_REGION, or add ?region=… to the URL']
  const isOutage =
    status === undefined
      ? name === 'TimeoutError' || NETWORK_ERROR.test(`${getSystemErrorCode(error)} ${getErrorMessage(error)}`)
      : status >= 500 || status === 408 || status === 429
  return [isOutage ? 'UNREACHABLE' : 'STORAGE_FAILED', 'Check the endpoint and the region, and that the server is up']
}
