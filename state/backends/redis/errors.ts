import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import type { RedisAddress } from './url.ts'

const DENIED = /\b(WRONGPASS|NOAUTH|NOPERM|ACL failure)\b|user executing the script/
const REDIRECTED = /^(MOVED|ASK) /
/**
 * The errors that a command inside a script gets instead of ASK or TRYAGAIN, for example after the script has deleted a
 * migrating key.
 */
const REDIRECTED_IN_SCRIPT = /non local key|hash slot (migration|not served)|while the cluster is down/
const RETRIABLE =
  /\b(OOM|LOADING|READONLY|BUSY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|NOREPLICAS|MISCONF)\b|max number of clients/

/** An error reply from Redis. It has the same `name` as those that ioredis creates. */
export class ReplyError extends Error {
  override readonly name = 'ReplyError'
}

/**
 * Returns the error to throw, or undefined if `error` is retriable. `error` is not attached as the cause, because
 * ioredis includes the command's arguments in it.
 */
export function toFatalError(error: unknown, { description, topology }: RedisAddress): MillraceError | undefined {
  const reason = getErrorReason(error)
  if (DENIED.test(reason)) {
    const remedy = 'Check the user name and password, and that its ACL allows the commands in docs/backends.md'
    return new MillraceError('ACCESS_DENIED', `Redis at ${description} denied access: ${reason}. ${remedy}`)
  }
  if (REDIRECTED.test(reason) || REDIRECTED_IN_SCRIPT.test(reason)) {
    if (topology === 'cluster') return undefined
    return new MillraceError(
      'INVALID_OPTION',
      `Redis at ${description} is a cluster. Start its URL with redis+cluster://`,
    )
  }
  if ((error as Error).name !== 'ReplyError' || RETRIABLE.test(reason)) return undefined
  return new MillraceError('BACKEND_FAILED', `Redis at ${description} refused a command: ${reason}`)
}

export function getErrorReason(error: unknown): string {
  // If a host name has several addresses and all fail, Node's error has a code but no message.
  const reason = getErrorMessage(error) || String((error as NodeJS.ErrnoException).code)
  // Redis quotes the arguments of an unknown command, which may be AUTH with a password.
  return reason.replace(/, with args beginning with:.*/s, '').replace(/[.\s]+$/, '')
}
