import type { Clock } from '../time/clock.ts'

/** A clock whose time changes only when `set` is called. */
export class ManualClock implements Clock {
  readonly monotonic: Clock = this
  private readonly pending = new Set<{ time: number; callback: () => void }>()

  constructor(private time: number) {}

  now(): number {
    return this.time
  }

  schedule(time: number, callback: () => void): () => void {
    const entry = { time, callback }
    this.pending.add(entry)
    if (time <= this.time) queueMicrotask(() => this.set(this.time))
    return () => void this.pending.delete(entry)
  }

  set(time: number): void {
    this.time = time
    for (const entry of [...this.pending].filter((pending) => pending.time <= time)) {
      this.pending.delete(entry)
      entry.callback()
    }
  }
}
