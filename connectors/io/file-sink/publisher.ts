import { MillraceError } from '../../../core/util/errors.ts'
import type { Part } from './part-files.ts'

export const IF_EXISTS = ['fail', 'append', 'replace'] as const
/** How a file sink handles existing output: fail with `OUTPUT_REFUSED`, append to it, or replace it. */
export type IfExists = (typeof IF_EXISTS)[number]

/** The checkpointed state of one subtask. Its property names are part of the stored format. */
export interface FileSinkState {
  run: number
  /** The sealed parts, which may not be published yet. */
  parts: Part[]
  /** The size in bytes of the single output file before `parts`. Set only by the subtask that writes that file. */
  size: number | undefined
}

/** Makes staged parts visible. Every operation is idempotent, so it can be repeated after a crash. */
export interface Publisher {
  readonly size?: number | undefined
  /** Whether this subtask publishes `part`, or deletes it if no checkpoint includes it. */
  ownsPart(part: Part): boolean
  /** Prepares the output for a job that starts without a checkpoint. */
  start(ifExists: IfExists): Promise<void>
  /** Finishes publishing the `parts` of the restored checkpoint. */
  resume(parts: Part[], size: number | undefined): Promise<void>
  /** Returns the highest `run` in the names of published files. */
  getLastRun?(): Promise<number>
  /** `sealed` lists the parts of this subtask up to and including `checkpoint`. */
  publish(sealed: Part[], run: number, checkpoint: number): Promise<void>
}

export function createOutputExistsError(path: string): MillraceError {
  return new MillraceError(
    'OUTPUT_REFUSED',
    `${path} already contains output, and the job has no checkpoint to resume from. ` +
      "Remove that output, or give fileSink ifExists: 'replace' or 'append'",
  )
}
