import { decodeValue, encodeValue } from '../../state/codec/index.ts'
import type { OperatorStatePart, SavedState } from '../../state/snapshot.ts'

const OPERATOR_ID = '$failures'
const STATE_NAME = '$history'
const VERSION = 1

/** How many of an operator's recent records have failed. */
export interface FailureRate {
  readonly failureCount: number
  readonly recordCount: number
}

/** What a checkpoint keeps of the failures before it. It is stored. */
export interface FailureHistory {
  /** By operator name, the rates above the limit, so that a restart does not renew the allowance of failures. */
  readonly rates: ReadonlyMap<string, FailureRate>
  /** The newest records with a committed dead letter, if the checkpoint has in-flight records that may stem from them. */
  readonly recordIds: readonly string[]
}

export const EMPTY_HISTORY: FailureHistory = { rates: new Map(), recordIds: [] }

export function writeFailureHistory(history: FailureHistory, subtask: number): OperatorStatePart {
  return { operatorId: OPERATOR_ID, name: STATE_NAME, subtask, bytes: encodeValue({ version: VERSION, ...history }) }
}

/** Returns the part that `subtask` has saved, if any. No operator declares it, so an upgrade of the state omits it. */
export function selectFailureHistoryParts(saved: SavedState | undefined, subtask: number): OperatorStatePart[] {
  return saved?.parts.filter((part) => part.operatorId === OPERATOR_ID && part.subtask === subtask) ?? []
}

/** For a source that is moved, since a record that it reads again and that fails again needs a new dead letter. */
export function dropFailureHistory(saved: SavedState): SavedState {
  return { ...saved, parts: saved.parts.filter(({ operatorId }) => operatorId !== OPERATOR_ID) }
}

/** A history of another version counts as empty, since no result depends on it. */
export function readFailureHistory(saved: SavedState, subtask: number): FailureHistory {
  const [part] = selectFailureHistoryParts(saved, subtask)
  if (part === undefined) return EMPTY_HISTORY
  const { version, rates, recordIds } = decodeValue(part.bytes) as FailureHistory & { version: number }
  return version === VERSION ? { rates, recordIds } : EMPTY_HISTORY
}
