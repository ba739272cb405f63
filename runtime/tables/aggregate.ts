import { valueState } from '../../core/api/state-descriptors.ts'
import type { TableAggregateDescription } from '../../core/graph/table-node.ts'
import { Copier } from '../../state/codec/index.ts'
import { AccumulatorGuard } from '../../state/undo/accumulator-guard.ts'
import { undoLog } from '../../state/undo/undo-log.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import { checkSynchronous } from '../operators/stateless.ts'
import type { GroupChange } from './changes.ts'
import { GROUP_REJECTION_POLICY } from './rejected-changes.ts'
import { defineResultTable } from './result-table.ts'
import { toRowValue } from './row-values.ts'

/** A row to retract from an accumulator, and one to add. Either may be `null`. */
type RowReplacement = Pick<GroupChange, 'value' | 'previous'>

/** Aggregates the rows of each group, with retraction. The accumulator is updated in place, whatever its size. */
export function defineTableAggregate(description: TableAggregateDescription): OperatorDefinition {
  const { fn } = description
  const states = { accumulator: valueState({ version: fn.version, migrate: fn.migrate }), rowCount: valueState() }
  return defineResultTable(
    description,
    states,
    (table, { keyedState }) => {
      const accumulatorState = keyedState!.createRawValue('accumulator')
      const rowCountState = keyedState!.createRawValue<number>('rowCount')
      const [rowCopier, resultCopier] = [new Copier(), new Copier()]
      keyedState!.preserveReferences()

      const replaceRow = ({ value, previous }: RowReplacement, accumulator: unknown): unknown => {
        if (previous !== null) accumulator = checkSynchronous(fn.retract(rowCopier.copy(previous), accumulator))
        return value === null ? accumulator : checkSynchronous(fn.add(rowCopier.copy(value), accumulator))
      }
      const guard = new AccumulatorGuard((change, accumulator) => replaceRow(change as RowReplacement, accumulator))

      const processChange = (change: GroupChange): void => {
        const { value, previous } = change
        const otherRowCount = Math.max(0, (rowCountState.value() ?? 0) - (previous === null ? 0 : 1))
        if (otherRowCount === 0 && value === null) {
          accumulatorState.clear()
          rowCountState.clear()
          return table.update(null)
        }
        let accumulator: unknown
        if (otherRowCount > 0) {
          accumulator = accumulatorState.value()
          if (undoLog.isActive) guard.prepareAdd(change, accumulator)
          accumulator = replaceRow(change, accumulator)
        }
        // The last row needs no retraction, and a new accumulator carries no rounding error.
        else accumulator = replaceRow({ value, previous: null }, checkSynchronous(fn.createAccumulator()))
        guard.checkResult(accumulator)
        accumulatorState.update(accumulator)
        rowCountState.update(otherRowCount + (value === null ? 0 : 1))
        table.update(toRowValue(fn.getResult(accumulator), resultCopier))
      }
      return [processChange]
    },
    GROUP_REJECTION_POLICY,
  )
}
