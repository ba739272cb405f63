import type { Clock } from './clock.ts'
import type { PartitionWatermark } from './partition-watermark.ts'
import { WatermarkHistory } from './watermark-history.ts'

/**
 * The interval between requests while the watermark waits for them. It is shorter in a replay, where state accumulates.
 */
const LIVE_INTERVAL_MS = 500
const REPLAY_INTERVAL_MS = 50
/** The pause after a request is at least this multiple of its duration, however large the cluster's metadata is. */
const MIN_PAUSE_FACTOR = 10
const MAX_INTERVAL_MS = 2000

export interface DiscoveringSource {
  discover(): Promise<void>
  /** Resolves to the watermark of a record that the source holds and has not read yet, or to -Infinity. */
  readNewestWatermark(): Promise<number>
  wake(): void
  fail(error: unknown): void
}

/**
 * The watermark of the partitions that a source has not discovered yet. One can be created at any moment, and its first
 * record may trail the source by `delayMs`. So this watermark trails, by that much, the records that existed when the
 * source last listed its partitions.
 */
export class PartitionDiscovery {
  watermark = -Infinity
  /** When the last successful request began. */
  confirmedAt = -Infinity
  readonly history: WatermarkHistory
  private isRunning = false
  private isReadingNewest = false
  private newestWatermark = -Infinity
  private endedAt = -Infinity
  private durationMs = 0

  constructor(
    readonly delayMs: number,
    private readonly clock: Clock,
    private readonly source: DiscoveringSource,
  ) {
    this.history = new WatermarkHistory(delayMs)
  }

  /** Starts a request, unless one is running or has just ended. Returns when to call again. */
  request(partitions: Iterable<PartitionWatermark>, maxWatermark: number): number {
    if (this.isRunning) return Infinity
    const isReplay = maxWatermark - this.watermark > 2 * (this.delayMs + LIVE_INTERVAL_MS)
    const minPauseMs = Math.min(this.durationMs * MIN_PAUSE_FACTOR, MAX_INTERVAL_MS)
    const dueAt = this.endedAt + Math.max(isReplay ? REPLAY_INTERVAL_MS : LIVE_INTERVAL_MS, minPauseMs)
    if (dueAt > this.clock.now()) return dueAt
    this.run(partitions, Math.max(maxWatermark, this.newestWatermark)).catch((error: unknown) =>
      this.source.fail(error),
    )
    if (!this.isReadingNewest && this.newestWatermark <= maxWatermark) void this.readNewestWatermark()
    return Infinity
  }

  /** The result applies from the next request, which lists every partition that existed when that record did. */
  private async readNewestWatermark(): Promise<void> {
    this.isReadingNewest = true
    this.newestWatermark = await this.source.readNewestWatermark()
    this.isReadingNewest = false
  }

  private async run(partitions: Iterable<PartitionWatermark>, maxWatermark: number): Promise<void> {
    const startedAt = this.clock.now()
    const endPositions = Array.from(partitions, (partition) => [partition, partition.endPosition] as const)
    this.isRunning = true
    await this.source.discover()
    this.isRunning = false
    this.confirmedAt = startedAt
    this.endedAt = this.clock.now()
    this.durationMs = this.endedAt - startedAt
    for (const [partition, end] of endPositions) partition.discoveredEnd = end
    this.watermark = Math.max(this.watermark, maxWatermark - this.delayMs, this.history.getDelayed(startedAt))
    this.source.wake()
  }
}
