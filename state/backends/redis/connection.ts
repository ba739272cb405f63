import { type BackoffContext, type BackoffPolicy, sleepWithBackoff } from '../../../core/util/backoff.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { RedisClient } from './client.ts'
import { getErrorReason, toFatalError } from './errors.ts'
import type { RedisSettings } from './settings.ts'

const RETRY_BACKOFF: BackoffPolicy = { initialDelayMs: 25 }
const WARNING_INTERVAL_MS = 10_000

interface Session {
  client: RedisClient
  connected: Promise<void>
}

/** Reconnects and retries with backoff during outages, failovers and out-of-memory errors. */
export class RedisConnection {
  private session: Session | undefined
  private closed = false
  private lastWarningTime = -Infinity

  constructor(
    private readonly settings: RedisSettings,
    private readonly context: BackoffContext,
  ) {}

  /** Connects without retrying: at startup, an error is more likely a wrong address than an outage. */
  async open(): Promise<void> {
    const { signal } = this.context
    signal.throwIfAborted()
    signal.addEventListener('abort', this.disconnect)
    try {
      await this.getSession().connected
    } catch (error) {
      this.close()
      signal.throwIfAborted()
      const { description } = this.settings.address
      const remedy = 'Check that it runs, and that the URL has the right address and scheme (rediss for TLS)'
      const unreachable = `Cannot reach Redis at ${description}: ${getErrorReason(error)}. ${remedy}`
      throw toFatalError(error, this.settings.address) ?? new MillraceError('UNREACHABLE', unreachable)
    }
  }

  /** Runs `operation` until it succeeds or fails with a fatal error. It must be idempotent. */
  async run<T>(operation: (client: RedisClient) => Promise<T>): Promise<T> {
    for (let retryCount = 0; ; retryCount++) {
      const session = this.getSession()
      try {
        await session.connected
        return await operation(session.client)
      } catch (error) {
        if (this.session === session) this.disconnect()
        await this.waitBeforeRetry(error, retryCount)
      }
    }
  }

  close(): void {
    this.closed = true
    this.context.signal.removeEventListener('abort', this.disconnect)
    this.disconnect()
  }

  private getSession(): Session {
    if (this.closed) throw new MillraceError('BACKEND_FAILED', 'The Redis store is closed')
    if (!this.session) {
      const client = new RedisClient(this.settings)
      this.session = { client, connected: client.connect() }
    }
    return this.session
  }

  private readonly disconnect = (): void => {
    this.session?.client.close()
    this.session = undefined
  }

  private async waitBeforeRetry(error: unknown, retryCount: number): Promise<void> {
    const { log, signal } = this.context
    const { description } = this.settings.address
    signal.throwIfAborted()
    const failure = toFatalError(error, this.settings.address)
    if (failure) throw failure
    if (this.closed) return
    if (performance.now() - this.lastWarningTime > WARNING_INTERVAL_MS) {
      this.lastWarningTime = performance.now()
      log.warn({ redis: description }, `Waiting for Redis, and retrying. Nothing is lost: ${getErrorReason(error)}`)
    }
    await sleepWithBackoff(retryCount, RETRY_BACKOFF, signal)
  }
}
