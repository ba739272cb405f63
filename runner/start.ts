import { setTimeout as sleep } from 'node:timers/promises'
import { getErrorMessage, MillraceError } from '../core/util/errors.ts'
import { mergeSettings } from '../core/util/settings.ts'
import type { Key } from '../core/spi/state.ts'
import { createKeyStateRequest, decodeKeyStates } from '../runtime/task/key-state.ts'
import { getSubtaskIndex } from '../state/key-groups.ts'
import { createKeyGroupSelector } from '../state/partition-groups.ts'
import type { KeyStates } from '../state/keyed/read-state.ts'
import type { JobHandle } from './job-handle.ts'
import { getJobStatus } from './job-status.ts'
import type { JobOrUrl } from './loading/prepare-job.ts'
import { getRunners, isReady } from './monitor/monitored-job.ts'
import type { RunOptions } from './run-options.ts'
import { runJob, type LaunchedJob } from './run.ts'
import type { KafkaOptions } from './settings.ts'

const READY_POLL_INTERVAL_MS = 10

export async function start(jobOrUrl: JobOrUrl, options: RunOptions = {}): Promise<JobHandle> {
  const stopController = new AbortController()
  const stop = AbortSignal.any([stopController.signal, ...(options.signal ? [options.signal] : [])])
  let launched: LaunchedJob | undefined
  let hasEnded = false
  const done = runJob(jobOrUrl, options, { caller: 'start', stop, onLaunch: (job) => (launched = job) }).finally(
    () => (hasEnded = true),
  )
  const settled = done.catch(() => {})
  while (!hasEnded && !(launched && hasStarted(launched))) await Promise.race([settled, sleep(READY_POLL_INTERVAL_MS)])
  if (hasEnded) await done
  // Only `options.signal` can have ended it before it was loaded.
  if (!launched) throw stop.reason

  const { plan, monitoredJob } = launched
  // The handler also keeps a failure that the program does not await from ending the process.
  done.catch((error: unknown) =>
    plan.log.error(
      { code: error instanceof MillraceError ? error.code : undefined },
      `The job has failed: ${getErrorMessage(error)}`,
    ),
  )
  const stopJob = async (): Promise<void> => {
    if (hasEnded) return
    stopController.abort()
    await done
  }
  const job = launched
  return {
    done,
    stop: stopJob,
    getStatus: () => getJobStatus(monitoredJob, hasEnded),
    getState: async <States>(operatorId: string, key: Key) =>
      (await getKeyStates(job, operatorId, key)) as States | undefined,
    [Symbol.asyncDispose]: stopJob,
  }
}

function hasStarted({ monitoredJob }: LaunchedJob): boolean {
  return isReady(monitoredJob) && (monitoredJob.execution()?.hasAssignment?.() ?? true)
}

/** Asks the subtask that owns `key`. If that is not running in this process, reads the committed state. */
async function getKeyStates(
  { plan, monitoredJob }: LaunchedJob,
  operatorId: string,
  key: Key,
): Promise<KeyStates | undefined> {
  const { job, executionPlan, config, checkpoints } = plan
  const request = createKeyStateRequest(executionPlan, operatorId, key)
  const { keyPartitioning } = executionPlan.nodes.find(({ id }) => id === operatorId)!
  const owner = getSubtaskIndex(createKeyGroupSelector(keyPartitioning)(key), config.parallelism)
  // A runner that is stopping or recovering rejects.
  const responses = await Promise.all(getRunners(monitoredJob).map((runner) => runner.inspect(request).catch(() => [])))
  const results = responses.flat().filter(({ subtask }) => subtask === owner)
  if (results.length > 0) return decodeKeyStates(results)
  const { openState } = await import('./state/state-reader.ts')
  const kafka = mergeSettings(job.settings, config.settings).kafka as KafkaOptions['kafka']
  const reader = await openState({ job: job.name, checkpoints, state: config.backend, kafka })
  return reader.get(operatorId, key).finally(() => reader.close())
}
