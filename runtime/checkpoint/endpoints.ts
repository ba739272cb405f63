import type { OperatorSchema } from '../../state/snapshot.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { ExecutionPlan } from '../plan/execution-plan.ts'

/** Returns `operators`, each with the sorted endpoints that `getEndpoints` returns for its id. */
export function attachEndpoints(
  operators: readonly OperatorSchema[],
  getEndpoints: (id: string) => readonly string[] | undefined,
): OperatorSchema[] {
  return operators.map((operator) => ({ ...operator, endpoints: getEndpoints(operator.id)?.toSorted() }))
}

/**
 * Returns an error if the checkpoint may belong to another environment, because an endpoint of a source or sink was
 * removed and another added. Only adding or only removing endpoints is accepted.
 */
export function findEndpointConflict(
  executionPlan: ExecutionPlan,
  saved: readonly OperatorSchema[],
): MillraceError | undefined {
  for (const { id, kind, connector } of executionPlan.nodes) {
    const before = new Set(saved.find((operator) => operator.id === id)?.endpoints)
    const after = new Set(connector?.endpoints)
    const [removed, added] = [[...before.difference(after)], [...after.difference(before)]]
    if (removed.length === 0 || added.length === 0) continue
    return new MillraceError(
      'INCOMPATIBLE_STATE',
      `The checkpoint was saved with ${removed.join(', ')} in the ${kind} '${id}', but the job now has ` +
        `${added.join(', ')} there. If this is another environment, give it its own job name in defineJob, which ` +
        'separates its --checkpoints, state and transactions. If the change is intended, run once with ' +
        '--allow-dropped-state (allowDroppedState in code): the state of the operators is kept',
    )
  }
  return undefined
}
