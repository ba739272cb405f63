import { checkFunction, checkName } from '../graph/checks.ts'
import type { MapAsyncDescription } from '../graph/node.ts'
import { toMillis, toTimerMillis, type Duration } from '../util/duration.ts'
import { MillraceError } from '../util/errors.ts'
import { checkOneOf, checkOptionNames, checkPositiveInteger } from '../util/options.ts'

/** The options of `mapAsync`. */
export interface MapAsyncOptions {
  /** The id under which checkpoints store its unfinished inputs. Default: derived from the ids of adjacent operators. */
  id?: string
  /** The maximum number of concurrent calls, per subtask. Default 100. */
  concurrency?: number
  /** An attempt that takes longer has failed. Default 30 s. */
  timeout?: Duration
  /** Calls the function again when it rejects or times out. Default: the first failure is final. */
  retry?: {
    /** The maximum number of calls for one record, including the first. May be `Infinity`. Default 3. */
    attempts?: number
    /** The delay before the second attempt. It doubles with each further one, up to 30 s. Default 100 ms. */
    backoff?: Duration
  }
  /** With `false`, results are emitted as they complete, so that a slow call holds up only itself. Default: true. */
  ordered?: boolean
}

export function describeMapAsync(fn: MapAsyncDescription['fn'], options: MapAsyncOptions = {}): MapAsyncDescription {
  checkFunction(fn, "mapAsync's first argument")
  checkOptionNames(options, ['id', 'concurrency', 'timeout', 'retry', 'ordered'], 'mapAsync')
  if (options.id !== undefined) checkName(options.id, "mapAsync's id")
  const concurrency = checkPositiveInteger(options.concurrency ?? 100, "mapAsync's concurrency")
  const timeoutMs = toTimerMillis(options.timeout ?? '30s', "mapAsync's timeout")
  const isOrdered = checkOneOf(options.ordered ?? true, [true, false], "mapAsync's ordered")
  return { kind: 'mapAsync', id: options.id, fn, concurrency, timeoutMs, isOrdered, ...resolveRetry(options.retry) }
}

function resolveRetry(
  retry: MapAsyncOptions['retry'] = { attempts: 1 },
): Pick<MapAsyncDescription, 'maxAttempts' | 'backoffMs'> {
  if (typeof retry !== 'object' || retry === null)
    throw new MillraceError(
      'INVALID_OPTION',
      "mapAsync's retry must be an object, as in { attempts: 5, backoff: '1s' }",
    )
  checkOptionNames(retry, ['attempts', 'backoff'], "mapAsync's retry")
  const { attempts = 3, backoff = 100 } = retry
  return {
    maxAttempts: attempts === Infinity ? attempts : checkPositiveInteger(attempts, "mapAsync's retry.attempts"),
    backoffMs: toMillis(backoff, "mapAsync's retry.backoff") && toTimerMillis(backoff, "mapAsync's retry.backoff"),
  }
}
