import { RowReader, RowWriter } from '../../../core/util/rows.ts'

/** Null is a tombstone. */
export type Entries = Record<string, string | null>

export function toRows(entries: Entries): Buffer {
  const writer = new RowWriter()
  for (const [field, value] of Object.entries(entries)) {
    writer.field(Buffer.from(field))
    if (value === null) writer.noValue()
    else writer.value(Buffer.from(value))
  }
  return writer.view()
}

export function toEntries(rows: Buffer): Entries {
  const entries: Entries = {}
  for (const row = new RowReader(rows); row.next();) {
    const field = row.field().toString()
    if (field in entries) throw new Error(`The field ${field} comes twice`)
    entries[field] = row.value()?.toString() ?? null
  }
  return entries
}

export function applyEntries(target: Entries, changes: Entries): Entries {
  for (const [field, value] of Object.entries(changes)) {
    if (value === null) delete target[field]
    else target[field] = value
  }
  return target
}

/** Returns `count` fields with the same value. */
export function createEntries(count: number, value: string | null, prefix = 'key'): Entries {
  return Object.fromEntries(Array.from({ length: count }, (_, at) => [`${prefix}${at}`, value]))
}
