import type { Rows } from '../../core/spi/backend.ts'
import type { CommitLogContext } from '../../core/spi/commit-log.ts'
import type { ClusterGeneration } from '../../runtime/cluster/generations.ts'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import type { ReadGroup } from '../../state/checkpoint-store/layers/read.ts'
import type { SavedState } from '../../state/snapshot.ts'
import type { CommittedSource } from '../committed.ts'
import type { JobLocation } from '../job-location.ts'

/** The options that all commands share which edit a stopped job. */
export interface EditOptions extends Omit<CommittedSource, 'checkpointId'> {
  /** Validates the edit and reports its effect, but commits nothing. The job may be running. */
  dryRun?: boolean
  /** Ignores a process on this machine that has the job's process id. A job that shows signs of life is still refused. */
  force?: boolean
  checkpointCompression?: 'none' | 'zstd'
  /** Receives a line of text now and then during a long edit. */
  onProgress?: (message: string) => void
}

/** The job that is edited, as of its newest committed checkpoint. */
export interface EditTarget {
  readonly jobLocation: JobLocation
  readonly context: CommitLogContext
  /** The whole job's state. For a cluster it is merged, and has one copy of the state of broadcast inputs. */
  readonly saved: SavedState
  readonly readGroup: ReadGroup
  /** Set if the job last ran as a cluster, whose subtasks each have a checkpoint. */
  readonly cluster?: { readonly generation: ClusterGeneration; readonly checkpoints: readonly CheckpointView[] }
}

/** A change to a checkpoint. Its functions may be called more than once, and must not mutate their arguments. */
export interface CheckpointEdit {
  /** Changes schemas and operator state. For a cluster it is called with each subtask's checkpoint and index. */
  readonly editSaved?: (saved: SavedState, subtask?: number) => SavedState
  /** The key groups to call `editGroup` for. */
  readonly groups?: ReadonlySet<number>
  /** Takes all rows of a key group, and returns the changed ones. */
  readonly editGroup?: (group: number, rows: Rows) => Rows
}

/** Validates a command against `target`, and returns its edit with what to report. No edit commits nothing. */
export type PlanEdit<Report> = (target: EditTarget) => Promise<{ edit: CheckpointEdit | undefined; report: Report }>

/** The output of `--json`, with the command's own fields. */
export type EditResult<Report> = Report & {
  readonly job: string
  readonly dryRun: boolean
  /** The checkpoint that holds the edit. Undefined if none was committed. */
  readonly checkpointId: number | undefined
}
