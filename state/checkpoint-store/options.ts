import type { CommitLog } from '../../core/spi/commit-log.ts'
import type { Logger } from '../../core/spi/logger.ts'
import type { Compression } from './files/compression.ts'
import type { StorageLocation } from './files/location.ts'

/** `storage` is the job's own directory. */
export interface CheckpointStoreOptions extends StorageLocation {
  readonly jobName: string
  /** Determines which checkpoints are committed. Without one, a checkpoint is committed once it is stored. */
  readonly commitLog: { readonly kind: string; readonly log: CommitLog } | undefined
  /** Opens a commit log that the job used previously. The checkpoint store closes it. */
  readonly openFormerLog: (kind: string) => Promise<CommitLog>
  readonly fromSavepoint: StorageLocation | undefined
  /** Allows a start without state if the newest checkpoint is missing. */
  readonly startFresh: boolean
  /** The number of checkpoints to retain, including the newest. */
  readonly retained: number
  readonly compression: Compression
  readonly log: Logger
  /**
   * The maximum interval between two commits. If set, commits include a heartbeat, and `startFresh` and `fromSavepoint`
   * are rejected while another owner is running.
   */
  readonly heartbeatIntervalMs?: number
  /** Throws if the job is running as a cluster, whose subtasks commit under their own transactional ids. */
  readonly checkClusterStopped?: () => Promise<void>
  /** Throws if this directory is no longer the job's current one. A claim calls it both before and after fencing. */
  readonly checkCurrent?: () => Promise<void>
}
