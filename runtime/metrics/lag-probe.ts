import { setTimeout as sleep } from 'node:timers/promises'
import { getErrorMessage } from '../../core/util/errors.ts'

const MIN_INTERVAL_MS = 250
/** How long a request for metrics waits for a new measurement. */
const MAX_WAIT_MS = 750
const MAX_AGE_MS = 10_000
/** The timeout is counted in timer ticks, so that a handler that blocks the thread is not taken for an outage. */
const TIMEOUT_TICKS = 30
const TICK_MS = 100

export interface LagMeasurement {
  /** By partition name. A partition that is absent has an unknown lag. */
  readonly lags: ReadonlyMap<string, number | Error>
  /** Set if the whole measurement failed. */
  readonly error?: string
}

const NO_MEASUREMENT: LagMeasurement = { lags: new Map() }

/** Calls a reader's `measureLag` on demand, one call at a time, and keeps the newest result. */
export class LagProbe {
  private newest = NO_MEASUREMENT
  private measuredAt = -Infinity
  private pending: Promise<void> | undefined

  constructor(private readonly measureLag: () => Promise<LagMeasurement['lags']>) {}

  get measurement(): LagMeasurement {
    const isUsable = performance.now() - this.measuredAt < MAX_AGE_MS || (this.pending && this.newest.error)
    return isUsable ? this.newest : NO_MEASUREMENT
  }

  async refresh(): Promise<void> {
    if (performance.now() - this.measuredAt < MIN_INTERVAL_MS) return
    const pending = (this.pending ??= this.measure())
    void pending.finally(() => (this.pending = undefined))
    await Promise.race([pending, sleep(MAX_WAIT_MS, undefined, { ref: false })])
  }

  private async measure(): Promise<void> {
    let tickCount = 0
    const timer = setInterval(() => {
      if (++tickCount === TIMEOUT_TICKS) this.recordFailure(`no response within ${TIMEOUT_TICKS * TICK_MS} ms`)
    }, TICK_MS).unref()
    try {
      this.record({ lags: await this.measureLag() })
    } catch (error) {
      this.recordFailure(getErrorMessage(error))
    } finally {
      clearInterval(timer)
    }
  }

  private recordFailure(error: string): void {
    this.record({ ...NO_MEASUREMENT, error })
  }

  private record(measurement: LagMeasurement): void {
    this.newest = measurement
    this.measuredAt = performance.now()
  }
}
