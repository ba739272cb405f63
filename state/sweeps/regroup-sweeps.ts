import type { KeyPartitioning } from '../../core/api/key-partitioning.ts'
import type { Key } from '../../core/spi/state.ts'
import { KEY_GROUPS } from '../key-groups.ts'
import { getKeyGroupUnder } from '../partition-groups.ts'
import { regroupPositions } from './replay-filter.ts'
import { getCursorSequence, type SavedProgress, type Sweep } from './sweep-log.ts'
import { addFormerRange } from './sweep-range.ts'

// Sweeps, their cursors and the positions of their broadcast records are stored by key group. These functions carry them
// over a change of an operator's partitioning, which moves its keys to other groups.

export interface SweepRegrouping {
  /** By the name of a list of `sweepStates`, the function that rewrites one of its elements. */
  readonly elementRewrites: ReadonlyMap<string, (element: unknown) => unknown>
  /**
   * Returns the sequence number up to which the cursor of a key's former group had applied sweeps. Undefined if all keys
   * have had all sweeps.
   */
  readonly readCursor: ((key: Key) => number) | undefined
}

/** `saved` is the `$sweepProgress` of all subtasks under `partitioning`, the former one. */
export function planSweepRegrouping(
  saved: readonly SavedProgress[],
  hasPendingSweeps: boolean,
  partitioning: KeyPartitioning | undefined,
): SweepRegrouping {
  const regrouped = regroupPositions(
    saved.map(({ positions }) => positions),
    partitioning,
  )
  const regroupProgress = (element: unknown): SavedProgress => {
    const { sequence, positions } = element as SavedProgress
    // The cursors start again, since each key stores the sequence number that its cursor had reached.
    return { sequence, groups: [], positions: { groups: positions.groups, ...regrouped } }
  }
  return {
    elementRewrites: new Map<string, (element: unknown) => unknown>([
      ['$sweeps', (sweep) => regroupSweep(sweep as Sweep, partitioning)],
      ['$sweepProgress', regroupProgress],
    ]),
    readCursor: hasPendingSweeps ? createCursorReader(saved, partitioning) : undefined,
  }
}

/** Returns `sweep` for all key groups, restricted to the keys that its range held under `partitioning`. */
function regroupSweep(sweep: Sweep, partitioning: KeyPartitioning | undefined): Sweep {
  const { firstGroup, lastGroup } = sweep
  return addFormerRange({ ...sweep, firstGroup: 0, lastGroup: KEY_GROUPS - 1 }, { partitioning, firstGroup, lastGroup })
}

function createCursorReader(
  saved: readonly SavedProgress[],
  partitioning: KeyPartitioning | undefined,
): (key: Key) => number {
  const cursors = new Map(saved.flatMap(({ groups }) => groups).map((cursor) => [cursor.group, cursor]))
  return (key) => {
    const cursor = cursors.get(getKeyGroupUnder(partitioning, key))
    return cursor ? getCursorSequence(cursor, key) : 0
  }
}
