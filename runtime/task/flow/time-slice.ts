import { setImmediate as yieldToEventLoop } from 'node:timers/promises'

// All chains on a thread share one time slice for each turn of the event loop, so the delay of I/O does not grow with
// the number of chains and subtasks.

export const TIME_SLICE_MS = 20

let sliceStartedAt = -Infinity
const waiters: (() => void)[] = []

/** `now` is a value of `performance.now()`, which a test's fake timers can set back. */
export function isSliceExpired(now: number, durationMs = TIME_SLICE_MS): boolean {
  return now - sliceStartedAt >= durationMs || now < sliceStartedAt
}

/** Resolves in a later turn of the event loop, at the start of a time slice. Callers get one each, in FIFO order. */
export function waitForTimeSlice(): Promise<void> {
  return new Promise((resolve) => {
    if (waiters.push(resolve) === 1) void grantTimeSlices()
  })
}

async function grantTimeSlices(): Promise<void> {
  do {
    await yieldToEventLoop()
    sliceStartedAt = performance.now()
    waiters.shift()!()
  } while (waiters.length > 0)
}
