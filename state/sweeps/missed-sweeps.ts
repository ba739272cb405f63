import { MillraceError } from '../../core/util/errors.ts'
import { getStateSchema } from '../cells/state-format.ts'
import { readLists } from '../editing/operator-lists.ts'
import type { SavedState } from '../snapshot.ts'
import type { Positions } from './replay-filter.ts'
import { sweepStates, type SavedProgress } from './sweep-log.ts'

const SCHEMA = getStateSchema('$sweepProgress', sweepStates.$sweepProgress)

/**
 * Takes the checkpoints of a cluster's tasks, by subtask index. Throws `INCOMPATIBLE_STATE`, with `remedy`, if subtask 0
 * has started a sweep that another has not. A merged checkpoint would resume the broadcast input after that sweep's
 * record, and the sweep's value is gone once subtask 0 has visited its own keys.
 */
export function checkNoMissedSweeps(checkpoints: readonly { readonly saved: SavedState }[], remedy: string): void {
  for (const { id: operatorId } of checkpoints[0]!.saved.operators) {
    const [first, ...others] = checkpoints.map(
      ({ saved }, subtask): Positions =>
        readLists<SavedProgress>(saved, { operatorId, schema: SCHEMA }).get(subtask)?.[0]?.positions.last ?? new Map(),
    )
    if (first!.entries().every(([origin, position]) => others.every((other) => (other.get(origin) ?? -1) >= position)))
      continue
    throw new MillraceError(
      'INCOMPATIBLE_STATE',
      `The cluster stopped before all tasks had read a broadcast record for which '${operatorId}' calls ` +
        `applyToKeyedState, so some keys would miss that call. ${remedy}`,
    )
  }
}
