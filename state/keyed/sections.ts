import type { ValueDecoder, ValueEncoder } from '../codec/index.ts'
import { describeKey, wrapStateError } from '../labels.ts'
import type { Entries, Entry } from './entries.ts'
import type { Column, Layout } from './layout.ts'
import type { RecordLog } from './record-log.ts'

// A record, or a chunk of one, is a series of sections: a varint of column id and mode, then the cell.

const WHOLE = 0
const CHANGES = 1
const CLEARED = 2
const MODES = 4

/** It is one byte for a column id below 32. */
export function getWholeSectionHeader({ id }: Column): number {
  return id * MODES + WHOLE
}

/** Returns the estimated size of the cell. */
export function writeSection(
  entries: Entries,
  entry: Entry,
  column: Column,
  encoder: ValueEncoder,
  log: RecordLog | undefined,
): number {
  const { format, position } = column
  const cell = entries.get(entry, position)
  const changesOnly = log !== undefined && log.chunks > 0 && cell !== undefined && format.isTracked(cell)
  const before = encoder.estimatedBytes
  encoder.out.varint(column.id * MODES + (cell === undefined ? CLEARED : changesOnly ? CHANGES : WHOLE))
  try {
    if (cell !== undefined) format.write(cell, encoder, changesOnly)
  } catch (error) {
    throw wrapStateError(describeKey(column.label, entries.getKey(entry)), 'UNSTORABLE_VALUE', error)
  }
  const estimatedBytes = encoder.estimatedBytes - before
  log?.recordSection(position, !changesOnly, estimatedBytes, cell === undefined ? 0 : format.count(cell))
  return estimatedBytes + format.overhead
}

/** Reads sections up to offset `end`. Returns the estimated size of the cells. */
export function readSections(
  entries: Entries,
  entry: Entry,
  layout: Layout,
  decoder: ValueDecoder,
  end: number,
  log: RecordLog | undefined,
): number {
  let total = 0
  while (decoder.position < end) {
    const before = decoder.estimatedBytes
    const header = decoder.varint()
    const mode = header % MODES
    const column = layout.byId[(header - mode) / MODES]!
    const { format } = column
    const position = layout.assignPosition(column)
    const cell =
      mode === CLEARED ? undefined : format.read(decoder, mode === CHANGES ? entries.get(entry, position) : undefined)
    entries.set(entry, position, cell)
    const estimatedBytes = decoder.estimatedBytes - before
    log?.recordSection(position, mode !== CHANGES, estimatedBytes, cell === undefined ? 0 : format.count(cell))
    total += estimatedBytes + format.overhead
  }
  return total
}

/** Makes the entry's cells record their changes. */
export function startTracking(entries: Entries, entry: Entry, layout: Layout, log: RecordLog): void {
  entries.setLog(entry, log)
  for (const { format, position } of layout.used) {
    const cell = entries.get(entry, position)
    if (cell !== undefined) format.track(cell, log.getColumnBytes(position))
  }
}

/** For an entry that is written in full from now on: nothing would ever clear the changes that its cells record. */
export function stopTracking(entries: Entries, entry: Entry, layout: Layout): void {
  for (const { format, position } of layout.used) {
    const cell = entries.get(entry, position)
    if (cell !== undefined) format.untrack(cell)
  }
}
