import { Generations, isCluster } from '../runtime/cluster/generations.ts'
import type { CommitLogContext } from '../core/spi/commit-log.ts'
import { MillraceError } from '../core/util/errors.ts'
import { checkPositiveInteger } from '../core/util/options.ts'
import { mergeSettings } from '../core/util/settings.ts'
import { readCommitted, type CheckpointView, type CommittedOptions } from '../state/checkpoint-store/committed.ts'
import type { StorageLocation } from '../state/checkpoint-store/files/location.ts'
import { openToolCommitLog, resolveToolClusterProvider } from './commit-logs.ts'
import { findJobLocation, type JobLocation, type JobReference } from './job-location.ts'
import { warningLogger } from './monitor/text-logger.ts'
import { withResources, type Resources } from './resources.ts'
import { getConnectorSettings, type KafkaOptions } from './settings.ts'

/**
 * Identifies a checkpoint to read. The commit log is needed only if the job has one, and is running or did not stop
 * cleanly. Kafka's needs `brokers`; a custom one needs `job` to be the job's file.
 */
export interface CommittedSource extends JobReference, KafkaOptions {
  /** Picks a retained checkpoint in place of the newest. */
  checkpointId?: number
}

/** Unused, since tools open no transaction. */
const TRANSACTION_TIMEOUT_MS = 60_000

/**
 * Opens a job's newest committed checkpoint, or a savepoint, for a tool. `use` is called again with a newer checkpoint
 * if a running job deletes the one that it is reading.
 *
 * A cluster's subtasks checkpoint independently, with records in flight between them. `requireConsistent` drains the
 * cluster and keeps it paused during `use`.
 */
export function withCommitted<T>(
  source: CommittedSource,
  use: (view: CheckpointView, jobLocation: JobLocation) => Promise<T>,
  { requireConsistent = false } = {},
): Promise<T> {
  return withResources(async (resources) => {
    const { checkpointId } = source
    if (checkpointId !== undefined) checkPositiveInteger(checkpointId, 'checkpointId')
    const jobLocation = await findJobLocation(source, resources)
    const { context, getOptions } = createCheckpointAccess(source, jobLocation, resources)
    const useView = (view: CheckpointView): Promise<T> => use(view, jobLocation)
    const generations = new Generations(jobLocation)
    const generation = await generations.readNewest()
    if (!isCluster(generation)) return readCommitted(getOptions(generations.getLocation(generation)), useView)
    if (checkpointId !== undefined) {
      throw new MillraceError(
        'INVALID_OPTION',
        "A cluster's subtasks number their checkpoints independently, so --checkpoint-id does not apply. Only the newest can be read",
      )
    }
    const { readCluster, readPausedCluster } = await import('./cluster/committed.ts')
    const cluster = { generations, context, getOptions }
    if (!requireConsistent) return readCluster(cluster, useView)
    const { clusterServices } = await resolveToolClusterProvider(generation, jobLocation)
    return readPausedCluster({ ...cluster, clusterServices }, useView)
  })
}

/** How a tool reaches a job's commit log, and through it the job's committed checkpoints. */
export interface CheckpointAccess {
  readonly context: CommitLogContext
  /** `unit` names a cluster's task. */
  readonly getOptions: (location: StorageLocation, unit?: string) => CommittedOptions
}

export function createCheckpointAccess(
  source: CommittedSource,
  jobLocation: JobLocation,
  resources: Resources,
): CheckpointAccess {
  const { checkpointId } = source
  const settings = mergeSettings(jobLocation.job?.settings ?? {}, getConnectorSettings(source))
  const { signal } = resources
  const context = {
    jobName: jobLocation.jobName,
    settings,
    signal,
    unit: undefined,
    transactionTimeout: TRANSACTION_TIMEOUT_MS,
    log: warningLogger,
  }
  const getOptions = (location: StorageLocation, unit?: string): CommittedOptions => {
    const peek = async (kind: string): Promise<string | undefined> =>
      resources.add(await openToolCommitLog(kind, jobLocation, { ...context, unit })).peek()
    return { ...location, checkpointId, peek }
  }
  return { context, getOptions }
}
