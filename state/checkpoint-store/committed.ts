import { MillraceError } from '../../core/util/errors.ts'
import type { SavedState } from '../snapshot.ts'
import { listDataFiles, parseFileName, SAVEPOINT_FILE } from './files/names.ts'
import type { StorageLocation } from './files/location.ts'
import { FileReader } from './files/reader.ts'
import { createGroupReader, type ReadGroup } from './layers/read.ts'
import { sumLayerSizes } from './layers/write.ts'
import type { Checkpoint, KeyedRows, Lineage } from './manifest.ts'
import { findNewest, readCheckpoint } from './newest.ts'
import { retryWithReadLease } from './ownership/lease.ts'
import { readSaved } from './parts.ts'

export interface CheckpointInfo {
  readonly job: string
  readonly id: number
  /** The creation time, in milliseconds since the Unix epoch. */
  readonly time: number
  readonly lineage: Lineage
  /** False if the job has not yet passed a barrier. */
  readonly hasState: boolean
  /** Present if this is a savepoint. */
  readonly savepointId?: string
  /** The ids of the older checkpoints that are retained, newest first. */
  readonly retained: readonly number[]
  /** Sizes before compression. The keyed sizes include overwritten rows until they are compacted. */
  readonly sizes: { readonly keyedBytes: number; readonly keyedRows: number; readonly operatorBytes: number }
}

export interface CheckpointView {
  readonly info: CheckpointInfo
  readonly saved: SavedState
  readonly readGroup: ReadGroup
  /** The components of the versions that its key groups have in a state store. */
  readonly versions: Pick<KeyedRows, 'changedAt' | 'changedBy'>
  /** Calls `use` with a newer view, for when a running job has deleted the files of this one. */
  readonly retryWithNewer?: <T>(use: (view: CheckpointView) => Promise<T>) => Promise<T>
}

export interface CommittedOptions extends StorageLocation {
  /** Reads a commit log's newest marker. Required if the job has a commit log and did not stop cleanly. */
  readonly peek?: (kind: string) => Promise<string | undefined>
  /** Selects a retained checkpoint instead of the newest. */
  readonly checkpointId?: number
}

/** Opens the newest committed checkpoint in a job's directory, or a savepoint, without fencing a running job. */
export function openCommitted(options: CommittedOptions): Promise<CheckpointView> {
  return readCommitted(options, async (view) => view)
}

/** Like `openCommitted`, but calls `use` again with a newer checkpoint if a running job deletes what it is reading. */
export function readCommitted<T>(options: CommittedOptions, use: (view: CheckpointView) => Promise<T>): Promise<T> {
  return retryWithReadLease(options.storage, async () => {
    const reader = new FileReader(options)
    const checkpoint = await selectCheckpoint(reader, await findCommitted(reader, options), options.checkpointId)
    return use({
      info: getCheckpointInfo(checkpoint),
      saved: await readSaved(reader, checkpoint),
      readGroup: createGroupReader(reader, checkpoint.manifest.keyed),
      versions: checkpoint.manifest.keyed,
      retryWithNewer: (useAgain) => readCommitted(options, useAgain),
    })
  })
}

export async function holdsSavepoint({ storage }: Pick<StorageLocation, 'storage'>): Promise<boolean> {
  return (await storage.read(SAVEPOINT_FILE, { offset: 0, length: 1 })) !== undefined
}

async function findCommitted(reader: FileReader, options: CommittedOptions): Promise<Checkpoint> {
  const { storage, location, peek } = options
  if (await holdsSavepoint(options)) return readCheckpoint(reader, SAVEPOINT_FILE, await listDataFiles(storage))
  const read = (kind: string): Promise<string | undefined> => {
    if (peek) return peek(kind)
    throw new MillraceError(
      'INVALID_OPTION',
      `The job in ${location} is running or did not stop cleanly, so only ${kind} knows which of its checkpoints is ` +
        'committed. Pass --brokers, or use a savepoint',
    )
  }
  const newest = await findNewest(reader, { currentKind: undefined, read })
  if (newest) return newest
  throw new MillraceError(
    'NOT_FOUND',
    `There is no checkpoint or savepoint in ${location}. Check the path and job name`,
  )
}

async function selectCheckpoint(reader: FileReader, newest: Checkpoint, id = newest.manifest.id): Promise<Checkpoint> {
  if (id === newest.manifest.id) return newest
  const { retained } = getCheckpointInfo(newest)
  const name = newest.manifest.retained[retained.indexOf(id)]
  if (name !== undefined) return readCheckpoint(reader, name, await listDataFiles(reader.directory.storage))
  const availableIds = [newest.manifest.id, ...retained].join(', ')
  throw new MillraceError(
    'NOT_FOUND',
    `${reader.directory.location} does not hold checkpoint ${id}. It holds: ${availableIds}`,
  )
}

function getCheckpointInfo({ manifest }: Checkpoint): CheckpointInfo {
  const { job, id, time, lineage, hasState, savepointId } = manifest
  const { bytes: keyedBytes, values: keyedRows } = sumLayerSizes(manifest.keyed.layers)
  const operatorBytes = manifest.parts.reduce((sum, part) => sum + part.size, 0)
  const retained = manifest.retained.map((name) => parseFileName(name)!.checkpointId)
  return { job, id, time, lineage, hasState, savepointId, retained, sizes: { keyedBytes, keyedRows, operatorBytes } }
}
