import { RowReader, RowWriter } from '../../core/util/rows.ts'
import type { GroupRows } from '../../core/spi/backend.ts'
import type { Key, StateDescriptors } from '../../core/spi/state.ts'
import { getKeyGroup, getSubtaskIndex, listKeyGroups } from '../key-groups.ts'
import type { OffloadOptions } from '../keyed/cache-budget.ts'
import { KeyedBackend, type KeyedState } from '../keyed/keyed-backend.ts'
import type { StateUpgrade } from '../snapshot.ts'
import type { TimerDomain } from '../timers/domains.ts'
import { upgradeState } from '../migration/index.ts'

/** Committed rows, by key group and field. */
export class RowTable {
  readonly groups = new Map<number, Map<string, Buffer>>()
  reads = 0
  readBytes = 0

  get values() {
    return [...this.groups.values()].flatMap((fields) => [...fields.values()])
  }

  get bytes() {
    return this.values.reduce((sum, value) => sum + value.length, 0)
  }

  apply(changes: readonly GroupRows[]) {
    for (const { group, rows } of changes) {
      const fields = this.groups.get(group) ?? new Map<string, Buffer>()
      this.groups.set(group, fields)
      const seen = new Set<string>()
      for (const row = new RowReader(rows); row.next();) {
        const field = row.field().toString('latin1')
        if (seen.has(field)) throw new Error('A change set holds a field twice')
        seen.add(field)
        if (row.hasValue) fields.set(field, row.value()!)
        else if (!fields.delete(field)) throw new Error('A change set deletes a row that was never stored')
      }
    }
  }

  /** Latest first, since a store promises no order. */
  rowsOf(group: number) {
    return this.pack(group, [...(this.groups.get(group)?.keys() ?? [])].reverse())
  }

  read = async (requests: readonly GroupRows[]) => {
    this.reads++
    return requests.map(({ group, rows }) => {
      const fields: string[] = []
      for (const row = new RowReader(rows); row.next();) fields.push(row.field().toString('latin1'))
      const reply = this.pack(group, fields)
      this.readBytes += reply.length
      return reply
    })
  }

  private pack(group: number, fields: string[]) {
    const out = new RowWriter()
    for (const field of fields) {
      out.field(Buffer.from(field, 'latin1'))
      const value = this.groups.get(group)?.get(field)
      if (value) out.value(value)
      else out.noValue()
    }
    return out.view()
  }
}

/** The `cacheBytes` of each mode. If it is undefined, there is no store. */
export const MODES: [name: string, cacheBytes: number | undefined][] = [
  ['heap', undefined],
  ['a store with no cache', 0],
  ['a store with a small cache', 20_000],
]

type HarnessOptions = OffloadOptions & { minEncodedEntries?: number }

/** Drives one keyed operator, 'op', as the runtime would. */
export class KeyedHarness {
  readonly table = new RowTable()
  now = 0
  subtasks: { backend: KeyedBackend; state: KeyedState }[] = []
  upgrade: StateUpgrade | undefined
  private checkpointId = 0
  private unapplied: GroupRows[] = []

  private constructor(
    private descriptors: StateDescriptors,
    private readonly cacheBytes: number | undefined,
    private readonly options: HarnessOptions,
  ) {}

  static async start(descriptors: StateDescriptors, cacheBytes?: number, options: HarnessOptions = {}) {
    const harness = new KeyedHarness(descriptors, cacheBytes, options)
    await harness.restart()
    return harness
  }

  get cachedKeys() {
    return this.subtasks.reduce((sum, { backend }) => sum + backend.stats().cachedKeys, 0)
  }

  /** Discards all changes since the last snapshot. */
  async restart({ parallelism = 1, descriptors = this.descriptors, allowDroppedState = false } = {}) {
    this.apply()
    const job = { parallelism, operators: [{ id: 'op', descriptors, keyed: true }] }
    const upgrade = upgradeState(this.upgrade, job, { allowDroppedState, now: this.now })
    if (upgrade.rewriteGroup) await this.rewrite(upgrade.rewriteGroup)
    const storeIsEmpty = this.upgrade === undefined
    this.upgrade = upgrade
    this.descriptors = descriptors
    this.close()
    for (let subtask = 0; subtask < parallelism; subtask++)
      await this.open(listKeyGroups(subtask, parallelism), storeIsEmpty)
  }

  close() {
    for (const { backend } of this.subtasks.splice(0)) backend.close()
  }

  /** Runs a batch. */
  async each<T>(keys: Key[], use: (handles: any, state: KeyedState, key: any) => T) {
    const getState = (key: Key) => this.subtasks[getSubtaskIndex(getKeyGroup(key), this.subtasks.length)]!.state
    const results: T[] = []
    for (const { state } of this.subtasks) {
      const positions = range(keys.length).filter((position) => getState(keys[position]!) === state)
      const batch = positions.map((position) => keys[position]!)
      try {
        for (const [index, key] of batch.entries()) {
          if (index === 0 || index >= state.prefetchEnd) await state.prefetch(batch, index)
          state.select(key, index)
          results[positions[index]!] = use(state.handles, state, key)
        }
      } finally {
        state.release()
      }
    }
    return results
  }

  async at<T>(key: Key, use: (handles: any, state: KeyedState) => T) {
    return (await this.each([key], use))[0] as T
  }

  /** Returns what fired, a subtask at a time. */
  async fire(domain: TimerDomain, until: number, onTimer?: (state: KeyedState, time: number) => void) {
    const fired: [Key, number][] = []
    for (const { state } of this.subtasks) {
      while (state.getNextDueTime(domain) <= until) {
        await state.fireDue(domain, until, (key, time) => {
          fired.push([key, time])
          onTimer?.(state, time)
        })
      }
    }
    return fired
  }

  async advance(millis: number) {
    await this.fire('expiry', (this.now += millis))
  }

  /** Takes a snapshot without applying it to the store. Returns its size. */
  snapshot() {
    this.apply()
    this.checkpointId++
    this.unapplied = this.subtasks.flatMap(({ backend }) => backend.snapshot(this.checkpointId))
    return this.unapplied.reduce((sum, { rows }) => sum + rows.length, 0)
  }

  apply() {
    this.table.apply(this.unapplied.splice(0))
    for (const { backend } of this.subtasks) backend.markApplied(this.checkpointId)
  }

  checkpoint() {
    const bytes = this.snapshot()
    this.apply()
    return bytes
  }

  private async open(groups: number[], storeIsEmpty: boolean) {
    const { cacheBytes, table } = this
    const read = cacheBytes === undefined ? undefined : table.read
    const backend = new KeyedBackend({
      groups,
      read,
      storeIsEmpty,
      cacheBytes: cacheBytes ?? 0,
      now: () => this.now,
      ...this.options,
    })
    const state = backend.open(this.upgrade!.operators[0]!, this.descriptors, this.options.minEncodedEntries)
    if (!read) for (const group of groups) if (table.groups.has(group)) backend.restore(group, table.rowsOf(group))
    await backend.start()
    this.subtasks.push({ backend, state })
  }

  private async rewrite(rewriteGroup: NonNullable<StateUpgrade['rewriteGroup']>) {
    const { table } = this
    const rewritten: GroupRows[] = []
    for (const group of table.groups.keys())
      rewritten.push({ group, rows: await rewriteGroup(group, table.rowsOf(group)) })
    table.groups.clear()
    table.apply(rewritten)
  }
}

export function range(length: number) {
  return Array.from({ length }, (_, index) => index)
}
