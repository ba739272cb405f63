import type { LagTrend } from '../dashboard/page/api.ts'
import { sum } from './sum.ts'

const TREND_WINDOW_MS = 20_000
const MIN_TREND_SPAN_MS = 3000
const MIN_INTERVAL_MS = 400
/** Batches and transactions make the lag vary by about this much input, without any trend. */
const VARIATION_SECONDS = 2
const MIN_VARIATION_RECORDS = 10

interface LagPoint {
  readonly time: number
  readonly lag: number
}

/** Derives the trend of a lag from its recent values. */
export class LagHistory {
  private points: LagPoint[] = []

  /** `time` is monotonic, in milliseconds. An unknown `lag` starts the history anew. */
  add(time: number, lag: number | undefined): void {
    if (lag === undefined) this.points = []
    else if (time - (this.points.at(-1)?.time ?? -Infinity) >= MIN_INTERVAL_MS) this.points.push({ time, lag })
    // Two points stay, so that a monitoring system that scrapes rarely gets a trend too.
    while (this.points.length > 2 && time - this.points[0]!.time > TREND_WINDOW_MS) this.points.shift()
  }

  /** `rate` is the number of records that the job reads per second. */
  getTrend(rate: number): LagTrend | undefined {
    if (getSpanMs(this.points) < MIN_TREND_SPAN_MS) return undefined
    const variation = Math.max(MIN_VARIATION_RECORDS, rate * VARIATION_SECONDS)
    const points = omitInitialBurst(this.points, variation)
    const { lag } = points.at(-1)!
    const recordsPerSecond = computeSlope(points) * 1000
    const change = (recordsPerSecond * getSpanMs(points)) / 1000
    if (lag <= variation || Math.abs(change) <= variation)
      return { direction: 'steady', recordsPerSecond, catchUpMs: undefined }
    if (change > 0) return { direction: 'rising', recordsPerSecond, catchUpMs: undefined }
    return { direction: 'falling', recordsPerSecond, catchUpMs: (lag / -recordsPerSecond) * 1000 }
  }
}

/**
 * If the job was caught up before the lag's peak, returns the points from that peak on, once they give a trend. Bursts
 * that add to an existing backlog are kept, since their sum decides whether the job keeps up.
 */
function omitInitialBurst(points: readonly LagPoint[], variation: number): readonly LagPoint[] {
  const lags = points.map(({ lag }) => lag)
  const peakIndex = lags.indexOf(Math.max(...lags))
  const wasCaughtUp = lags.slice(0, peakIndex).some((lag) => lag <= variation)
  const sincePeak = points.slice(peakIndex)
  return wasCaughtUp && getSpanMs(sincePeak) >= MIN_TREND_SPAN_MS ? sincePeak : points
}

function getSpanMs(points: readonly LagPoint[]): number {
  return (points.at(-1)?.time ?? 0) - (points[0]?.time ?? 0)
}

/** Returns the slope of the least-squares line, in records per millisecond. */
function computeSlope(points: readonly LagPoint[]): number {
  const meanTime = sum(points.map(({ time }) => time)) / points.length
  const meanLag = sum(points.map(({ lag }) => lag)) / points.length
  const covariance = sum(points.map(({ time, lag }) => (time - meanTime) * (lag - meanLag)))
  return covariance / sum(points.map(({ time }) => (time - meanTime) ** 2))
}
