import { HttpClient, type Response } from '../client.ts'
import type { Endpoint } from '../endpoint.ts'
import type { Notice } from './alert.ts'

const HEADERS = { 'content-type': 'application/json' }
/** The `Date` header has whole seconds, so only a greater difference shows that the server's clock was set back. */
const MAX_CLOCK_ERROR_MS = 2000

/** Posts alerts to version 2 of Alertmanager's API. */
export class AlertmanagerApi {
  private readonly client: HttpClient
  /** A lower bound of the server's clock minus `performance.now()`. Undefined before the first response. */
  private clockOffsetMs: number | undefined

  constructor(
    endpoint: Endpoint,
    private readonly expiresAfterMs: number,
    signal: AbortSignal,
  ) {
    this.client = new HttpClient(endpoint, signal)
  }

  /**
   * Makes one attempt. Times are limited by the server's clock: it keeps an alert firing whose end is in its future,
   * until the expiry that it was last given.
   */
  async post(notices: readonly Notice[]): Promise<Response> {
    if (this.clockOffsetMs === undefined) await this.send([])
    const now = performance.now() + this.clockOffsetMs!
    const alerts = notices.map(({ labels, annotations, startsAt, endsAt }) => ({
      labels,
      annotations,
      startsAt: new Date(Math.min(startsAt, now)),
      endsAt: new Date(endsAt === undefined ? now + this.expiresAfterMs : Math.min(Math.max(startsAt, endsAt), now)),
    }))
    return this.send(alerts)
  }

  close(): void {
    this.client.close()
  }

  private async send(alerts: readonly object[]): Promise<Response> {
    const response = await this.client.post(JSON.stringify(alerts), HEADERS)
    const offsetMs = (Date.parse(response.headers.date ?? '') || Date.now()) - performance.now()
    const previousMs = this.clockOffsetMs ?? -Infinity
    if (offsetMs > previousMs || offsetMs < previousMs - MAX_CLOCK_ERROR_MS) this.clockOffsetMs = offsetMs
    return response
  }
}
