import { availableParallelism } from 'node:os'
import type { CheckpointTiming } from '../runtime/checkpoint/schedule.ts'
import type { BackendDescriptor } from '../core/spi/backend.ts'
import { toMillis, toTimerMillis, type Duration } from '../core/util/duration.ts'
import type { Logger } from '../core/spi/logger.ts'
import { checkOptionNames, checkOneOf, checkPositiveInteger } from '../core/util/options.ts'
import type { ConnectorSettings } from '../core/spi/settings.ts'
import type { StorageDescriptor } from '../core/spi/storage.ts'
import type { Job } from '../core/api/job.ts'
import type { ExecutionPlan } from '../runtime/plan/execution-plan.ts'
import { getCacheBytes } from '../runtime/checkpoint/claim.ts'
import { KEY_GROUPS } from '../state/key-groups.ts'
import { resolveBackend } from './locations.ts'
import type { MonitorOptions } from './monitor/monitor.ts'
import type { LogLevel } from './monitor/text-logger.ts'
import { resolveParams, type JobParams } from '../core/api/params.ts'
import { checkParamsCloneable } from './workers/check-params.ts'
import { getConnectorSettings, type KafkaOptions } from './settings.ts'

export const DEFAULT_SESSION_TIMEOUT_MS = 10_000

/** The options of `run` and `start`. Most have a flag of `millrace run` with the same name. */
export interface RunOptions extends KafkaOptions, MonitorOptions {
  /** What the job's `build` function reads as `env.params`. They must be plain data if it runs on worker threads. */
  params?: object
  /** The number of subtasks, from 1 (the default) to 128. */
  parallelism?: number
  /** The most threads to run them on, the calling one included. Default: one per core, or 1 for a job that shares a module with the calling program. */
  threads?: number
  /** Joins the other processes that run this job on the same brokers and checkpoint storage, and shares its subtasks. */
  cluster?: boolean
  /** How long a member may send no heartbeat before its subtasks are reassigned. Default 10 s. */
  sessionTimeout?: Duration
  /** Where keyed state lives: `heap` (the default), `rocksdb:DIR`, `redis://…`, `module:FILE` or a backend. */
  state?: string | BackendDescriptor
  /** Memory for keyed state in front of Redis or RocksDB, for all subtasks together. Default 128. */
  cacheMegabytes?: number
  /** A directory, `kafka`, `s3://…`, `module:FILE`, `memory` or a storage. Default `.millrace/checkpoints`, or memory for a job that only prints local input. */
  checkpoints?: string | StorageDescriptor
  /** The time between checkpoints. Default 1 s. Pending output is committed sooner when the sources are caught up. */
  checkpointInterval?: Duration
  /** Between the end of one checkpoint and the start of the next. Default 10 ms. */
  checkpointMinPause?: Duration
  /** How long a barrier may take before the job goes back to the last checkpoint. Default 1 min. */
  checkpointTimeout?: Duration
  /** The compression of checkpoint files. Default `none`. */
  checkpointCompression?: 'none' | 'zstd'
  /** The number of checkpoints to retain. Default 1. */
  retainedCheckpoints?: number
  /** Starts from this savepoint, unless the newest checkpoint already descends from it. */
  fromSavepoint?: string | StorageDescriptor
  /** Discards saved state that the job no longer declares, and accepts replaced topics, rather than refuse to start. */
  allowDroppedState?: boolean
  /** Starts with no state where the job has committed output but its checkpoints are gone. Refused while a copy runs. */
  startFresh?: boolean
  /** Aborting it ends the job after a final checkpoint. Without one, SIGINT and SIGTERM end a job of `run`. */
  signal?: AbortSignal
  /** How long the final checkpoint may make no progress before the job stops without it. Default 5 s. */
  stopTimeout?: Duration
}

