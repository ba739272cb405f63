import { copyBytes } from '../../../core/util/bytes.ts'
import type { Rows } from '../../../core/spi/backend.ts'
import type { FileReader } from '../files/reader.ts'
import type { KeyedRows, Layer } from '../manifest.ts'
import { mergeRows, withoutTombstones } from './merge.ts'

export interface GroupContent {
  /** One row per field. */
  readonly rows: Rows
  /** Whether these are all the live rows, as opposed to changes with their tombstones. */
  readonly whole: boolean
}

/** Reads the changes after `sinceCheckpoint` if the layers still contain them all, or else the entire key group. */
export type ReadGroup = (group: number, sinceCheckpoint?: number) => Promise<GroupContent>

export interface GroupSection {
  readonly changedAt: number
  readonly rows: Rows
}

export function createGroupReader(reader: FileReader, keyed: KeyedRows): ReadGroup {
  return async (group, since) => {
    const whole = since === undefined || since < keyed.completeAfter[group]! || since > keyed.changedAt[group]!
    const sections = await readSections(reader, keyed.layers, group, whole ? 0 : since)
    const merged = mergeRows(sections.map((section) => section.rows))
    return { rows: copyBytes(whole ? withoutTombstones(merged) : merged), whole }
  }
}

/**
 * Reads the rows of `group` in each layer that changed it after `since`, newest first. A compacted layer may include
 * older changes, which is harmless because rows contain absolute values.
 */
export async function readSections(
  reader: FileReader,
  layers: readonly Layer[],
  group: number,
  since = 0,
): Promise<GroupSection[]> {
  const sections = layers.toReversed().map(async (layer) => {
    const layerFile = layer.files.find(({ lastGroup }) => group <= lastGroup)
    if (!layerFile || layer.upTo <= since) return []
    const file = await reader.open(layerFile.name)
    const changedAt = file.sections.get(group)?.section.changedAt ?? 0
    return changedAt > since ? [{ changedAt, rows: await reader.section(file, group) }] : []
  })
  return (await Promise.all(sections)).flat()
}
