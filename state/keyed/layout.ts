import type { CellFormat, StateFormat } from '../cells/cell-format.ts'
import { getStateFormat } from '../cells/state-format.ts'
import { describeState } from '../labels.ts'
import { createKeyGroupSelector, type KeyGroupSelector } from '../partition-groups.ts'
import type { OperatorSchema } from '../snapshot.ts'
import { TIMER_DOMAINS, type TimerDomain } from '../timers/domains.ts'
import { timerFormat } from '../timers/timer-cell.ts'

/** The keyed state in which a key that is ahead of a sweep's cursor has the sequence number of its last sweep. */
export const SWEEP_SEQUENCE_STATE = '$sweepSequence'

/** One state, or one domain of timers, across all keys. */
export class Column<Format extends CellFormat = CellFormat> {
  /** The index of its cells in `Entries`. Assigned on first use, so that an unused column takes no memory. */
  position = -1

  constructor(
    /** Identifies the column in stored records. */
    readonly id: number,
    readonly name: string,
    readonly label: string,
    readonly format: Format,
  ) {}
}

/** The columns of one keyed operator. */
export class Layout {
  readonly operatorId: string
  readonly prefix: number
  readonly getKeyGroup: KeyGroupSelector
  readonly timers: Readonly<Record<TimerDomain, Column>>
  readonly states: readonly Column<StateFormat>[]
  readonly byId: readonly Column[]
  /** The runtime's bookkeeping about a key's other cells. A key that has only these cells has no state. */
  readonly auxiliary: readonly Column[]
  /** The value states that have no TTL or serializer, excluding the auxiliary ones. */
  readonly plainValueStates: readonly Column[]
  /** The columns in use, indexed by position. */
  readonly used: Column[] = []

  constructor({ id: operatorId, keyed }: OperatorSchema) {
    this.operatorId = operatorId
    this.prefix = keyed!.prefix
    this.getKeyGroup = createKeyGroupSelector(keyed!.partitioning)
    const timers = TIMER_DOMAINS.map((name, id) => new Column(id, name, `Timers of '${operatorId}'`, timerFormat))
    this.timers = { event: timers[0]!, processing: timers[1]!, expiry: timers[2]! }
    this.states = keyed!.states.map(
      (state, index) =>
        new Column(timers.length + index, state.name, describeState(operatorId, state.name), getStateFormat(state)),
    )
    this.byId = [...timers, ...this.states]
    this.auxiliary = [this.timers.expiry, ...this.states.filter(({ name }) => name === SWEEP_SEQUENCE_STATE)]
    this.plainValueStates = this.states.filter((column, index) => {
      const { kind, hasTtl, serialized } = keyed!.states[index]!
      return kind === 'value' && !hasTtl && !serialized && !this.auxiliary.includes(column)
    })
  }

  assignPosition(column: Column): number {
    if (column.position < 0) column.position = this.used.push(column) - 1
    return column.position
  }
}
