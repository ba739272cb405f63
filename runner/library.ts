import type { Job } from '../core/api/job.ts'
import type { JobHandle } from './job-handle.ts'
import type { RunOptions } from './run-options.ts'
import type { StateReader, StateSource } from './state/state-reader.ts'

// Every thread of every job imports the package, and few call these functions, so they load on first use.

/**
 * Runs a job, or the job that the module at a path or URL exports, resuming from its last checkpoint. Resolves after a
 * final checkpoint, when the input ends or `options.signal` aborts.
 *
 * @example
 * await run('./job.ts', { brokers: 'localhost:9092', parallelism: 4, checkpoints: '/var/lib/millrace' })
 */
export async function run(jobOrUrl: Job | string | URL, options?: RunOptions): Promise<void> {
  return (await import('./run.ts')).run(jobOrUrl, options, 'run')
}

/**
 * Starts a job inside a program, and resolves once it is processing records. A job object runs on the calling thread;
 * the path or URL of a job's module lets it use worker threads too. It installs no signal or exit handler, so the
 * program must call `stop`.
 *
 * @example
 * await using handle = await start(job, { brokers: 'localhost:9092', params: { threshold: 30 } })
 * const states = await handle.getState('detect', 'sensor-1')
 */
export async function start(jobOrUrl: Job | string | URL, options?: RunOptions): Promise<JobHandle> {
  return (await import('./start.ts')).start(jobOrUrl, options)
}

/**
 * Opens a job's committed keyed state for reading. It does not affect a running job.
 *
 * @example
 * const reader = await openState({ job: 'water-alerts', brokers: 'localhost:9092' })
 * const state = await reader.get('detect', 'sensor-1')
 * await reader.close()
 */
export async function openState(source?: StateSource): Promise<StateReader> {
  return (await import('./state/state-reader.ts')).openState(source)
}