const OPTION_NAMES = Object.keys({
  brokers: true,
  kafka: true,
  params: true,
  parallelism: true,
  threads: true,
  cluster: true,
  sessionTimeout: true,
  state: true,
  cacheMegabytes: true,
  checkpoints: true,
  checkpointInterval: true,
  checkpointMinPause: true,
  checkpointTimeout: true,
  checkpointCompression: true,
  retainedCheckpoints: true,
  fromSavepoint: true,
  allowDroppedState: true,
  startFresh: true,
  signal: true,
  stopTimeout: true,
  ui: true,
  uiHosts: true,
  metrics: true,
  logLevel: true,
  logFormat: true,
  logger: true,
} satisfies Record<keyof RunOptions, true>)

/** The validated options, with defaults applied and in the runtime's units. */
export interface RunConfig {
  readonly params: JobParams
  /** The lowest level that worker threads relay to the logger. */
  readonly logLevel: LogLevel
  readonly settings: ConnectorSettings
  readonly parallelism: number
  readonly threads: number
  readonly cluster: boolean
  readonly sessionTimeoutMs: number
  readonly backend: BackendDescriptor
  readonly cacheBytes: number
  readonly timing: CheckpointTiming
  readonly compression: 'none' | 'zstd'
  readonly retained: number
  readonly allowDroppedState: boolean
  readonly startFresh: boolean
  readonly stopTimeoutMs: number
  readonly keepsRecentOutput: boolean
}

/** A loaded job, and how it is to run. */
export interface RunPlan {
  /** The module that worker threads load. Undefined if the job runs on the calling thread alone. */
  readonly jobUrl: string | undefined
  readonly job: Job
  readonly executionPlan: ExecutionPlan
  readonly config: RunConfig
  readonly checkpoints: StorageDescriptor
  readonly fromSavepoint: RunOptions['fromSavepoint']
  readonly log: Logger
  readonly stop: AbortSignal
}

export function checkRunOptionNames(options: RunOptions, functionName: string): void {
  checkOptionNames(options, OPTION_NAMES, functionName)
}

export async function resolveRunOptions(options: RunOptions, mayUseWorkers: boolean): Promise<RunConfig> {
  const parallelism = checkPositiveInteger(options.parallelism ?? 1, 'parallelism', KEY_GROUPS)
  const backend = await resolveBackend(options.state ?? 'heap')
  if (options.cacheMegabytes !== undefined) checkPositiveInteger(options.cacheMegabytes, 'cacheMegabytes')
  const maxThreads = checkPositiveInteger(options.threads ?? availableParallelism(), 'threads')
  const threads = mayUseWorkers ? Math.min(parallelism, maxThreads) : 1
  const params = resolveParams(options.params)
  if (threads > 1 || (options.cluster && mayUseWorkers)) checkParamsCloneable(params)
  return {
    params,
    logLevel: options.logger ? 'debug' : (options.logLevel ?? 'info'),
    settings: getConnectorSettings(options),
    parallelism,
    threads,
    cluster: checkOneOf(options.cluster ?? false, [true, false], 'cluster'),
    sessionTimeoutMs: Math.ceil(toTimerMillis(options.sessionTimeout ?? DEFAULT_SESSION_TIMEOUT_MS, 'sessionTimeout')),
    backend,
    cacheBytes: getCacheBytes(backend, options.cacheMegabytes),
    timing: {
      interval: toTimerMillis(options.checkpointInterval ?? '1s', 'checkpointInterval'),
      minPause: toMillis(options.checkpointMinPause ?? 10, 'checkpointMinPause'),
      timeout: toTimerMillis(options.checkpointTimeout ?? '1m', 'checkpointTimeout'),
    },
    compression: checkOneOf(options.checkpointCompression ?? 'none', ['none', 'zstd'], 'checkpointCompression'),
    retained: checkPositiveInteger(options.retainedCheckpoints ?? 1, 'retainedCheckpoints'),
    allowDroppedState: checkOneOf(options.allowDroppedState ?? false, [true, false], 'allowDroppedState'),
    startFresh: checkOneOf(options.startFresh ?? false, [true, false], 'startFresh'),
    stopTimeoutMs: toTimerMillis(options.stopTimeout ?? '5s', 'stopTimeout'),
    keepsRecentOutput: options.ui !== undefined,
  }
}
