import type { Progress } from './progress.ts'

const PROBE_INTERVAL_MS = 1000

/**
 * Finds the event time of a source's other subtasks, for a subtask that no exchange connects to them. Idle partitions
 * follow it. It reads only while the subtask's own partitions are silent, since these otherwise give the time.
 */
export class OtherPartitionsProbe {
  private maxWatermark = -Infinity
  private isProbing = false
  private lastRecordCount = 0
  private readonly timer = setInterval(() => void this.probe(), PROBE_INTERVAL_MS).unref()

  constructor(
    private readonly sourceId: string,
    private readonly source: {
      /** The number of records that the subtask has emitted. */
      readonly getRecordCount: () => number
      readonly readMaxWatermark: () => Promise<number>
      readonly wake: () => void
    },
  ) {}

  /** Returns `downstream`, with the highest watermark that has been found. */
  addTo(downstream: Progress): Progress {
    const { sourceId, maxWatermark } = this
    if (!(maxWatermark > (downstream.maxWatermarks.get(sourceId) ?? -Infinity))) return downstream
    return { ...downstream, maxWatermarks: new Map(downstream.maxWatermarks).set(sourceId, maxWatermark) }
  }

  close(): void {
    clearInterval(this.timer)
  }

  private async probe(): Promise<void> {
    const recordCount = this.source.getRecordCount()
    const isSilent = recordCount === this.lastRecordCount
    this.lastRecordCount = recordCount
    if (!isSilent || this.isProbing) return
    this.isProbing = true
    // The subtask that reads a bad record reports it, and the reader reports an outage.
    const watermark = await this.source.readMaxWatermark().catch(() => -Infinity)
    this.isProbing = false
    if (!(watermark > this.maxWatermark)) return
    this.maxWatermark = watermark
    this.source.wake()
  }
}
