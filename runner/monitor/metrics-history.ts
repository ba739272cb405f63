import type { SubtaskMetrics } from '../../runtime/task/protocol.ts'

/** Rates are averaged over this period, to smooth out batches. */
const RATE_WINDOW_MS = 5000
const MIN_INTERVAL_MS = 400

/** Two readings of one subtask's totals. */
export interface MetricsInterval {
  readonly start: SubtaskMetrics
  readonly end: SubtaskMetrics
  readonly durationMs: number
}

/**
 * The recent metrics of one subtask. Each reading has the time of the subtask's own thread, so a rate is right however
 * late the readings arrive, and however many are missed.
 */
export class MetricsHistory {
  /** Oldest first, and at least MIN_INTERVAL_MS apart. */
  private readings: SubtaskMetrics[] = []
  private newest: SubtaskMetrics | undefined

  add(metrics: SubtaskMetrics): void {
    // A recovery resets the totals.
    if (metrics.createdAt !== this.newest?.createdAt) this.readings = []
    this.newest = metrics
    const { readings } = this
    const getAgeMs = (reading: SubtaskMetrics): number => metrics.monotonicTime - reading.monotonicTime
    if (readings.length === 0 || getAgeMs(readings.at(-1)!) >= MIN_INTERVAL_MS) readings.push(metrics)
    while (readings.length > 2 && getAgeMs(readings[0]!) > RATE_WINDOW_MS) readings.shift()
  }

  /** Undefined until there are two readings. */
  get interval(): MetricsInterval | undefined {
    const [start, end] = [this.readings[0], this.newest]
    if (!start || !end) return undefined
    const durationMs = end.monotonicTime - start.monotonicTime
    return durationMs >= MIN_INTERVAL_MS ? { start, end, durationMs } : undefined
  }
}
