import { MillraceError } from '../../core/util/errors.ts'
import { type DataFile, listDataFiles } from './files/names.ts'
import { createDamageError, type StorageLocation } from './files/location.ts'
import type { FileReader } from './files/reader.ts'
import { type Checkpoint, listRequiredFiles, type Manifest } from './manifest.ts'
import { parseMarker } from './ownership/marker.ts'

export interface CommitLogReference {
  /** The kind of commit log. */
  readonly commitLog: string
}

export interface CleanStop {
  readonly marker: string
}

export interface MarkerSource {
  /** The kind of commit log that the job uses now. */
  readonly currentKind: string | undefined
  read(kind: string): Promise<string | undefined>
}

/**
 * Returns the newest committed checkpoint, or undefined if the job is new. The newest `checkpoint` or `delegation` file
 * determines it: the former is that checkpoint, and the latter refers to a commit log whose marker names it.
 */
export async function findNewest(reader: FileReader, markers: MarkerSource): Promise<Checkpoint | undefined> {
  const files = await listDataFiles(reader.directory.storage)
  const head = files.find(({ kind }) => kind === 'checkpoint' || kind === 'delegation')
  if (head?.kind === 'checkpoint') return readCheckpoint(reader, head.name, files)

  const kind = head ? (await reader.content<CommitLogReference>(head.name)).commitLog : markers.currentKind
  if (kind === undefined) return undefined
  const stop = files.find((file) => file.kind === 'closed' && file.owner === head?.owner)
  const marker =
    stop && kind !== markers.currentKind
      ? (await reader.content<CleanStop>(stop.name)).marker
      : await markers.read(kind)
  if (marker === undefined && !head) return undefined
  return readMarked(reader, kind, marker, head)
}

async function readMarked(
  reader: FileReader,
  kind: string,
  marker: string | undefined,
  commitLogReference: DataFile | undefined,
): Promise<Checkpoint> {
  const { directory } = reader
  const marked = marker === undefined ? undefined : parseMarker(marker)
  // Listed after the marker was read, since a running job keeps writing files.
  const files = await listDataFiles(directory.storage)
  if (marked && !files.some(({ name }) => name === marked.name))
    throw createMissingCheckpointError(directory, kind, marked)
  if (!marked || marked.owner < (commitLogReference?.owner ?? 0)) throw createMissingMarkerError(directory, kind)
  return readCheckpoint(reader, marked.name, files)
}

/** Reads the manifest `name`, and throws `CHECKPOINT_DAMAGED` if it refers to a file that is not in `files`. */
export async function readCheckpoint(
  reader: FileReader,
  name: string,
  files: readonly DataFile[],
): Promise<Checkpoint> {
  const checkpoint = { name, manifest: await reader.content<Manifest>(name) }
  const present = new Set([name, ...files.map((file) => file.name)])
  const missing = listRequiredFiles(checkpoint).find((file) => !present.has(file))
  if (missing !== undefined) throw createDamageError(reader.directory, missing, 'is missing')
  return checkpoint
}

const RECOVERY_ADVICE =
  'restore a savepoint with --from-savepoint, or pass --start-fresh to start with no state, which may repeat output. ' +
  'Both flags are refused while the job is running elsewhere: stop it first, or give this copy another job name'

function createMissingCheckpointError(directory: StorageLocation, kind: string, marked: DataFile): MillraceError {
  return new MillraceError(
    'CHECKPOINT_MISSING',
    `This job has run before: ${kind} holds its commit of checkpoint ${marked.checkpointId}, but that checkpoint is ` +
      `not in ${directory.location}. Point --checkpoints at the storage that it used (in a container, a persistent ` +
      `volume), ${RECOVERY_ADVICE}`,
  )
}

function createMissingMarkerError(directory: StorageLocation, kind: string): MillraceError {
  return new MillraceError(
    'CHECKPOINT_MISSING',
    `The checkpoints in ${directory.location} were committed in ${kind}, which no longer has the marker that identifies ` +
      `the committed one: it was deleted, or this is another cluster. Connect to the cluster that the job used, ${RECOVERY_ADVICE}`,
  )
}
