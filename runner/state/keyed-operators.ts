import type { Rows } from '../../core/spi/backend.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { Key } from '../../core/spi/state.ts'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { decodeGroup, type KeyStates } from '../../state/keyed/read-state.ts'
import type { OperatorSchema } from '../../state/snapshot.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'

/** The state of one operator for one key. */
export interface KeyEntry {
  /** The id of the operator. */
  readonly step: string
  readonly key: Key
  /** The key's states, by name. */
  readonly state: KeyStates
}

/** Returns the keyed operator with `id`, or all keyed operators if `id` is undefined. */
export function listKeyedOperators({ info, saved }: CheckpointView, id?: string): OperatorSchema[] {
  const keyedOperators = saved.operators.filter(({ keyed }) => keyed)
  const selected = keyedOperators.filter((step) => id === undefined || step.id === id)
  if (id === undefined || selected.length > 0) return selected
  const availableIds = keyedOperators.map((step) => step.id).join(', ') || 'none'
  throw new MillraceError(
    'NOT_FOUND',
    `Job '${info.job}' has no operator '${id}' with keyed state. It has: ${availableIds}`,
  )
}

export function listEntries(rows: Rows, operators: readonly OperatorSchema[]): KeyEntry[] {
  return operators.flatMap((step) =>
    Array.from(decodeGroup(step, rows), ([key, state]) => ({ step: step.id, key, state })),
  )
}

/**
 * Visits a checkpoint's entries a key group at a time, until `visit` returns false. If a running job deletes the
 * checkpoint meanwhile, the groups that are left come from a newer one.
 */
export async function scanEntries(
  source: CommittedSource,
  operatorId: string | undefined,
  visit: (entries: KeyEntry[]) => Promise<boolean>,
): Promise<void> {
  let group = 0
  await withCommitted(source, async (view) => {
    const operators = listKeyedOperators(view, operatorId)
    while (group < KEY_GROUPS && (await visit(listEntries((await view.readGroup(group)).rows, operators)))) group++
  })
}
