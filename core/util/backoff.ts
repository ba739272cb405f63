import { setTimeout as sleep } from 'node:timers/promises'
import { hasCode } from './errors.ts'
import type { Logger } from '../spi/logger.ts'

const JITTER_RATIO = 0.2
const DEFAULT_INITIAL_DELAY_MS = 10
const DEFAULT_MAX_DELAY_MS = 1000
/** Keeps each delay near a quarter of the time spent waiting so far, so that recovery from a short outage is fast. */
const OUTAGE_MULTIPLIER = 1.25
const FIRST_WARNING_DELAY_MS = 3000
const WARNING_INTERVAL_MS = 30_000

/** The parameters of an exponential backoff. */
export interface BackoffPolicy {
  /** The delay before the first retry. */
  readonly initialDelayMs: number
  /** The upper bound of the delay, before jitter. Default: 1000. */
  readonly maxDelayMs?: number
  /** The factor by which the delay grows with each retry. Default: 2. */
  readonly multiplier?: number
}

/**
 * Returns the delay in milliseconds before the next retry, given the `retryCount` so far (0 after the first failure).
 * The delay has ±20% of random jitter, so that clients that failed together do not retry together.
 */
export function computeBackoffDelay(retryCount: number, policy: BackoffPolicy): number {
  const { initialDelayMs, maxDelayMs = DEFAULT_MAX_DELAY_MS, multiplier = 2 } = policy
  const delayMs = Math.min(initialDelayMs * multiplier ** retryCount, maxDelayMs)
  return delayMs * (1 + JITTER_RATIO * (2 * Math.random() - 1))
}

/** Sleeps for `computeBackoffDelay(retryCount, policy)`. Rejects with `signal.reason` if `signal` aborts. */
export async function sleepWithBackoff(retryCount: number, policy: BackoffPolicy, signal?: AbortSignal): Promise<void> {
  await sleep(computeBackoffDelay(retryCount, policy), undefined, { signal }).catch(() => signal?.throwIfAborted())
}

/** What `Backoff` needs. A connector's context is one. */
export interface BackoffContext {
  readonly log: Logger
  readonly signal: AbortSignal
}

/**
 * The retry state of one operation during an outage. It retries `UNREACHABLE` errors, and logs a warning after 3 s and
 * then every 30 s.
 *
 * @example
 * const backoff = new Backoff(context, 'the orders database')
 * for (;;) {
 *   try {
 *     return await query()
 *   } catch (error) {
 *     await backoff.waitBeforeRetry(error)
 *   }
 * }
 */
export class Backoff {
  private retryCount = 0
  private firstFailureTime: number | undefined
  private nextWarningAfterMs = FIRST_WARNING_DELAY_MS

  constructor(
    private readonly context: BackoffContext,
    /** The unavailable service, as it appears in the warning "Waiting for <serviceName>". */
    private readonly serviceName: string,
    /** How long after the first failure `waitBeforeRetry` starts to rethrow. */
    private readonly timeoutMs = Infinity,
  ) {}

  /** Sleeps until the next retry is due. Rethrows `error` if its code is not `UNREACHABLE`, or `timeoutMs` has elapsed. */
  async waitBeforeRetry(error: unknown, initialDelayMs = DEFAULT_INITIAL_DELAY_MS): Promise<void> {
    const { log, signal } = this.context
    signal.throwIfAborted()
    if (!hasCode(error, 'UNREACHABLE')) throw error
    this.firstFailureTime ??= performance.now()
    const elapsedMs = performance.now() - this.firstFailureTime
    if (elapsedMs >= this.timeoutMs) throw error
    if (elapsedMs >= this.nextWarningAfterMs) {
      this.nextWarningAfterMs = elapsedMs + WARNING_INTERVAL_MS
      const message = `Waiting for ${this.serviceName}, and retrying. ${error.message}`
      log.warn({ seconds: Math.round(elapsedMs / 1000) }, message)
    }
    await sleepWithBackoff(this.retryCount++, { initialDelayMs, multiplier: OUTAGE_MULTIPLIER }, signal)
  }

  /** Call after a success, so that the next failure starts from the initial delay and a full timeout. */
  reset(): void {
    this.retryCount = 0
    this.firstFailureTime = undefined
    this.nextWarningAfterMs = FIRST_WARNING_DELAY_MS
  }
}
