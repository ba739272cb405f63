import type { Rows } from '../../core/spi/backend.ts'
import type { Key } from '../../core/spi/state.ts'
import { getItemTimestamp } from '../cells/item-format.ts'
import { Entries, type Entry } from '../keyed/entries.ts'
import { Layout } from '../keyed/layout.ts'
import { toKeyStates, type KeyStates } from '../keyed/read-state.ts'
import { RecordReader } from '../keyed/record-reader.ts'
import type { OperatorSchema } from '../snapshot.ts'
import type { TimerCell } from '../timers/timer-cell.ts'

export const USER_TIMER_DOMAINS = ['event', 'processing'] as const

/** All that one operator stores for one key, in plain values. */
export interface KeyRecord {
  readonly key: Key
  /** A list state is an array, a map state is a Map, and a serializer's output is a Buffer. */
  readonly state: KeyStates
  readonly timers?: Partial<Record<(typeof USER_TIMER_DOMAINS)[number], readonly number[]>>
  /** For each state with a TTL: the last access timestamp of each of its items, in their order. */
  readonly lastAccess?: Readonly<Record<string, readonly number[]>>
}

/** Returns the operator's keys that have state or timers, given all `rows` of a key group. */
export function readKeyRecords(schema: OperatorSchema, rows: Rows): KeyRecord[] {
  const layout = new Layout(schema)
  const entries = new Entries()
  const records: KeyRecord[] = []
  new RecordReader(layout, entries).readGroup(rows, (entry) => {
    const state = toKeyStates(entries, entry, layout)
    const timers = readTimers(entries, entry, layout)
    if (!state && !timers) return
    records.push({
      key: entries.getKey(entry),
      state: state ?? {},
      timers,
      lastAccess: readLastAccess(entries, entry, layout),
    })
  })
  return records
}

function readTimers(entries: Entries, entry: Entry, layout: Layout): KeyRecord['timers'] {
  let timers: KeyRecord['timers']
  for (const domain of USER_TIMER_DOMAINS) {
    const cell = entries.get(entry, layout.timers[domain].position) as TimerCell | undefined
    if (cell?.size) (timers ??= {})[domain] = [cell.first, ...cell.laterTimes()]
  }
  return timers
}

function readLastAccess(entries: Entries, entry: Entry, layout: Layout): KeyRecord['lastAccess'] {
  let lastAccess: KeyRecord['lastAccess']
  for (const { name, format, position } of layout.states) {
    const cell = format.item.hasTtl ? entries.get(entry, position) : undefined
    if (cell !== undefined) lastAccess = { ...lastAccess, [name]: Array.from(format.listItems(cell), getItemTimestamp) }
  }
  return lastAccess
}
