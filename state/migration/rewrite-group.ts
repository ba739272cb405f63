import type { Rows } from '../../core/spi/backend.ts'
import { ByteReader } from '../../core/util/bytes.ts'
import { RowReader, RowWriter } from '../../core/util/rows.ts'
import type { Key, StateDescriptors } from '../../core/spi/state.ts'
import { Entries, type Entry } from '../keyed/entries.ts'
import { KeyedBackend, type KeyedState } from '../keyed/keyed-backend.ts'
import { Layout, SWEEP_SEQUENCE_STATE } from '../keyed/layout.ts'
import { RecordReader } from '../keyed/record-reader.ts'
import type { OperatorSchema } from '../snapshot.ts'
import type { TimerCell } from '../timers/timer-cell.ts'
import type { MigrateCell } from './migrate-cell.ts'

export interface Migration {
  readonly action: 'migrate'
  readonly saved: OperatorSchema
  readonly schema: OperatorSchema
  readonly descriptors: StateDescriptors
  /** The states that are restored, each with its migration if it needs one. */
  readonly kept: ReadonlyMap<string, MigrateCell | undefined>
  /** Set if keys change their group while sweeps are pending. See `SweepRegrouping.readCursor`. */
  readonly readSweepCursor?: ((key: Key) => number) | undefined
}

/**
 * The action for one operator's rows. 'refuse' throws only if the operator has a row, which is unknown until they are
 * read.
 */
export type Rewrite = Migration | { readonly action: 'drop' } | { readonly action: 'refuse'; readonly error: Error }

/** `rewrites` is keyed by operator prefix. The rows of other operators are copied unchanged. */
export function rewriteGroup(rewrites: ReadonlyMap<number, Rewrite>, now: number, group: number, rows: Rows): Rows {
  const out = new RowWriter(rows.length)
  for (const row = new RowReader(rows); row.next();) {
    const rewrite = rewrites.get(new ByteReader(rows, row.fieldStart).varint())
    if (rewrite === undefined) out.raw(rows, row.rowStart, row.valueEnd)
    else if (rewrite.action === 'refuse' && row.hasValue) throw rewrite.error
  }
  // Inserting the old records into a new backend also rebuilds their timer index.
  const backend = new KeyedBackend({ groups: [group], read: undefined, cacheBytes: Infinity, now: () => now })
  for (const rewrite of rewrites.values()) {
    if (rewrite.action !== 'migrate') continue
    const layout = new Layout(rewrite.saved)
    const state = backend.open(rewrite.schema, toSerializedDescriptors(rewrite.descriptors))
    // A schema does not show which states hold accumulators: a window keeps its own in a value state.
    state.preserveReferences()
    const entries = new Entries()
    new RecordReader(layout, entries).readGroup(rows, (entry) => migrateRecord(entries, entry, layout, rewrite, state))
  }
  for (const changes of backend.snapshot(0)) out.raw(changes.rows)
  return out.view()
}

/** A migration has the cells of a `mutableState` in serialized form, as those of a `valueState` are. */
function toSerializedDescriptors(descriptors: StateDescriptors): StateDescriptors {
  return Object.fromEntries(
    Object.entries(descriptors).map(([name, descriptor]) => [name, { ...descriptor, isMutable: false }]),
  )
}

function migrateRecord(entries: Entries, entry: Entry, layout: Layout, migration: Migration, target: KeyedState): void {
  const { kept, readSweepCursor } = migration
  const key = entries.getKey(entry)
  target.select(key)
  for (const { name, position } of layout.states) {
    const cell = entries.get(entry, position)
    if (cell === undefined || !kept.has(name)) continue
    const migrate = kept.get(name)
    target.getSlot(name).set(migrate ? migrate(cell, key) : cell)
  }
  if (readSweepCursor) {
    const sequence = target.createRawValue<number>(SWEEP_SEQUENCE_STATE)
    sequence.update(Math.max(sequence.value() ?? 0, readSweepCursor(key)))
  }
  for (const domain of ['event', 'processing'] as const) {
    const timers = entries.get(entry, layout.timers[domain].position) as TimerCell | undefined
    for (const time of timers ? [timers.first, ...timers.laterTimes()] : []) target.registerTimer(domain, time)
  }
}
