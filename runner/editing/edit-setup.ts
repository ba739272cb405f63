import { MillraceError } from '../../core/util/errors.ts'
import type { Generations } from '../../runtime/cluster/generations.ts'
import type { Compression } from '../../state/checkpoint-store/files/compression.ts'
import type { CheckpointAccess } from '../committed.ts'
import type { JobLocation } from '../job-location.ts'

/** What the edits of a single process and of a cluster both need. */
export interface EditSetup extends CheckpointAccess {
  readonly jobLocation: JobLocation
  readonly generations: Generations
  /** Whether the option `checkpoints` was left out. */
  readonly isDefaultLocation: boolean
  readonly dryRun: boolean
  readonly force: boolean
  readonly compression: Compression
  readonly onProgress: (message: string) => void
}

export interface EditOutcome<Report> {
  readonly report: Report
  readonly checkpointId?: number
}

/** `where` completes "is running …". */
export function createEditRefusal({ jobName }: JobLocation, where: string): MillraceError {
  return new MillraceError(
    'ALREADY_RUNNING',
    `The job '${jobName}' is running ${where}, so nothing was changed. Stop it, and keep it from being restarted, before editing it`,
  )
}

export const STARTED_DURING_EDIT = 'again, since it was started during this command'
