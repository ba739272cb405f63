import { inspect, isDeepStrictEqual } from 'node:util'
import type { OperatorStateKind, StateDescriptor } from '../../core/spi/state.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import type { Item } from '../cells/item-format.ts'
import { ItemConverter } from '../handles/item-converter.ts'
import { describeState } from '../labels.ts'
import { getPartitionOwner } from '../partition-groups.ts'
import type { OperatorStatePart, SavedState, StateSchema } from '../snapshot.ts'
import { balanceByWeight, isBetterBalanced } from './balance.ts'
import { createListParts, getStateParts, readPartItems } from './redistribute.ts'
import type { JobOperator, JobState } from './upgrade-state.ts'

type Schema = StateSchema<OperatorStateKind>

/** Decides which subtask restores each element of a job's operator lists. */
export class ListAssigner {
  /** See `StateUpgrade.hasMovedElements`. */
  hasMovedElements = false
  /** Each weighted list starts at another subtask, so that one subtask does not get the heaviest element of all. */
  private weightedListCount = 0

  constructor(
    private readonly saved: SavedState,
    private readonly job: JobState,
  ) {}

  /** Returns the parts of one list for the job's subtasks. `parts` must be migrated, and sorted by subtask. */
  assign(operator: JobOperator, schema: Schema, parts: OperatorStatePart[]): OperatorStatePart[] {
    const { options } = operator.descriptors[schema.name]!
    const parallelism = operator.isSingle ? 1 : this.job.parallelism
    const mustMove = this.job.parallelism !== this.saved.parallelism || operator.isSingle
    const partitioning = options.partitionIndex && operator.keyPartitioning
    const isWeighted = options.weight !== undefined && parallelism > 1
    if (!mustMove && (!(isWeighted || partitioning) || this.job.isOneSubtask)) return parts

    const itemsByPart = parts.map((part) => readPartItems([part], schema))
    const items = itemsByPart.flat()
    const current = itemsByPart.flatMap((each, index) => each.map(() => parts[index]!.subtask))
    const label = describeState(operator.id, schema.name)
    let assignment: number[]
    if (partitioning) {
      const indexes = evaluateElements(label, options, 'partitionIndex', items)
      assignment = indexes.map((index) => getPartitionOwner(index, partitioning.partitionCount, parallelism))
      if (!mustMove && isDeepStrictEqual(assignment, current)) return parts
    } else {
      const weights = isWeighted ? evaluateElements(label, options, 'weight', items) : items.map(() => 0)
      assignment = balanceByWeight(weights, parallelism, isWeighted ? this.weightedListCount++ : 0)
      if (!mustMove && (!isBetterBalanced(weights, assignment, current) || this.hasDependentElements(operator)))
        return parts
    }
    this.hasMovedElements ||= !mustMove
    return createListParts(operator.id, schema, items, assignment, parallelism)
  }

  /**
   * Whether an operator that `operator` feeds directly has list elements. They may derive from an element that would
   * move, as the undelivered records of a sink do, and their owner expects no move at an unchanged parallelism.
   */
  private hasDependentElements({ forwardConsumerIds = [] }: JobOperator): boolean {
    const { saved } = this
    return saved.operators.some(
      ({ id, states }) =>
        forwardConsumerIds.includes(id) &&
        states.some(
          (state) =>
            state.kind === 'operatorList' && readPartItems(getStateParts(saved, id, state.name), state).length > 0,
        ),
    )
  }
}

function evaluateElements(
  label: string,
  options: StateDescriptor['options'],
  name: 'weight' | 'partitionIndex',
  items: readonly Item[],
): number[] {
  const converter = new ItemConverter(label, options)
  return items.map((item, index) => {
    const element = converter.toValue(item)
    try {
      const result = options[name]!(element)
      if (Number.isFinite(result) && result >= 0) return result
      throw new RangeError(`it must return a finite number of at least 0, not ${inspect(result)}`)
    } catch (cause) {
      const message = `${label}: ${name} failed for the element at index ${index}: ${getErrorMessage(cause)}`
      throw new MillraceError('INVALID_OPTION', message, { cause })
    }
  })
}
