import { MillraceError } from '../../../core/util/errors.ts'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'

/** The directory of one job's checkpoints, or of a savepoint. */
export interface StorageLocation {
  readonly storage: CheckpointStorage
  /** The path or URL to show in messages. */
  readonly location: string
}

export function createDamageError(directory: StorageLocation, name: string, problem: string): MillraceError {
  return new MillraceError(
    'CHECKPOINT_DAMAGED',
    `The file ${name} in ${directory.location} ${problem}. Restore it from a backup, or start from a savepoint with ` +
      '--from-savepoint',
  )
}

export function createVersionError(what: string, version: unknown): MillraceError {
  return new MillraceError(
    'CHECKPOINT_TOO_NEW',
    `${what} is in format ${String(version)}, which a newer Millrace wrote. Upgrade Millrace to read it`,
  )
}
