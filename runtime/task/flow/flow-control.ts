import { isSliceExpired, TIME_SLICE_MS, waitForTimeSlice } from './time-slice.ts'

const MAX_RECORDS_PER_CLOCK_READ = 16
/** When the records between two clock reads take longer than this, the clock is read after every record. */
const MAX_CLOCK_READ_INTERVAL_MS = 1
/** Estimated bytes that a chain may give to its channels and sinks between two flushes. */
const MAX_UNFLUSHED_BYTES = 4 * 2 ** 20
/** The initial byte limit. The limit adapts to the sinks' speed, between this and MAX_UNFLUSHED_BYTES. */
const MIN_UNFLUSHED_BYTES = 16 * 1024
/** A barrier has to wait for a sink's `flush`. */
const TARGET_FLUSH_MS = 1000

/**
 * Decides when a chain must return to its loop, where it flushes, yields to the event loop and handles backpressure and
 * barriers. Loops of the runtime stop while `isSuspended` is set. What loops of user code emit meanwhile is buffered.
 */
export class FlowControl {
  isSuspended = false
  private sliceMs = TIME_SLICE_MS
  private unflushedBytes = 0
  private byteLimit = MIN_UNFLUSHED_BYTES
  private recordsPerClockRead = 1
  private recordsUntilClockRead = 1
  private lastClockRead = 0

  /** Call once for each record or timer. */
  countRecord(): void {
    if (--this.recordsUntilClockRead === 0) this.checkTime()
  }

  countBytes(byteCount: number): void {
    this.unflushedBytes += byteCount
    if (this.unflushedBytes > this.byteLimit) this.isSuspended = true
  }

  checkTime(): void {
    const now = performance.now()
    const isFast = now - this.lastClockRead < MAX_CLOCK_READ_INTERVAL_MS
    this.lastClockRead = now
    this.recordsPerClockRead = isFast ? Math.min(2 * this.recordsPerClockRead, MAX_RECORDS_PER_CLOCK_READ) : 1
    this.recordsUntilClockRead = this.recordsPerClockRead
    if (isSliceExpired(now, this.sliceMs)) this.isSuspended = true
  }

  /** `durationMs` is the time that the sinks took to flush this unit of work. */
  recordFlushDuration(durationMs: number): void {
    const { unflushedBytes, byteLimit } = this
    const factor = Math.min(4, TARGET_FLUSH_MS / durationMs)
    const limit = factor < 1 ? unflushedBytes * factor : Math.max(byteLimit, unflushedBytes * factor)
    this.byteLimit = Math.min(MAX_UNFLUSHED_BYTES, Math.max(MIN_UNFLUSHED_BYTES, limit))
  }

  /** Starts a unit of work, after a flush. It is suspended once the thread's time slice is `sliceMs` old. */
  resume(sliceMs = TIME_SLICE_MS): void {
    this.isSuspended = false
    this.sliceMs = sliceMs
    this.unflushedBytes = 0
    this.lastClockRead = performance.now()
  }

  /** Call after waiting for I/O. Returns a promise if the thread's time slice has expired. */
  renewTimeSlice(): Promise<void> | undefined {
    return isSliceExpired(performance.now()) ? waitForTimeSlice() : undefined
  }
}
