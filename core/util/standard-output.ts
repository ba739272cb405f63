import { write, writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads'
import { getErrorMessage, MillraceError } from './errors.ts'

const STANDARD_OUTPUT = 1
const STANDARD_ERROR = 2
const ERASE_LINE = '\r\x1b[K'
const LOCK_NAME = 'millrace:standard-output-lock'
const MAX_POLL_INTERVAL_MS = 32

const writeBytes = promisify(write)

// A long write to a pipe is not atomic, so writes of several threads could interleave. Worker threads inherit this
// lock.
const lock = (getEnvironmentData(LOCK_NAME) as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(8))
setEnvironmentData(LOCK_NAME, lock)
/** The index in `lock` of the flag that is set while a status line is on the terminal. */
const STATUS_LINE_INDEX = 1

/**
 * Resolves when the system has all the bytes. `process.stdout` cannot promise that in a worker thread, where it also
 * never reports a closed pipe.
 */
export async function writeStandardOutput(bytes: Buffer, signal: AbortSignal): Promise<void> {
  for (let attemptCount = 0; Atomics.compareExchange(lock, 0, 0, 1) !== 0; attemptCount++)
    await waitBeforePolling(attemptCount, signal)
  try {
    eraseStatusLine()
    for (let written = 0; written < bytes.length;) written += await writeSome(bytes.subarray(written), signal)
  } finally {
    Atomics.store(lock, 0, 0)
  }
}

/** Shows a line on standard error, which must be a terminal, until the next output replaces it. */
export function showStatusLine(text: string): void {
  if (Atomics.compareExchange(lock, 0, 0, 1) !== 0) return
  process.stderr.write(ERASE_LINE + text)
  Atomics.store(lock, STATUS_LINE_INDEX, 1)
  Atomics.store(lock, 0, 0)
}

export function eraseStatusLine(): void {
  if (Atomics.exchange(lock, STATUS_LINE_INDEX, 0) === 1) writeSync(STANDARD_ERROR, ERASE_LINE)
}

async function writeSome(bytes: Buffer, signal: AbortSignal): Promise<number> {
  for (let attemptCount = 0; ; attemptCount++) {
    try {
      return (await writeBytes(STANDARD_OUTPUT, bytes)).bytesWritten
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException
      if (code === 'EPIPE' || code === 'ECONNRESET') {
        throw new MillraceError('OUTPUT_CLOSED', 'The process that read standard output has closed the pipe', {
          cause: error,
        })
      }
      if (code !== 'EAGAIN')
        throw new MillraceError('OUTPUT_REFUSED', `Cannot write standard output: ${getErrorMessage(error)}`)
      await waitBeforePolling(attemptCount, signal)
    }
  }
}

function waitBeforePolling(attemptCount: number, signal: AbortSignal): Promise<void> {
  return sleep(Math.min(attemptCount + 1, MAX_POLL_INTERVAL_MS), undefined, { signal })
}
