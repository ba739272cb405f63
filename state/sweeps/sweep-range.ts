import type { KeyPartitioning } from '../../core/api/key-partitioning.ts'
import type { Key } from '../../core/spi/state.ts'
import { getKeyGroupUnder } from '../partition-groups.ts'

export interface GroupRange {
  readonly firstGroup: number
  readonly lastGroup: number
}

interface FormerRange extends GroupRange {
  readonly partitioning: KeyPartitioning | undefined
}

/** The keys that a sweep applies to. */
export interface SweepRange extends GroupRange {
  /** Its range under each earlier partitioning of the operator. A key must have been in all of them. */
  readonly formerRanges?: readonly FormerRange[]
}

/** Whether `key`, which is in `group`, is in `range`. */
export function isInSweepRange(range: SweepRange, key: Key, group: number): boolean {
  if (!isInRange(range, group)) return false
  return range.formerRanges?.every((each) => isInRange(each, getKeyGroupUnder(each.partitioning, key))) ?? true
}

/** Returns a copy of `range` that is restricted to the keys that were in `former`. */
export function addFormerRange<Range extends SweepRange>(range: Range, former: FormerRange): Range {
  return { ...range, formerRanges: [...(range.formerRanges ?? []), former] }
}

function isInRange({ firstGroup, lastGroup }: GroupRange, group: number): boolean {
  return group >= firstGroup && group <= lastGroup
}
