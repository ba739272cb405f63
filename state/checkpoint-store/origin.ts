import { hasCode, MillraceError } from '../../core/util/errors.ts'
import type { SavedState } from '../snapshot.ts'
import { type CheckpointInfo, type CheckpointView, openCommitted } from './committed.ts'
import { listDataFiles, createNonce } from './files/names.ts'
import type { StorageLocation } from './files/location.ts'
import { FileReader } from './files/reader.ts'
import { createGroupReader, type ReadGroup } from './layers/read.ts'
import type { CheckpointStoreOptions } from './options.ts'
import type { Checkpoint, Lineage, Manifest } from './manifest.ts'
import { findNewest } from './newest.ts'
import { readSaved } from './parts.ts'

/** What a claim starts from: the job's newest checkpoint, a savepoint, or nothing. */
export interface Origin {
  /** Equal for two origins with the same state. */
  readonly identity: string
  /** The claim's checkpoint comes after this one. */
  readonly checkpointId: number
  readonly lineage: Lineage
  /** The checkpoint that the claim follows, unless it starts a lineage. */
  readonly previous?: Checkpoint
  /** The reason why the job's own checkpoints are discarded, if they are. */
  readonly loss?: string
  readonly readSaved: () => Promise<SavedState | undefined>
  readonly readGroup: ReadGroup
}

export async function findOrigin(
  options: CheckpointStoreOptions,
  readMarker: (kind: string) => Promise<string | undefined>,
): Promise<Origin> {
  const { fromSavepoint, commitLog } = options
  const reader = new FileReader(options)
  let newest: Checkpoint | undefined
  try {
    newest = await findNewest(reader, { currentKind: commitLog?.kind, read: readMarker })
  } catch (error) {
    if (!hasCode(error, 'CHECKPOINT_MISSING', 'CHECKPOINT_DAMAGED')) throw error
    return { ...(await findOriginAfterLoss(options, reader, error)), loss: error.message }
  }
  const restored = fromSavepoint && (await openSavepointOrigin(fromSavepoint, newest?.manifest))
  return restored ?? (newest ? createCheckpointOrigin(reader, newest) : createEmptyOrigin(0))
}

/** Handles a missing or corrupt newest checkpoint. Throws `loss` unless `fromSavepoint` or `startFresh` applies. */
async function findOriginAfterLoss(
  options: CheckpointStoreOptions,
  reader: FileReader,
  loss: MillraceError,
): Promise<Origin> {
  const { fromSavepoint, startFresh } = options
  if (!fromSavepoint && !(startFresh && loss.code === 'CHECKPOINT_MISSING')) throw loss
  const last = await findLastReadableManifest(reader)
  if (!fromSavepoint) return createEmptyOrigin(last?.id ?? 0)
  const restored = await openSavepointOrigin(fromSavepoint, last, startFresh)
  if (restored) return restored
  throw new MillraceError(
    loss.code,
    `${loss.message}. The job has already run on from ${fromSavepoint.location}; to go back to it, pass both ` +
      '--from-savepoint and --start-fresh',
  )
}

/** Returns the newest manifest that is not corrupt, whether or not it is committed. */
async function findLastReadableManifest(reader: FileReader): Promise<Manifest | undefined> {
  for (const { name, kind } of await listDataFiles(reader.directory.storage)) {
    if (kind !== 'checkpoint' && kind !== 'proposal') continue
    try {
      return await reader.content<Manifest>(name)
    } catch (error) {
      if (!hasCode(error, 'CHECKPOINT_DAMAGED')) throw error
    }
  }
  return undefined
}

function createCheckpointOrigin(reader: FileReader, previous: Checkpoint): Origin {
  const { id, lineage, hasState, keyed } = previous.manifest
  return {
    identity: previous.name,
    checkpointId: id,
    lineage,
    previous,
    readSaved: async () => (hasState ? readSaved(reader, previous) : undefined),
    readGroup: createGroupReader(reader, keyed),
  }
}

/**
 * Returns undefined if the job's lineage started from this savepoint, so that a restart with the same flags does not
 * rewind.
 */
async function openSavepointOrigin(
  directory: StorageLocation,
  last?: Manifest,
  mayRewind = false,
): Promise<Origin | undefined> {
  const current = mayRewind ? undefined : last?.lineage
  let view: CheckpointView
  try {
    view = await openCommitted(directory)
  } catch (error) {
    // The job has already been restored from this savepoint, so its deletion is not an error.
    if (hasCode(error, 'NOT_FOUND') && current?.savepoint?.location === directory.location) return undefined
    throw error
  }
  const { info, saved, readGroup } = view
  const id = getSavepointId(info)
  if (descendsFrom(current, id)) return undefined
  return {
    identity: `${id} ${info.id}`,
    checkpointId: Math.max(info.id, last?.id ?? 0),
    lineage: { id: createNonce(), savepoint: { id, location: directory.location } },
    readSaved: async () => (info.hasState ? omitEndpoints(saved) : undefined),
    readGroup,
  }
}

/** Removes the saved endpoints: a job that starts from a savepoint may change what its sources and sinks connect to. */
export function omitEndpoints(saved: SavedState): SavedState {
  return { ...saved, operators: saved.operators.map((operator) => ({ ...operator, endpoints: undefined })) }
}

/** A checkpoint directory can also be used as a savepoint, and is then identified by its lineage. */
export function getSavepointId(info: CheckpointInfo): string {
  return info.savepointId ?? info.lineage.id
}

export function descendsFrom(lineage: Lineage | undefined, savepointId: string): boolean {
  return savepointId === lineage?.savepoint?.id || savepointId === lineage?.id
}

function createEmptyOrigin(checkpointId: number): Origin {
  return {
    identity: 'nothing',
    checkpointId,
    lineage: { id: createNonce() },
    readSaved: async () => undefined,
    readGroup: async () => ({ rows: Buffer.alloc(0), whole: true }),
  }
}
