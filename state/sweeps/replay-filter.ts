import type { KeyPartitioning } from '../../core/api/key-partitioning.ts'
import { listKeyGroups } from '../key-groups.ts'
import { addFormerRange, type GroupRange, type SweepRange } from './sweep-range.ts'

const ALL_GROUPS = listKeyGroups(0, 1)

/** By origin (a source partition), the position of a broadcast record. */
export type Positions = Map<string, number>

/** The `ahead` positions of all key groups under an earlier partitioning of the operator. */
interface FormerPositions {
  readonly partitioning: KeyPartitioning | undefined
  readonly ahead: Map<number, Positions>
}

/** The stored form of one subtask's `ReplayFilter`. */
export interface SavedPositions {
  readonly groups: readonly number[]
  /** The last record that started a sweep. */
  readonly last: Positions
  /** By key group, the last record whose sweeps that key group has had, where the source has yet to read it. */
  readonly ahead: Map<number, Positions>
  readonly former?: readonly FormerPositions[]
}

/**
 * Keeps a broadcast record from starting its sweeps twice in a key group. Each task of a cluster reads the broadcast
 * input for itself, and a reconfiguration resumes them all from the position of subtask 0, which the others may have
 * passed.
 */
export class ReplayFilter {
  private readonly last: Positions
  private readonly ahead = new Map<number, Positions>()
  private readonly former: readonly FormerPositions[]

  /** `hasOwnInput` is whether this subtask resumes from its own position, and not from that of subtask 0. */
  constructor(
    private readonly groups: readonly number[],
    saved: readonly SavedPositions[],
    hasOwnInput: boolean,
  ) {
    const findOwner = (group: number): SavedPositions | undefined => saved.find((item) => item.groups.includes(group))
    const resumed = findOwner(hasOwnInput ? groups[0]! : 0)
    this.last = new Map(resumed?.last)
    this.former = structuredClone(resumed?.former ?? []).filter(({ ahead }) => ahead.size > 0)
    for (const group of groups) {
      const owner = findOwner(group)
      const passed = [...(owner?.last ?? [])].filter(([origin, position]) => position > (this.last.get(origin) ?? -1))
      const ahead = new Map([...passed, ...(owner?.ahead.get(group) ?? [])])
      if (ahead.size > 0) this.ahead.set(group, ahead)
    }
  }

  /** Returns the disjoint ranges of keys for which the record at `position` has not started its sweeps before. */
  admitRecord(origin: string, position: number): SweepRange[] {
    if (origin !== '') this.last.set(origin, position)
    let ranges: SweepRange[] = admitInGroups(this.groups, this.ahead, origin, position)
    for (const { partitioning, ahead } of this.former) {
      if (ahead.size === 0) continue
      const formerRanges = admitInGroups(ALL_GROUPS, ahead, origin, position)
      ranges = ranges.flatMap((range) => formerRanges.map((each) => addFormerRange(range, { partitioning, ...each })))
    }
    return ranges
  }

  snapshot(): SavedPositions {
    const { groups, last, ahead, former } = this
    return { groups, last, ahead, ...(former.length > 0 && { former }) }
  }
}

/** Merges the positions that all subtasks `saved` under `partitioning` into those with which each starts under another. */
export function regroupPositions(
  saved: readonly SavedPositions[],
  partitioning: KeyPartitioning | undefined,
): Omit<SavedPositions, 'groups'> {
  const { last, ahead, former = [] } = new ReplayFilter(ALL_GROUPS, saved, false).snapshot()
  return { last, ahead: new Map(), former: [...former, { partitioning, ahead }] }
}

/** Returns the ranges of `groups` that are behind `position`, and removes the positions that it passes from `ahead`. */
function admitInGroups(
  groups: readonly number[],
  ahead: Map<number, Positions>,
  origin: string,
  position: number,
): GroupRange[] {
  if (ahead.size === 0) return [{ firstGroup: groups[0]!, lastGroup: groups.at(-1)! }]
  const ranges: { firstGroup: number; lastGroup: number }[] = []
  for (const group of groups) {
    const positions = ahead.get(group)
    if (position <= (positions?.get(origin) ?? -Infinity)) continue
    if (positions?.delete(origin) && positions.size === 0) ahead.delete(group)
    const range = ranges.at(-1)
    if (range?.lastGroup === group - 1) range.lastGroup = group
    else ranges.push({ firstGroup: group, lastGroup: group })
  }
  return ranges
}
