import { randomUUID } from 'node:crypto'
import type { CheckpointStorage } from '../../../core/spi/storage.ts'

/**
 * The suffix of a data file, which is part of the stored format.
 *
 * - `checkpoint`: a manifest that is committed by its creation.
 * - `proposal`: a pending checkpoint, whose manifest is committed once a commit log's marker refers to it.
 * - `delegation`: a commit log reference, which names the commit log of its owner's pending checkpoints.
 * - `closed`: refers to the last checkpoint of an owner that used a commit log and stopped cleanly.
 * - `rows`, `part`: keyed rows and operator state that manifests refer to.
 */
export type FileKind = 'checkpoint' | 'proposal' | 'delegation' | 'closed' | 'rows' | 'part'

export interface DataFile {
  readonly name: string
  readonly owner: number
  readonly checkpointId: number
  readonly kind: FileKind
}

/** The manifest of a savepoint. */
export const SAVEPOINT_FILE = 'savepoint'

const DIRECTORY = 'data'
const NAME = /^data\/(\d+)-(\d+)-[\da-f]{8}\.(checkpoint|proposal|delegation|closed|rows|part)$/

export function createNonce(): string {
  return randomUUID().slice(0, 8)
}

/** Names are never reused, so a fenced process cannot overwrite or delete its successor's files. */
export function createFileName(owner: number, checkpointId: number, kind: FileKind): string {
  return `${DIRECTORY}/${String(owner).padStart(6, '0')}-${String(checkpointId).padStart(10, '0')}-${createNonce()}.${kind}`
}

export function parseFileName(name: string): DataFile | undefined {
  const match = NAME.exec(name)
  if (!match) return undefined
  return { name, owner: Number(match[1]), checkpointId: Number(match[2]), kind: match[3] as FileKind }
}

/** Lists the data files, newest first. Ignores files with other names. */
export async function listDataFiles(storage: CheckpointStorage): Promise<DataFile[]> {
  return (await storage.list(DIRECTORY))
    .flatMap((name) => parseFileName(name) ?? [])
    .sort((a, b) => b.owner - a.owner || b.checkpointId - a.checkpointId)
}
