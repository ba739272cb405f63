import type { Key } from '../../core/spi/state.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { decodeValue } from '../../state/codec/index.ts'
import { checkKey } from '../../state/key-groups.ts'
import type { KeyStates } from '../../state/keyed/read-state.ts'
import type { ExecutionPlan } from '../plan/execution-plan.ts'
import type { InspectionRequest, InspectionResult } from './inspection.ts'

/** Creates the request for the states of one key. Throws `NOT_FOUND` unless `operatorId` names a keyed operator. */
export function createKeyStateRequest({ nodes }: ExecutionPlan, operatorId: string, key: Key): InspectionRequest {
  const keyedIds = nodes.flatMap(({ id, isKeyed }) => (isKeyed && id !== undefined ? id : []))
  if (keyedIds.includes(operatorId)) return { at: 'state', operatorId, key: checkKey(key) }
  throw new MillraceError(
    'NOT_FOUND',
    `The job has no operator '${operatorId}' with keyed state. It has: ${keyedIds.join(', ') || 'none'}`,
  )
}

/** Returns the states in the results of a `createKeyStateRequest`, or undefined if the key has none. */
export function decodeKeyStates(results: readonly InspectionResult[]): KeyStates | undefined {
  const bytes = results.find(({ encodedStates }) => encodedStates)?.encodedStates
  return bytes && (decodeValue(bytes) as KeyStates)
}
