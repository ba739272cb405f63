import { setTimeout as sleep } from 'node:timers/promises'
import { getErrorMessage } from '../../core/util/errors.ts'

/** Only for a condition that never holds. It is below Jest's timeout, so that the error names the condition. */
const DEFAULT_TIMEOUT_MS = 180_000

interface WaitOptions {
  /** For the error message. Default: the source of the condition. */
  what?: string
  timeout?: number
}

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>

/** Polls `condition` until it returns a truthy value, and returns that. A thrown error counts as false. */
export async function waitFor<T>(
  condition: () => T | Promise<T>,
  { what = String(condition), timeout = DEFAULT_TIMEOUT_MS }: WaitOptions = {},
): Promise<Truthy<T>> {
  const deadline = performance.now() + timeout
  for (let delayMs = 10; ; delayMs = Math.min(delayMs * 1.5, 250)) {
    let failure = ''
    try {
      const result = await condition()
      if (result) return result as Truthy<T>
    } catch (error) {
      failure = `: ${getErrorMessage(error)}`
    }
    if (performance.now() > deadline) throw new Error(`Timed out after ${timeout} ms waiting for ${what}${failure}`)
    await sleep(delayMs)
  }
}
