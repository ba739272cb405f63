import { unionListState } from '../../core/api/state-descriptors.ts'
import type { StateDescriptors } from '../../core/spi/state.ts'
import type { Clock } from './clock.ts'
import { DEFAULT_IDLE_TIMEOUT_MS, type EventTime } from '../../core/api/event-time.ts'
import { PartitionDiscovery, type DiscoveringSource } from './partition-discovery.ts'
import type { PartitionWatermark } from './partition-watermark.ts'
import { NO_WATERMARK, type Progress } from './progress.ts'
import { WatermarkHistory } from './watermark-history.ts'

/** How many records a subtask's partitions may together run ahead of a partition with a backlog. */
const MAX_RECORDS_AHEAD = 100_000
/** How often idle partitions are updated while time alone can raise their watermarks. */
const UPDATE_INTERVAL_MS = 200

export const SOURCE_WATERMARKS_STATE = '$watermarks'
export const sourceWatermarkStates: StateDescriptors = { [SOURCE_WATERMARKS_STATE]: unionListState() }

/** One subtask's element of the union list. Every subtask restores all, so a watermark moves with its partition. */
export interface SavedWatermarks {
  readonly version: 1
  readonly partitions: ReadonlyMap<string, number>
  readonly maxWatermark: number
  /** When `maxWatermark` last rose, or else when the source first started, in epoch milliseconds. */
  readonly raisedTime: number
}

/**
 * The watermark of one source on one subtask: the lowest of its partitions', those not yet discovered included.
 *
 * A partition is never excluded. If it was confirmed to hold nothing unread at time `t`, `idleTimeout` or more after
 * its last record, its next record is written after `t`, and so trails the source of that time by less than
 * `idleTimeout`. It therefore takes the source's `maxWatermark` as of `t - idleTimeout`. With no such confirmation it
 * stays where it is.
 */
export class SourceWatermarks {
  readonly partitions = new Set<PartitionWatermark>()
  progress: Progress = NO_WATERMARK
  /** When `update` is next needed even if nothing happens, on the monotonic clock. */
  nextUpdateAt = Infinity
  /** The highest watermark that records have given any partition of the source, on any subtask. */
  maxWatermark = -Infinity
  discovery: PartitionDiscovery | undefined = undefined
  private readonly history: WatermarkHistory
  private readonly restored = new Map<string, number>()
  private readonly newPartitionDelayMs: number
  private raisedTime: number
  /** `raisedTime`, on the monotonic clock. */
  private raisedAt: number
  private polledAt = -Infinity
  private hasUpdated = false

  constructor(
    private readonly sourceId: string,
    private readonly eventTime: EventTime,
    private readonly clock: Clock,
    saved: readonly SavedWatermarks[],
  ) {
    this.history = new WatermarkHistory(eventTime.idleTimeoutMs)
    // A long idleTimeout is meant for partitions that are idle. It must not delay every result of a busy source.
    this.newPartitionDelayMs = Math.min(eventTime.idleTimeoutMs, DEFAULT_IDLE_TIMEOUT_MS)
    const [newest] = saved.toSorted((a, b) => b.maxWatermark - a.maxWatermark || a.raisedTime - b.raisedTime)
    this.maxWatermark = newest?.maxWatermark ?? -Infinity
    this.raisedTime = Math.min(newest?.raisedTime ?? Infinity, clock.now())
    this.raisedAt = clock.monotonic.now() - (clock.now() - this.raisedTime)
    for (const [name, watermark] of saved.flatMap(({ partitions }) => [...partitions])) {
      this.restored.set(name, Math.max(watermark, this.restored.get(name) ?? -Infinity))
    }
  }

  add(partition: PartitionWatermark): void {
    // It may hold the watermark back, so the others must not raise it before the next update.
    if (this.hasUpdated) for (const other of this.partitions) other.watermarkLimit = -Infinity
    partition.lead = this.restored.get(partition.name) ?? -Infinity
    this.partitions.add(partition)
  }

  remove(partition: PartitionWatermark): void {
    this.raiseMaxWatermark(partition.recordWatermark)
    this.partitions.delete(partition)
  }

  /** For a source that can gain partitions. */
  startDiscovery(source: DiscoveringSource): void {
    this.discovery = new PartitionDiscovery(this.newPartitionDelayMs, this.clock.monotonic, source)
  }

  /** Call before each poll. For a reader that sets only `caughtUp`, the poll is what confirms it. */
  recordPollTime(): void {
    this.polledAt = this.clock.monotonic.now()
  }

  /** Until reading starts, the restored partitions are kept, since this subtask may not have opened its own. */
  snapshot(): SavedWatermarks {
    const { maxWatermark, raisedTime } = this
    const partitions = this.hasUpdated
      ? new Map(this.partitions.values().map(({ name, lead }) => [name, lead]))
      : this.restored
    return { version: 1, partitions, maxWatermark, raisedTime }
  }

  /** Called between polls, when the source has ended. */
  end(): void {
    for (const partition of this.partitions) this.raiseMaxWatermark(partition.recordWatermark)
    this.nextUpdateAt = Infinity
    const { maxWatermark, eventTime } = this
    const endTimestamp = maxWatermark === -Infinity ? undefined : maxWatermark + eventTime.maxOutOfOrdernessMs + 1
    this.progress = { ...NO_WATERMARK, watermark: Infinity, maxWatermarks: this.getMaxWatermarks(), endTimestamp }
  }

