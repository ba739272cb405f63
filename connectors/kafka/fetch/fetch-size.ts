const MIN_FETCH_BYTES = 16 * 1024
const SHRINK_FACTOR = 4

/**
 * The `maxBytes` of a series of fetches. A broker sends nothing of a response that would exceed the client's quota, and
 * then throttles the client for as long as that response would have taken. Smaller requests keep records flowing, where
 * large ones would wait for the whole quota window, or lose it to other fetches every time.
 */
export class FetchSize {
  constructor(
    private readonly maxBytes: number,
    private readonly growthFactor: number,
    public bytes = MIN_FETCH_BYTES,
  ) {}

  /** Call after each response. */
  adaptToQuota(isThrottled: boolean): void {
    const bytes = isThrottled ? this.bytes / SHRINK_FACTOR : this.bytes * this.growthFactor
    this.bytes = Math.min(Math.max(Math.floor(bytes), MIN_FETCH_BYTES), this.maxBytes)
  }
}
