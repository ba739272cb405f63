import { valueState } from '../../core/api/state-descriptors.ts'
import type { TableJoinDescription } from '../../core/graph/table-node.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { RowUpdate } from './changes.ts'
import { KeyTypeCheck, keyTypeStates } from './key-types.ts'
import { JOIN_REJECTION_POLICY } from './rejected-changes.ts'
import { defineResultTable } from './result-table.ts'
import { RowJoiner } from './row-values.ts'

/** Joins two tables by key. */
export function defineTableJoin(description: TableJoinDescription): OperatorDefinition {
  const { type } = description
  const states = { left: valueState(), right: valueState(), ...keyTypeStates }
  return defineResultTable(
    description,
    states,
    (table, context) => {
      const { keyedState } = context
      const keyTypes = new KeyTypeCheck(context, "The left table's key")
      const joiner = new RowJoiner(description.joiner)
      const sides = [keyedState!.createRawValue('left'), keyedState!.createRawValue('right')] as const
      return sides.map((side, port) => ({ key, value }: RowUpdate) => {
        if (port === 1) keyTypes.addTableKey(key)
        else if (keyTypes.isActive) keyTypes.addLookupKey(key)
        side.update(value ?? undefined)
        const left = sides[0].value()
        const right = sides[1].value()
        const hasResult =
          left === undefined ? type === 'outer' && right !== undefined : right !== undefined || type !== 'inner'
        table.update(hasResult ? joiner.join(left, right, key) : null)
      })
    },
    JOIN_REJECTION_POLICY,
  )
}