  /**
   * Updates `progress`, between polls. `downstream` includes the other subtasks and sources. Returns whether a paused
   * partition has resumed.
   */
  update(downstream: Progress): boolean {
    const { partitions } = this
    const now = this.clock.monotonic.now()
    let maxWatermark = downstream.maxWatermarks.get(this.sourceId) ?? -Infinity
    let alignmentWatermark = Infinity
    for (const partition of partitions) {
      if (partition.newRecordCount > 0) partition.lastRecordAt = now
      if (partition.recordWatermark > maxWatermark) maxWatermark = partition.recordWatermark
      if (!partition.caughtUp && partition.lead < alignmentWatermark) alignmentWatermark = partition.lead
    }
    if (!this.hasUpdated) this.addToHistories(now)
    this.hasUpdated = true
    this.raiseMaxWatermark(maxWatermark)

    let hasResumed = false
    for (const partition of partitions) {
      const { paused } = partition
      this.advanceIfIdle(partition)
      partition.updateAlignment(Math.min(alignmentWatermark, downstream.backlog), MAX_RECORDS_AHEAD / partitions.size)
      partition.newRecordCount = 0
      hasResumed ||= paused && !partition.paused
    }
    const slowest = this.setWatermarkLimits()
    const isTrailing = slowest !== undefined && slowest.lead < this.maxWatermark
    const { idleTimeoutMs: idleTimeout, advanceWhenIdleMs: advanceWhenIdle } = this.eventTime
    const canAdvance = advanceWhenIdle < Infinity || (isTrailing && idleTimeout < Infinity)
    this.nextUpdateAt = Math.min(canAdvance ? now + UPDATE_INTERVAL_MS : Infinity, this.updateDiscovery())

    const undiscovered = this.discovery?.watermark ?? Infinity
    const partition = isTrailing && slowest.lead <= undiscovered ? slowest.name : undefined
    this.progress = {
      watermark: slowest || this.discovery ? Math.min(slowest?.lead ?? Infinity, undiscovered) : NaN,
      holder: { source: this.sourceId, partition },
      maxWatermarks: this.getMaxWatermarks(),
      backlog: alignmentWatermark,
    }
    return hasResumed
  }

  private advanceIfIdle(partition: PartitionWatermark): void {
    const { lastRecordAt } = partition
    const emptyAt = partition.confirmedEmptyAt ?? (partition.caughtUp ? this.polledAt : -Infinity)
    if (partition.confirmedEmptyAt === -Infinity) partition.reachableSince = undefined
    else partition.reachableSince ??= emptyAt
    // An outage may have blocked the producers too, so they get time to deliver what they have buffered.
    if (emptyAt - (partition.reachableSince ?? Infinity) < this.newPartitionDelayMs) return
    const isIdle = emptyAt - lastRecordAt >= this.eventTime.idleTimeoutMs
    if (isIdle && partition.lead < this.maxWatermark) {
      partition.lead = Math.max(partition.lead, this.history.getDelayed(emptyAt))
    }
    partition.lead = Math.max(partition.lead, this.getClockWatermark(emptyAt, lastRecordAt))
  }

  /** Returns when discovery next needs an update. */
  private updateDiscovery(): number {
    const { discovery, maxWatermark } = this
    if (!discovery) return Infinity
    discovery.watermark = Math.max(discovery.watermark, this.getClockWatermark(discovery.confirmedAt, -Infinity))
    const canAdvance = discovery.watermark < maxWatermark || this.eventTime.advanceWhenIdleMs < Infinity
    return canAdvance || discovery.confirmedAt === -Infinity
      ? discovery.request(this.partitions, maxWatermark)
      : Infinity
  }

  /** What `advanceWhenIdle` gives a partition that held nothing unread at `emptyAt`. */
  private getClockWatermark(emptyAt: number, lastRecordAt: number): number {
    const { advanceWhenIdleMs: advanceWhenIdle, maxOutOfOrdernessMs: maxOutOfOrderness } = this.eventTime
    const elapsedMs = emptyAt - Math.max(this.raisedAt, lastRecordAt) - advanceWhenIdle
    if (!(elapsedMs >= 0)) return -Infinity
    if (this.maxWatermark > -Infinity) return Math.floor(this.maxWatermark + elapsedMs)
    // The first record may take a while to arrive, as that of a new partition may.
    const clockTime = this.clock.now() - (this.clock.monotonic.now() - emptyAt)
    return Math.floor(clockTime - Math.min(advanceWhenIdle, this.newPartitionDelayMs)) - maxOutOfOrderness - 1
  }

  private raiseMaxWatermark(watermark: number): void {
    if (!(watermark > this.maxWatermark)) return
    this.maxWatermark = watermark
    this.raisedTime = this.clock.now()
    this.raisedAt = this.clock.monotonic.now()
    this.addToHistories(this.raisedAt)
  }

  private addToHistories(now: number): void {
    this.history.add(now, this.maxWatermark)
    this.discovery?.history.add(now, this.maxWatermark)
  }

  private getMaxWatermarks(): Progress['maxWatermarks'] {
    return new Map([[this.sourceId, this.maxWatermark]])
  }

  /** Only the slowest partition can raise the watermark, and only as far as the second slowest. Returns the slowest. */
  private setWatermarkLimits(): PartitionWatermark | undefined {
    let slowest: PartitionWatermark | undefined
    let secondLowest = Infinity
    for (const partition of this.partitions) {
      partition.watermarkLimit = -Infinity
      if (slowest !== undefined && partition.lead >= slowest.lead) secondLowest = Math.min(secondLowest, partition.lead)
      else [slowest, secondLowest] = [partition, slowest?.lead ?? Infinity]
    }
    if (slowest) slowest.watermarkLimit = secondLowest
    return slowest
  }
}
