import type { Logger } from '../../core/spi/logger.ts'
import { Alarm, type Clock } from './clock.ts'
import { isSameHolder, type Progress, type WatermarkHolder } from './progress.ts'
import { formatTimestamp } from './timestamps.ts'

/** Twice the default `idleTimeout`, so that a partition which is turning idle is not reported. */
const STALL_THRESHOLD_MS = 10_000
/** The minimum interval between two log lines about the same holder. */
const LOG_INTERVAL_MS = 300_000

/** What has kept an operator's watermark from rising, and for how long. */
export interface WatermarkStall extends WatermarkHolder {
  readonly durationMs: number
}

/** Reports the source or partition that holds back an operator with pending event-time timers. */
export class WatermarkMonitor {
  private readonly alarm: Alarm
  private progress: Progress | undefined
  private raisedAt = 0
  private isReported = false
  private lastLogged: { holder: WatermarkHolder; at: number } | undefined

  constructor(
    private readonly operatorId: string,
    /** The monotonic clock. */
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly hasPendingTimers: () => boolean,
  ) {
    this.alarm = new Alarm(clock, () => this.check())
  }

  get stall(): WatermarkStall | undefined {
    const holder = this.progress?.holder
    const durationMs = this.clock.now() - this.raisedAt
    return holder && durationMs >= STALL_THRESHOLD_MS && this.hasPendingTimers() ? { ...holder, durationMs } : undefined
  }

  /** Call with the merged progress of the operator's inputs, after each batch. */
  update(progress: Progress): void {
    if (!this.progress || progress.watermark > this.progress.watermark) {
      this.raisedAt = this.clock.now()
      this.isReported = false
    } else if (!isSameHolder(progress.holder, this.progress.holder)) this.isReported = false
    this.progress = progress
    this.check()
  }

  close(): void {
    this.alarm.clear()
  }

  private check(): void {
    if (this.isReported) return
    const now = this.clock.now()
    if (now < this.raisedAt + STALL_THRESHOLD_MS) return this.alarm.scheduleBy(this.raisedAt + STALL_THRESHOLD_MS)
    const { stall, lastLogged } = this
    if (!stall) return
    if (lastLogged && isSameHolder(lastLogged.holder, stall) && now < lastLogged.at + LOG_INTERVAL_MS) {
      return this.alarm.scheduleBy(lastLogged.at + LOG_INTERVAL_MS)
    }
    this.isReported = true
    this.lastLogged = { holder: stall, at: now }
    this.logStall(stall, this.progress!)
  }

  private logStall({ source, partition, durationMs }: WatermarkStall, { watermark, maxWatermarks }: Progress): void {
    const { operatorId } = this
    const state = watermark === -Infinity ? 'has not started' : `has stayed at ${formatTimestamp(watermark)}`
    const cause =
      partition === undefined
        ? `source '${source}', which has read no newer record. Its option advanceWhenIdle lets event time follow the clock`
        : `partition ${partition} of source '${source}', which trails that source and is not idle. It may have a ` +
          'backlog, an open transaction or an unreachable leader, or a long idleTimeout'
    // A job whose whole input is idle is in a normal state.
    const isBehindInput = maxWatermarks.values().some((max) => max > watermark)
    this.log[isBehindInput ? 'warn' : 'info'](
      { operator: operatorId, source, partition },
      `The event time of '${operatorId}' ${state} for ${Math.floor(durationMs / 1000)} s, held back by ${cause}`,
    )
  }
}
