const REQUEST_TIMEOUT_MS = 10_000
/**
 * A request that takes long twice in a row is repeated less often, so that the page uses a bounded share of the job's
 * time. A single slow response may only have waited for a blocked thread.
 */
const MIN_PAUSE_PER_REQUEST_MS = 4
const MAX_PAUSE_MS = 10_000

export interface PollerOptions<Body> {
  /** Returns the path and query below `api/`, or undefined to send no request. */
  readonly getPath: () => string | undefined
  readonly intervalMs: number
  readonly show: (body: Body) => void
  /** `message` is the server's explanation, or undefined if it did not respond. */
  readonly showFailure: (message: string | undefined) => void
  /** Whether the interval grows with the duration of the request. Default: true. */
  readonly backsOff?: boolean
}

/** Repeats a request, one at a time, and not while the page is hidden. */
export class Poller<Body> {
  /** Aborted when a newer loop replaces the current one, whose response is then discarded. */
  private loop = new AbortController()

  constructor(private readonly options: PollerOptions<Body>) {
    this.restart()
  }

  /** Sends a request at once. */
  restart(): void {
    this.loop.abort()
    this.loop = new AbortController()
    void this.runLoop(this.loop.signal)
  }

  private async runLoop(signal: AbortSignal): Promise<void> {
    const { getPath, intervalMs, backsOff = true } = this.options
    let previousDurationMs = 0
    while (!signal.aborted) {
      const path = getPath()
      if (path === undefined) return
      const startedAt = performance.now()
      await this.request(path, signal)
      const durationMs = performance.now() - startedAt
      const backoffMs = Math.min(durationMs, previousDurationMs) * MIN_PAUSE_PER_REQUEST_MS
      const minPauseMs = backsOff ? Math.min(backoffMs, MAX_PAUSE_MS) : 0
      previousDurationMs = durationMs
      await new Promise((resume) => setTimeout(() => requestAnimationFrame(resume), Math.max(intervalMs, minPauseMs)))
    }
  }

  private async request(path: string, signal: AbortSignal): Promise<void> {
    let response: Response
    let text: string
    try {
      response = await fetch(`api/${path}`, {
        signal: AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]),
      })
      text = await response.text()
    } catch {
      if (!signal.aborted) this.options.showFailure(undefined)
      return
    }
    if (response.ok) this.options.show(JSON.parse(text) as Body)
    else this.options.showFailure(text)
  }
}
