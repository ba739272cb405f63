import type { Rows } from '../../core/spi/backend.ts'
import type { Key, StateDescriptors } from '../../core/spi/state.ts'
import { TimestampedItem } from '../cells/item-format.ts'
import { ListCell } from '../cells/list-cell.ts'
import { MapCell } from '../cells/map-cell.ts'
import { encodeMapKey } from '../cells/map-keys.ts'
import { asBuffer } from '../codec/binary.ts'
import { KeyedBackend, type KeyedState } from '../keyed/keyed-backend.ts'
import type { KeyedStateSchema, OperatorSchema } from '../snapshot.ts'
import { USER_TIMER_DOMAINS, type KeyRecord } from './key-record.ts'

/** A keyed operator, as far as an edit needs to know it. */
export interface EditedOperator {
  readonly schema: OperatorSchema
  /** By state: the time from an item's last access to its cleanup. It is known only from the job's code. */
  readonly retentionsMs: ReadonlyMap<string, number>
}

/** Changes the keyed state of one key group without the job's code, and returns the changed rows. */
export class GroupEditor {
  private readonly backend: KeyedBackend
  private readonly states: Map<EditedOperator, KeyedState>

  /** `now` is the last access timestamp of items that are given none. */
  constructor(
    group: number,
    rows: Rows,
    operators: readonly EditedOperator[],
    private readonly now: number,
  ) {
    this.backend = new KeyedBackend({ groups: [group], read: undefined, cacheBytes: Infinity, now: () => now })
    this.states = new Map(operators.map((operator) => [operator, this.openOperator(operator.schema)]))
    this.backend.restore(group, rows)
  }

  /** Replaces the states and the timer domains that `record` names. An undefined state is cleared. */
  put(operator: EditedOperator, { key, state, timers, lastAccess }: KeyRecord): void {
    const keyedState = this.states.get(operator)!
    keyedState.select(key)
    for (const schema of operator.schema.keyed!.states) {
      const { name, hasTtl } = schema
      if (!Object.hasOwn(state, name)) continue
      const timestamps = hasTtl ? lastAccess?.[name] : undefined
      const cell = createCell(schema, state[name], (index) => (hasTtl ? (timestamps?.[index] ?? this.now) : 0))
      keyedState.getSlot(name).set(cell)
      if (!hasTtl || cell === undefined) continue
      // A cleanup that comes too early removes nothing, and schedules the next with the state's actual TTL.
      const oldest = timestamps?.reduce((a, b) => Math.min(a, b)) ?? this.now
      keyedState.ensureTimerBy('expiry', oldest + (operator.retentionsMs.get(name) ?? 0))
    }
    for (const domain of timers ? USER_TIMER_DOMAINS : []) {
      if (timers![domain]) replaceTimers(keyedState, domain, timers![domain])
    }
  }

  /** Removes all states and timers of `key`. */
  delete(operator: EditedOperator, key: Key): void {
    const state = Object.fromEntries(operator.schema.keyed!.states.map(({ name }) => [name, undefined]))
    this.put(operator, { key, state, timers: { event: [], processing: [] } })
  }

  /** Returns the rows that have changed, with tombstones for the removed ones. */
  finish(): Rows {
    return this.backend.snapshot(0)[0]?.rows ?? Buffer.alloc(0)
  }

  private openOperator(schema: OperatorSchema): KeyedState {
    const { states } = schema.keyed!
    // The handles that these descriptors create are never used.
    const descriptors = Object.fromEntries(states.map(({ name, kind }) => [name, { kind, options: {} }]))
    const keyedState = this.backend.open(schema, descriptors as StateDescriptors)
    // A schema does not show which states hold accumulators: a window keeps its own in a value state.
    keyedState.preserveReferences()
    return keyedState
  }
}

function replaceTimers(keyedState: KeyedState, domain: 'event' | 'processing', times: readonly number[]): void {
  keyedState.fireKeyTimers(domain, Number.MAX_VALUE, () => {})
  for (const time of times) keyedState.registerTimer(domain, time)
}

function createCell(
  { kind, serialized, hasTtl }: KeyedStateSchema,
  value: unknown,
  getTimestamp: (itemIndex: number) => number,
): unknown {
  if (value === undefined) return undefined
  const toStored = (item: unknown): unknown => (serialized ? asBuffer(item as Uint8Array).toString('latin1') : item)
  if (kind === 'list') {
    const cell = new ListCell(hasTtl)
    for (const item of value as unknown[]) cell.push(toStored(item), getTimestamp(cell.length))
    return cell.length > 0 ? cell : undefined
  }
  if (kind === 'map') {
    const cell = new MapCell(hasTtl)
    let index = 0
    for (const [key, item] of value as Map<unknown, unknown>)
      cell.put(encodeMapKey(key), toStored(item), getTimestamp(index++))
    return cell.size > 0 ? cell : undefined
  }
  return hasTtl ? new TimestampedItem(toStored(value), getTimestamp(0)) : toStored(value)
}
