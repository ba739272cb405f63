import type { Rows } from '../../core/spi/backend.ts'
import type { Key } from '../../core/spi/state.ts'
import { getStateFormat } from '../cells/state-format.ts'
import { checkKey } from '../key-groups.ts'
import { readPart } from '../operator/parts.ts'
import type { OperatorSchema, OperatorStatePart } from '../snapshot.ts'
import { Entries, type Entry } from './entries.ts'
import { Layout } from './layout.ts'
import { RecordReader } from './record-reader.ts'
import type { ReadRows } from './row-requests.ts'

// Reads committed state without the job's code. A list is returned as an array, a map as a Map, an aggregate as its
// accumulator, and a serializer's output as a Buffer. Expired items are included until they are cleaned up.

/** The non-empty states of one key, by name. */
export type KeyStates = Record<string, unknown>

/** Returns undefined if `key` has no state. */
export async function readKey(schema: OperatorSchema, key: Key, read: ReadRows): Promise<KeyStates | undefined> {
  if (!schema.keyed) return undefined
  const layout = new Layout(schema)
  const entries = new Entries()
  const entry = entries.add(checkKey(key))
  await new RecordReader(layout, entries).fetch([entry], read, () => {})
  return toKeyStates(entries, entry, layout)
}

/** Returns the operator's keys that have state, given all `rows` of a key group. */
export function decodeGroup(schema: OperatorSchema, rows: Rows): Iterable<[Key, KeyStates]> {
  if (!schema.keyed) return []
  const layout = new Layout(schema)
  const found: [Key, KeyStates][] = []
  const entries = new Entries()
  new RecordReader(layout, entries).readGroup(rows, (entry) => {
    const states = toKeyStates(entries, entry, layout)
    if (states) found.push([entries.getKey(entry), states])
  })
  return found
}

export function decodePart(part: OperatorStatePart, schema: OperatorSchema): unknown[] | Map<unknown, unknown> {
  const format = getStateFormat(schema.states.find(({ name }) => name === part.name)!)
  return format.toPlainValue(readPart(part.bytes, format)) as unknown[] | Map<unknown, unknown>
}

export function toKeyStates(entries: Entries, entry: Entry, layout: Layout): KeyStates | undefined {
  const present = layout.states.filter(
    (column) => entries.get(entry, column.position) !== undefined && !layout.auxiliary.includes(column),
  )
  if (present.length === 0) return undefined
  return Object.fromEntries(
    present.map(({ name, format, position }) => [name, format.toPlainValue(entries.get(entry, position))]),
  )
}
