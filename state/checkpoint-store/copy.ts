import type { CheckpointView } from './committed.ts'
import type { Compression } from './files/compression.ts'
import type { SectionInput } from './files/format.ts'
import type { StorageLocation } from './files/location.ts'
import { FileWriter } from './files/writer.ts'
import { writeBase } from './layers/write.ts'
import type { Manifest } from './manifest.ts'
import { createHeartbeat } from './ownership/heartbeat.ts'
import { createFencedError, takeOwnerNumber } from './ownership/owners.ts'
import { createInlineSections, storeParts } from './parts.ts'

/**
 * Copies the data files of a checkpoint. Returns its manifest, not yet written, and the sections of the manifest file.
 */
export async function copyFiles(
  { info, saved, readGroup }: CheckpointView,
  writer: FileWriter,
): Promise<{ manifest: Manifest; sections: SectionInput[] }> {
  const keyed = await writeBase(writer, async (group) => (await readGroup(group)).rows)
  const parts = await storeParts(saved.parts, writer)
  const { job, time, lineage, hasState } = info
  const { parallelism, operators } = saved
  const state = { hasState, parallelism, operators, parts: parts.map((part) => part.entry), keyed }
  const id = writer.checkpointId
  return { manifest: { job, id, time, lineage, ...state, retained: [] }, sections: createInlineSections(parts, id) }
}

/**
 * Copies `source` to the empty directory `target` as its newest checkpoint. The copy keeps the lineage and key group
 * versions, and its owner number exceeds all in those versions, so a state store stays valid and its previous writers
 * are fenced.
 */
export async function importCheckpoint(
  source: CheckpointView,
  target: StorageLocation,
  compression: Compression,
): Promise<void> {
  const { changedAt, changedBy } = source.versions
  const writer = new FileWriter(target.storage, compression, Math.max(...changedBy) + 1, source.info.id + 1)
  if (!(await takeOwnerNumber(target.storage, writer.owner))) throw createFencedError(target)
  const { manifest, sections } = await copyFiles(source, writer)
  const keyed = { ...manifest.keyed, changedAt, changedBy, completeAfter: changedAt }
  // No process runs on the copy yet.
  const heartbeat = createHeartbeat(0, true)
  await writer.write(writer.createName('checkpoint'), { ...manifest, keyed, heartbeat } satisfies Manifest, sections)
}
