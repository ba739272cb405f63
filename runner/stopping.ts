import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from '../core/spi/logger.ts'
import { collectMetrics } from './monitor/metrics-collector.ts'
import { sum } from './monitor/sum.ts'
import type { Runner } from './monitor/monitored-job.ts'
import type { Resources } from './resources.ts'

const POLL_INTERVAL_MS = 200
/** Long enough to abort an open transaction, if the commit log responds. */
const CLOSE_TIMEOUT_MS = 2500

export interface StopOptions {
  readonly stop: AbortSignal
  /** How long the final checkpoint may make no progress. */
  readonly timeoutMs: number
  readonly runners: () => readonly Runner[]
  readonly resources: Resources
  readonly log: Logger
}

/**
 * Settles as `running` does, unless `stop` aborts and the job cannot take a final checkpoint, as during start-up or an
 * outage. The job is then abandoned as in a crash, which loses no data.
 */
export async function enforceStopTimeout(running: Promise<void>, options: StopOptions): Promise<void> {
  const { runners, resources } = options
  const settled = new AbortController()
  try {
    if (!(await Promise.race([running.then(() => false), waitForStopTimeout(options, settled.signal)]))) return
    const reason = new Error('The job was stopped without a final checkpoint')
    for (const runner of runners()) runner.abandon(reason)
    resources.abort(reason)
    await Promise.race([running.catch(() => {}), sleep(CLOSE_TIMEOUT_MS, undefined, { signal: settled.signal })])
  } finally {
    settled.abort()
  }
}

async function waitForStopTimeout({ stop, timeoutMs, runners, log }: StopOptions, signal: AbortSignal): Promise<true> {
  if (!stop.aborted) await once(stop, 'abort', { signal })
  log.info({}, 'Stopping')
  let recordCount = 0
  for (let deadline = performance.now() + timeoutMs; performance.now() < deadline;) {
    await sleep(POLL_INTERVAL_MS, undefined, { signal })
    // Nothing has been read since the last checkpoint.
    if (runners().every(({ phase }) => phase === 'restoring')) return true
    const operators = (await collectMetrics(runners(), timeoutMs)).flat().flatMap((subtask) => subtask.operators)
    const previousCount = recordCount
    recordCount = Math.max(recordCount, sum(operators.map(({ records }) => records)))
    if (recordCount > previousCount) deadline = performance.now() + timeoutMs
  }
  signal.throwIfAborted()
  log.warn(
    { stopTimeout: timeoutMs },
    `The final checkpoint made no progress for ${timeoutMs} ms (--stop-timeout), so the job stops without it. It will resume from the previous checkpoint`,
  )
  return true
}
