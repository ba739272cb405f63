const SAMPLES_PER_DELAY = 50
const MIN_RESOLUTION_MS = 10
/** How old a `time` passed to `getDelayed` can be and still find its sample. */
const MAX_LOOKUP_AGE_MS = 60_000

/** The recent values of a rising watermark, on the monotonic clock. A lookup may return an older value, never a newer one. */
export class WatermarkHistory {
  private readonly times: number[] = []
  private readonly watermarks: number[] = []
  private readonly resolutionMs: number

  constructor(readonly delayMs: number) {
    this.resolutionMs = Math.max(MIN_RESOLUTION_MS, delayMs / SAMPLES_PER_DELAY)
  }

  add(now: number, watermark: number): void {
    const { times, watermarks } = this
    const replacesLast = times.length > 1 && now - times.at(-2)! < this.resolutionMs
    const index = replacesLast ? times.length - 1 : times.length
    times[index] = now
    watermarks[index] = watermark
    while (times[1]! <= now - this.delayMs - MAX_LOOKUP_AGE_MS) {
      times.shift()
      watermarks.shift()
    }
  }

  /** The watermark as it was `delayMs` before `time`. */
  getDelayed(time: number): number {
    const { times } = this
    let [low, high] = [0, times.length]
    while (low < high) {
      const middle = (low + high) >> 1
      if (times[middle]! <= time - this.delayMs) low = middle + 1
      else high = middle
    }
    return low === 0 ? -Infinity : this.watermarks[low - 1]!
  }
}
