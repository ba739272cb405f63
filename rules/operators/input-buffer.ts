import { allocateNumbers, ENTRY_LENGTH } from '../groups/group.ts'
import type { GroupKey } from '../matching/grouping.ts'
import { GroupTable, MAX_GROUP_COUNT, type IndexedRule } from './group-table.ts'

/** Some inputs of one group of an ordered rule. A checkpoint can store it, so it is a stored format. */
export interface GroupInputs {
  readonly key: GroupKey
  readonly stateId: number
  /** A timestamp and an input for each record, in the order of arrival. */
  readonly entries: readonly number[]
}

/** Bounds a `GroupInputs`, which a cluster sends in one Kafka record, and the evaluator processes without yielding. */
export const MAX_ENTRIES_LENGTH = 512 * ENTRY_LENGTH

/**
 * V8 would allocate the objects of a plain literal in the old generation, since they outlive a scavenge. Each would then
 * keep its `entries` alive until a full collection. A spread has no allocation site that could be pretenured.
 */
const INPUTS_TEMPLATE: GroupInputs = { key: '', stateId: 0.5, entries: [] }

const INITIAL_CAPACITY = 1024
const MAX_RECORD_COUNT = 2 ** 18

/**
 * Collects the inputs of many records, and sorts them by group. With many keys, most of the cost of a keyed operator is
 * the cache misses on the way to a key's state. Those then occur once for each group, and not for each record.
 */
export class InputBuffer {
  recordCount = 0
  /** Whether `drain` must precede the next `add`. */
  isFull = false
  private readonly table = new GroupTable()
  /** By record, in the order of arrival. */
  private entries = new Float64Array(INITIAL_CAPACITY * ENTRY_LENGTH)
  private groups = new Uint16Array(INITIAL_CAPACITY)
  private sortedEntries = new Float64Array(0)
  /** By group, a position in `sortedEntries`. */
  private readonly offsets = new Int32Array(MAX_GROUP_COUNT)

  /** `key` must be no longer than `MAX_KEY_LENGTH`. */
  add(key: GroupKey, rule: IndexedRule, time: number, input: number): void {
    const index = this.recordCount++
    this.entries[index * ENTRY_LENGTH] = time
    this.entries[index * ENTRY_LENGTH + 1] = input
    if (this.table.startLookup(key, rule)) this.finishSpan()
  }

  /** Empties the buffer, and passes each group's inputs to `emit`, which must not call `add`. Returns the number of groups. */
  drain(emit: (inputs: GroupInputs) => void): number {
    const { table, offsets } = this
    table.finishLookups(this.groups, this.recordCount)
    this.sortEntries()
    const { keys, stateIds } = table
    table.clear()
    this.recordCount = 0
    this.isFull = false
    for (let group = 0, start = 0; group < keys.length; group++) {
      while (start < offsets[group]!) {
        const entries = this.copyEntries(start, Math.min(offsets[group]! - start, MAX_ENTRIES_LENGTH))
        start += entries.length
        emit({ ...INPUTS_TEMPLATE, key: keys[group]!, stateId: stateIds[group]!, entries })
      }
    }
    return keys.length
  }

  /** Every capacity is a multiple of a span's length. */
  private finishSpan(): void {
    const { entries, groups, recordCount } = this
    this.table.finishLookups(groups, recordCount)
    this.isFull = recordCount === MAX_RECORD_COUNT || this.table.isFull
    if (recordCount < groups.length || this.isFull) return
    this.entries = new Float64Array(2 * entries.length)
    this.entries.set(entries)
    this.groups = new Uint16Array(2 * groups.length)
    this.groups.set(groups)
  }

  /** A stable counting sort into `sortedEntries`. Afterwards, `offsets` has the end of each group's range. */
  private sortEntries(): void {
    if (this.sortedEntries.length < this.entries.length) this.sortedEntries = new Float64Array(this.entries.length)
    const { entries, sortedEntries, groups, offsets, recordCount } = this
    const groupCount = this.table.keys.length
    offsets.fill(0, 0, groupCount)
    for (let index = 0; index < recordCount; index++) offsets[groups[index]!]! += ENTRY_LENGTH
    for (let group = 0, start = 0; group < groupCount; group++) {
      const length = offsets[group]!
      offsets[group] = start
      start += length
    }
    for (let index = 0; index < recordCount; index++) {
      const group = groups[index]!
      const offset = offsets[group]!
      offsets[group] = offset + ENTRY_LENGTH
      sortedEntries[offset] = entries[index * ENTRY_LENGTH]!
      sortedEntries[offset + 1] = entries[index * ENTRY_LENGTH + 1]!
    }
  }

  private copyEntries(start: number, length: number): number[] {
    const { sortedEntries } = this
    const entries = allocateNumbers(length)
    for (let offset = 0; offset < length; offset++) entries[offset] = sortedEntries[start + offset]!
    return entries
  }
}
