// Preloaded with --import: adds the milliseconds in the file $CLOCK_OFFSET_FILE to the wall clock, on every thread.
import { readFileSync } from 'node:fs'

const REFRESH_INTERVAL_MS = 50
const getSystemTime = Date.now
let offsetMs = 0
let refreshedAt = -Infinity

Date.now = () => {
  if (performance.now() - refreshedAt > REFRESH_INTERVAL_MS) {
    refreshedAt = performance.now()
    offsetMs = Number(readFileSync(process.env.CLOCK_OFFSET_FILE, 'utf8'))
  }
  return getSystemTime() + offsetMs
}
