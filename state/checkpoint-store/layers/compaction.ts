import { setImmediate } from 'node:timers/promises'
import { releaseBuffers } from '../../../core/util/release-buffers.ts'
import { KEY_GROUPS } from '../../key-groups.ts'
import type { FileReader } from '../files/reader.ts'
import type { FileWriter } from '../files/writer.ts'
import type { KeyedRows, Layer } from '../manifest.ts'
import { mergeRows, withoutTombstones } from './merge.ts'
import { readSections } from './read.ts'
import { LayerWriter, sumLayerSizes } from './write.ts'

/** Key groups are read in batches of about this size, so that a compaction needs few turns of a busy event loop. */
const BATCH_BYTES = 4 * 1024 * 1024
/** A compaction yields to the event loop after merging this much, which takes a few milliseconds. */
const BYTES_PER_YIELD = 2 * 1024 * 1024
/** Inputs are released when an output file is written, or at this size, since few of their rows may remain. */
const MAX_UNRELEASED_BYTES = 32 * 1024 * 1024

export interface CompactionTask {
  /** Adjacent layers, oldest first. */
  readonly inputs: readonly Layer[]
  /** Whether the inputs include the base layer. Tombstones then shadow nothing and are dropped. */
  readonly isFull: boolean
}

export interface CompactionResult extends CompactionTask {
  readonly output: readonly Layer[]
  /** Indexed by key group: the last checkpoint whose changes the output no longer contains in full. */
  readonly completeAfter: readonly number[]
}

/** Merges `task.inputs` into one layer. `writer.checkpointId` must equal `upTo` of the last input. */
export async function compactLayers(
  task: CompactionTask,
  reader: FileReader,
  writer: FileWriter,
  signal?: AbortSignal,
): Promise<CompactionResult> {
  const output = new LayerWriter(writer)
  const completeAfter = Array<number>(KEY_GROUPS).fill(0)
  const batchSize = Math.ceil((KEY_GROUPS * BATCH_BYTES) / sumLayerSizes(task.inputs).bytes)
  let bytesSinceYield = 0
  let unreleasedBytes = 0
  const mergeBuffers: Buffer[] = []
  const pending = await listGroups(task.inputs, reader)
  while (pending.length > 0) {
    const groups = pending.splice(0, batchSize)
    const batch = await Promise.all(groups.map((group) => readSections(reader, task.inputs, group)))
    for (const group of groups) {
      signal?.throwIfAborted()
      const sections = batch.shift()!
      const { changedAt } = sections[0]!
      const merged = mergeRows(sections.map(({ rows }) => rows))
      if (task.isFull) completeAfter[group] = changedAt
      await output.add(group, changedAt, task.isFull ? withoutTombstones(merged) : merged)
      const inputBytes = sections.reduce((sum, { rows }) => sum + rows.length, 0)
      bytesSinceYield += inputBytes
      unreleasedBytes += inputBytes
      // A single section is not copied.
      if (sections.length > 1) mergeBuffers.push(merged)
      if (!output.hasPendingRows || unreleasedBytes >= MAX_UNRELEASED_BYTES) {
        output.copyPendingRows()
        releaseBuffers([...mergeBuffers.splice(0), ...reader.takeSpans(group)])
        unreleasedBytes = 0
      }
      if (bytesSinceYield >= BYTES_PER_YIELD) bytesSinceYield = await setImmediate(0)
    }
  }
  return { ...task, output: await output.finish(), completeAfter }
}

async function listGroups(layers: readonly Layer[], reader: FileReader): Promise<number[]> {
  const files = await Promise.all(layers.flatMap((layer) => layer.files.map(({ name }) => reader.open(name))))
  const keys = new Set(files.flatMap((file) => [...file.sections.keys()]))
  return [...keys].filter((key) => key < KEY_GROUPS).sort((a, b) => a - b)
}

export function applyCompaction(keyed: KeyedRows, { inputs, output, completeAfter }: CompactionResult): KeyedRows {
  return {
    ...keyed,
    layers: keyed.layers.toSpliced(keyed.layers.indexOf(inputs[0]!), inputs.length, ...output),
    completeAfter: keyed.completeAfter.map((id, group) => Math.max(id, completeAfter[group]!)),
  }
}
