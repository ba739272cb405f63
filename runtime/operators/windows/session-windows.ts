import { undoLog } from '../../../state/undo/undo-log.ts'
import { advancePanes, fireOpenPanes, schedulePane } from './panes.ts'
import type { FireWindow, WindowContext, Windows } from './windows.ts'

export interface Session {
  start: number
  accumulator: unknown
}

/** A key's sessions never overlap or adjoin, so they are in the same order by start as by due time. */
export class SessionWindows implements Windows {
  constructor(
    private readonly gap: number,
    private readonly context: WindowContext,
  ) {}

  add(value: unknown, timestamp: number, watermark: number, cleanupWatermark: number): boolean {
    const { panes, contents } = this.context
    // Whole milliseconds keep the bounds exact.
    const start = Math.floor(timestamp)
    const end = start + this.gap
    let dueTime = panes.seek(start - 1)
    const session = dueTime === Infinity ? undefined : (panes.value as Session)
    // Most records come after all others of their session, and so need not look at its start.
    const extendsEnd = end - 1 > dueTime
    if (session === undefined || (!extendsEnd && session.start > end)) {
      if (end - 1 <= cleanupWatermark) return false
      const newSession = { start, accumulator: contents.add(value, timestamp, undefined) }
      panes.insert(end - 1, newSession)
      schedulePane(this.context, end - 1, newSession, watermark, this.firePane)
      return true
    }
    const hasFired = dueTime <= watermark
    if (undoLog.isActive) undoLog.add(restoreSession, session, session.start, session.accumulator)
    session.accumulator = contents.add(value, timestamp, session.accumulator)
    if (extendsEnd) dueTime = this.extend(session, dueTime, end)
    else {
      session.start = Math.min(session.start, start)
      panes.replace(session)
    }
    // Otherwise the key's timer is early enough as it is.
    if (hasFired) schedulePane(this.context, dueTime, session, watermark, this.firePane)
    return true
  }

  advance(time: number): void {
    advancePanes(this.context, time, this.firePane)
  }

  fireOpen(from: number, to: number, fire: FireWindow): void {
    fireOpenPanes(this.context, from, to, fire, (_, pane) => [(pane as Session).start, (pane as Session).accumulator])
  }

  /** Returns the new due time. No session is shorter than the gap, so a record can bridge only two. */
  private extend(session: Session, dueTime: number, end: number): number {
    const { panes, contents } = this.context
    const nextDueTime = panes.next()
    const next = nextDueTime === Infinity ? undefined : (panes.value as Session)
    if (next === undefined || next.start > end) {
      panes.seek(dueTime)
      panes.postpone(end - 1, session)
      return end - 1
    }
    session.accumulator = contents.merge(session.accumulator, next.accumulator)
    panes.replace(session)
    panes.remove(dueTime, nextDueTime)
    return nextDueTime
  }

  private readonly firePane = (dueTime: number, { start, accumulator }: Session): void =>
    this.context.fire(start, dueTime + 1, accumulator)
}

function restoreSession(session: Session, start: number, accumulator: unknown): void {
  session.start = start
  session.accumulator = accumulator
}
