import type { Logger } from './logger.ts'
import type { PluginDescriptor } from './plugin.ts'
import type { ConnectorSettings } from './settings.ts'

/**
 * Describes a checkpoint storage as plain data. Its `module` must export `openStorage(options, context):
 * CheckpointStorage | Promise<CheckpointStorage>`.
 */
export interface StorageDescriptor<Options = unknown> extends PluginDescriptor<Options> {
  readonly kind: 'storage'
}

/** The second argument of a storage's `openStorage`. */
export interface StorageContext {
  /** The job's connection settings, by connector name. */
  readonly settings: ConnectorSettings
  readonly log: Logger
  /** Aborts when the job or the command ends. The storage must then stop retrying. */
  readonly signal: AbortSignal
}

/**
 * A store of durable, immutable files. Names are relative paths of letters, digits and `._-%`, separated by `/`. A
 * running job retries after a `MillraceError` with the code `UNREACHABLE`, and stops at any other error.
 */
export interface CheckpointStorage {
  /** Creates the file atomically and durably. Returns false, and changes nothing, if `name` exists. */
  create(name: string, bytes: Uint8Array): Promise<boolean>
  /** Returns the file's contents, or the part of `range` that is within the file. Undefined if it does not exist. */
  read(name: string, range?: { offset: number; length: number }): Promise<Buffer | undefined>
  /** Returns the full names of the files directly in `directory`, in any order. */
  list(directory: string): Promise<string[]>
  /** Returns the top-level directories, one for each job. With it, commands need no job name if there is only one. */
  listRootDirectories?(): Promise<string[]>
  /** Deletes the file. Does nothing if it does not exist. */
  delete(name: string): Promise<void>
  /** Releases the storage's resources, such as connections. */
  close(): Promise<void>
}
