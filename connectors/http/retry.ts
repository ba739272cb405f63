import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from '../../core/spi/logger.ts'
import { Backoff, computeBackoffDelay } from '../../core/util/backoff.ts'
import { hasCode, MillraceError } from '../../core/util/errors.ts'
import type { Response } from './client.ts'
import type { Endpoint } from './endpoint.ts'

const MAX_BACKOFF_MS = 10_000
const MAX_RETRY_AFTER_MS = 3_600_000
/** A 409 after a failed attempt may mean that the server is still processing that attempt. */
const MAX_CONFLICT_RETRIES = 8

/** Why a request will not be delivered. */
export interface Refusal {
  readonly reason: string
  /** Whether the server rejected the body, so that a request with fewer records may succeed. */
  readonly dependsOnBody: boolean
}

/** Retries the requests to one endpoint. */
export class RetryPolicy {
  /** The end of the latest `Retry-After`, by `performance.now()`. It holds back every request. */
  private resumeTime = 0

  constructor(
    private readonly endpoint: Endpoint,
    private readonly log: Logger,
  ) {}

  /**
   * Calls `attempt` until it succeeds, or returns why it never will. Throws for a response which shows that the URL or
   * the credentials are wrong, since every record would be refused.
   */
  async send(attempt: () => Promise<Response>, signal: AbortSignal): Promise<Refusal | undefined> {
    const { url, maxAttempts, backoffMs } = this.endpoint
    const outage = new Backoff({ log: this.log, signal }, url.origin)
    const policy = { initialDelayMs: backoffMs, maxDelayMs: Math.max(backoffMs, MAX_BACKOFF_MS) }
    for (let retryCount = 0, conflictCount = 0; ; retryCount++) {
      while (performance.now() < this.resumeTime)
        await sleep(this.resumeTime - performance.now(), undefined, { signal })
      signal.throwIfAborted()
      try {
        const response = await attempt()
        if (response.status >= 200 && response.status < 300) return undefined
        const isTransientConflict = response.status === 409 && retryCount > 0 && conflictCount++ < MAX_CONFLICT_RETRIES
        return this.classifyFailure(response, isTransientConflict)
      } catch (error) {
        if (!hasCode(error, 'UNREACHABLE')) throw error
        signal.throwIfAborted()
        if (retryCount + 1 >= maxAttempts)
          return { reason: `${error.message} (attempt ${retryCount + 1} of ${maxAttempts})`, dependsOnBody: false }
        // Logs a long outage, and adds only a millisecond to the first delays.
        await outage.waitBeforeRetry(error, 1)
        await sleep(computeBackoffDelay(Math.min(retryCount, 32), policy), undefined, { signal })
      }
    }
  }

  /** Throws `UNREACHABLE` if the request should be retried. */
  private classifyFailure(response: Response, isTransientConflict: boolean): Refusal {
    const { status } = response
    const retryAfterMs = parseRetryAfter(response.headers['retry-after'], response.headers.date)
    const message = `${this.endpoint.url.origin} answered ${response.describe()}`
    // Some services report a rate limit as 403 with Retry-After.
    const isDeferred = retryAfterMs !== undefined && [403, 409, 413].includes(status)
    if (status >= 500 || [408, 425, 429].includes(status) || isDeferred || isTransientConflict) {
      this.resumeTime = Math.max(this.resumeTime, performance.now() + (retryAfterMs ?? 0))
      throw new MillraceError('UNREACHABLE', message)
    }
    if (status === 401 || status === 407)
      throw new MillraceError('ACCESS_DENIED', `${message}. Fix the sink's credentials, and start the job again`)
    if (status < 400)
      throw new MillraceError('REQUEST_REFUSED', `${message}. The sink follows no redirect, so give it the final URL`)
    return { reason: response.describe(), dependsOnBody: [400, 413, 422].includes(status) }
  }
}

/** Returns milliseconds, or undefined if `header` is neither seconds nor a date. A date counts from `serverDate`. */
export function parseRetryAfter(header: string | undefined, serverDate: string | undefined): number | undefined {
  if (header === undefined) return undefined
  const now = Date.parse(serverDate ?? '') || Date.now()
  const delayMs = /^-?\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now
  return Number.isNaN(delayMs) ? undefined : Math.min(Math.max(delayMs, 0), MAX_RETRY_AFTER_MS)
}
