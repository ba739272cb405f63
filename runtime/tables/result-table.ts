import { unionListState, valueState } from '../../core/api/state-descriptors.ts'
import { isVersionsTag } from '../../core/graph/table-node.ts'
import type { ListState, StateDescriptors } from '../../core/spi/state.ts'
import type { RawValue } from '../../state/handles/raw-handles.ts'
import { sweepStates } from '../../state/sweeps/sweep-log.ts'
import { undoLog } from '../../state/undo/undo-log.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import { KeyedStateSweeper } from '../operators/keyed-state-sweeper.ts'
import type { Emit, Operator, OperatorContext } from '../operators/operator.ts'
import { definitionStates, restoreDefinition } from '../time/saved-definition.ts'
import type { RowChange } from './changes.ts'
import { RejectedChanges, rejectedChangeStates, type RejectionPolicy } from './rejected-changes.ts'
import { isEqualValue } from './row-values.ts'
import { ViewCheck, viewCheckStates } from './view-check.ts'

/** The event time of the rows that a new consumer is backfilled with, since a table does not store when they changed. */
const BACKFILL_TIMESTAMP = 0

/**
 * The rows of the table that a keyed operator computes. It stores them, and emits each change to every consumer. A
 * consumer that an upgrade has added gets each existing row once, as an insertion, before that row's next change.
 */
export class ResultTable {
  readonly sweeper: KeyedStateSweeper
  private readonly row: RawValue<unknown>
  private readonly outputs: readonly Emit[]
  private readonly versionOutputs: readonly Emit[]
  private readonly viewCheck: ViewCheck
  /** With `onError`, the functions of its consumers, which must accept a row before the table applies it. */
  private readonly rowChecks: readonly NonNullable<Operator['checkRow']>[] | undefined
  private readonly savedSequence: ListState<number>
  /** The side outputs that have received all rows, or whose backfill is pending. */
  private readonly savedTags: ListState<string>
  /** It resumes above the sequence of every subtask, since a key may have moved here from another. */
  private sequence = 0
  /** The highest sequence number of all earlier runs. */
  restoredSequence = 0

  constructor(private readonly context: OperatorContext) {
    const { keyedState, operatorStates, sideOutputs } = context
    this.row = keyedState!.createRawValue('row')
    this.savedSequence = operatorStates.handles['$sequence'] as ListState<number>
    this.savedTags = operatorStates.handles['$consumers'] as ListState<string>
    this.sweeper = new KeyedStateSweeper(context, (tags) => this.backfillRow(tags as string[]))
    this.viewCheck = new ViewCheck(context)
    this.outputs = [...sideOutputs.values()]
    this.versionOutputs = [...sideOutputs].flatMap(([tag, emit]) => (isVersionsTag(tag) ? emit : []))
    if (context.hasDeadLetters) this.rowChecks = context.chainedOperators.flatMap(({ checkRow }) => checkRow ?? [])
  }

  /** Sets the row of the current key to the immutable `value`, or deletes it if that is `null`. */
  update(value: unknown): void {
    if (this.rowChecks !== undefined || undoLog.isActive) this.commitRow(value)
    const previous = this.row.value() ?? null
    const isEqual = isEqualValue(value, previous)
    if (!isEqual) this.row.update(value ?? undefined)
    const change: RowChange = { key: this.context.cursor.key!, value, previous, sequence: ++this.sequence }
    this.viewCheck.addChange(change)
    const outputs = isEqual ? this.versionOutputs : this.outputs
    for (const emit of outputs) emit(change)
  }

  open(): void {
    this.viewCheck.open()
    this.sequence = this.restoredSequence = Math.max(0, ...this.savedSequence.get())
    const { cursor, isRestored, sideOutputs } = this.context
    // The main output is that of `toStream`, which emits only the changes from now on.
    const tags = [...sideOutputs.keys()].filter((tag) => tag !== undefined)
    const addedTags = new Set(tags).difference(new Set(this.savedTags.get()))
    this.savedTags.update(tags)
    if (!isRestored || addedTags.size === 0) return
    cursor.timestamp = BACKFILL_TIMESTAMP
    this.sweeper.add([...addedTags])
  }

  snapshotState(): void {
    this.savedSequence.update([this.sequence])
    this.viewCheck.snapshotState()
    this.sweeper.snapshotState()
  }

  /** Returns a number above `restoredSequence`, and at most that of the next run. */
  takeSequenceNumber(): number {
    return ++this.sequence
  }

  /** The last step at which a change can fail. All consumers then keep the previous row. */
  private commitRow(value: unknown): void {
    for (const checkRow of this.rowChecks ?? []) checkRow(value, this.context.cursor.key!)
    undoLog.commit()
  }

  private backfillRow(tags: readonly string[]): void {
    const { cursor, sideOutputs } = this.context
    const value = this.row.value()
    if (value === undefined) return
    const change: RowChange = { key: cursor.key!, value, previous: null, sequence: ++this.sequence }
    this.viewCheck.addChange(change)
    const { timestamp } = cursor
    for (const tag of tags) {
      cursor.timestamp = isVersionsTag(tag) ? BACKFILL_TIMESTAMP : timestamp
      sideOutputs.get(tag)?.(change)
    }
  }
}

/**
 * Defines a keyed operator whose output is a table. `createInputs` returns the handler of each port. See
 * `ConsumerDescription` for `definitionText`. With a `rejectionPolicy`, a change that fails is rolled back and kept.
 */
export function defineResultTable<Change>(
  { definitionText }: { readonly id: string; readonly definitionText?: string },
  states: StateDescriptors,
  createInputs: (
    table: ResultTable,
    context: OperatorContext,
    rejectedChanges?: RejectedChanges,
  ) => ((record: never) => void)[],
  rejectionPolicy?: RejectionPolicy<Change>,
): OperatorDefinition {
  return {
    descriptors: {
      row: valueState(),
      ...states,
      ...(rejectionPolicy && rejectedChangeStates),
      $sequence: unionListState(),
      $consumers: unionListState(),
      ...viewCheckStates,
      ...sweepStates,
      ...definitionStates,
    },
    createOperator(context) {
      const table = new ResultTable(context)
      const policy = rejectionPolicy as RejectionPolicy<unknown> | undefined
      const rejectedChanges = policy && new RejectedChanges(context, policy, () => table.takeSequenceNumber())
      const inputs = createInputs(table, context, rejectedChanges) as Emit[]
      return {
        inputs: rejectedChanges && !policy.wrapsOwnInputs ? rejectedChanges.wrapInputs(inputs) : inputs,
        // The time of a retry timer is a sequence number, so that it fires at the next start.
        get fixedProcessingTime() {
          return table.restoredSequence
        },
        onTimer: () => rejectedChanges?.onTimer(),
        deferredWork: table.sweeper,
        open() {
          if (definitionText !== undefined) restoreDefinition(context, () => ({ text: definitionText }))
          table.open()
          rejectedChanges?.open()
        },
        snapshotState: () => table.snapshotState(),
      }
    },
  }
}
