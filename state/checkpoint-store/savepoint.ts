import { randomUUID } from 'node:crypto'
import { MillraceError } from '../../core/util/errors.ts'
import type { CheckpointStorage } from '../../core/spi/storage.ts'
import { type CheckpointView, holdsSavepoint } from './committed.ts'
import { copyFiles } from './copy.ts'
import type { Compression } from './files/compression.ts'
import { encodeFile } from './files/format.ts'
import { SAVEPOINT_FILE } from './files/names.ts'
import { createExclusive, FileWriter } from './files/writer.ts'
import type { Manifest } from './manifest.ts'
import { mayBeDeletion } from './ownership/lease.ts'
import { listOwners } from './ownership/owners.ts'

export interface WrittenSavepoint {
  readonly savepointId: string
  /** Higher than the source's id if the job deleted that checkpoint and the copy restarted from a newer one. */
  readonly checkpointId: number
  readonly bytes: number
}

const NO_OWNER = 0

/**
 * Copies `source` to the directory `target`. The manifest is written last, so an incomplete copy is not a savepoint.
 */
export async function writeSavepoint(
  source: CheckpointView,
  target: CheckpointStorage,
  compression: Compression = 'none',
): Promise<WrittenSavepoint> {
  if ((await holdsSavepoint({ storage: target })) || (await listOwners(target)).newest > 0)
    throw createTargetInUseError()
  try {
    return await copy(source, target, compression)
  } catch (error) {
    if (!source.retryWithNewer || !mayBeDeletion(error)) throw error
    return source.retryWithNewer((newer) => copy(newer, target, compression))
  }
}

async function copy(
  source: CheckpointView,
  target: CheckpointStorage,
  compression: Compression,
): Promise<WrittenSavepoint> {
  const { id } = source.info
  const writer = new FileWriter(target, compression, NO_OWNER, id)
  const savepointId = randomUUID()
  try {
    const { manifest, sections } = await copyFiles(source, writer)
    const file = encodeFile({ ...manifest, savepointId } satisfies Manifest, sections, compression)
    if (!(await createExclusive(target, SAVEPOINT_FILE, file))) throw createTargetInUseError()
    return { savepointId, checkpointId: id, bytes: writer.bytes + file.length }
  } catch (error) {
    await writer.discard()
    throw error
  }
}

function createTargetInUseError(): MillraceError {
  return new MillraceError(
    'INVALID_OPTION',
    "The savepoint's directory already contains a savepoint or a job's checkpoints. Choose a new directory",
  )
}
