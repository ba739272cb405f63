import { DROP, type StateFormat } from '../cells/cell-format.ts'
import type { TimestampedItem } from '../cells/item-format.ts'
import type { Slot } from '../handles/slot.ts'
import type { Ttl } from '../handles/ttl.ts'
import type { Timers } from './timers.ts'

/**
 * A sweep visits every item of a collection, so one that expires gradually is swept at most this many times per TTL.
 */
const SWEEPS_PER_TTL = 4

interface ExpiringState {
  readonly slot: Slot<unknown>
  readonly format: StateFormat
  readonly ttl: Ttl
}

/** Removes expired state that is not read, with one timer per key. Operates on the selected key. */
export class Expiry {
  private readonly states: ExpiringState[] = []

  constructor(private readonly timers: Timers) {}

  watch(state: ExpiringState): void {
    this.states.push(state)
  }

  /**
   * Called when a state is created. Later writes need no timer, since each sweep schedules the next while the state
   * exists.
   */
  scheduleCleanup(ttl: Ttl): void {
    this.timers.ensureTimerBy(ttl.now() + ttl.retentionMs)
  }

  sweep(now: number): void {
    for (const state of this.states) this.timers.ensureTimerBy(sweepState(state, now))
  }
}

/** Removes the state's expired items. Returns the time of its next sweep. */
function sweepState({ slot, format, ttl }: ExpiringState, now: number): number {
  const cell = slot.get()
  if (cell === undefined) return Infinity
  const getCleanupTime = (item: unknown): number => (item as TimestampedItem).lastAccessTimestamp + ttl.retentionMs
  let hasExpired = false
  let next = Infinity
  for (const item of format.listItems(cell)) {
    if (getCleanupTime(item) <= now) hasExpired = true
    else next = Math.min(next, getCleanupTime(item))
  }
  if (hasExpired) slot.set(format.mapItems(cell, (item) => (getCleanupTime(item) <= now ? DROP : item)))
  return format.count(cell) > 1 ? Math.max(next, now + ttl.duration / SWEEPS_PER_TTL) : next
}
