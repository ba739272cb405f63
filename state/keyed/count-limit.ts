/** The limit rises to at most this multiple of the sampled items, since a few are not representative. */
const MAX_GROWTH_FACTOR = 4
/** Earlier samples are forgotten after about this many items, or about `maxBytes`. */
const WINDOW_ITEM_COUNT = 16_384

/**
 * Converts a limit in bytes to a limit on the number of items, from the mean size of recent items. The mean spans
 * samples, since an operator after a filter or an exchange gets only a part of the items that the limit allows.
 */
export class CountLimit {
  private recentCount = 0
  private recentBytes = 0

  constructor(
    private readonly maxBytes: number,
    /** At least 1. */
    public maxCount: number,
  ) {}

  addSample(itemCount: number, bytes: number): void {
    if (itemCount === 0) return
    const sampleBytes = Math.max(bytes, 0)
    const retainedShare = Math.max(0, 1 - sampleBytes / this.maxBytes - itemCount / WINDOW_ITEM_COUNT)
    this.recentCount = this.recentCount * retainedShare + itemCount
    this.recentBytes = this.recentBytes * retainedShare + sampleBytes
    const fittingCount = (this.recentCount * this.maxBytes) / Math.max(this.recentBytes, 1)
    const growthLimit = Math.max(this.maxCount, this.recentCount * MAX_GROWTH_FACTOR)
    this.maxCount = Math.max(1, Math.floor(Math.min(fittingCount, growthLimit)))
  }
}
