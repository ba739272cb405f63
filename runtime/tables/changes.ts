import type { Key } from '../../core/spi/state.ts'

// The records between table operators. Checkpoints and repartition topics store them, so their fields cannot be renamed.
//
// `key` is the encoded key that the record is partitioned by, and `null` stands for a missing row. Row values are
// immutable: a value is copied when it comes from user code and when it goes to user code. In between, operators and
// their states share it.

/** Sets or deletes one row. */
export interface RowUpdate {
  readonly key: Key
  readonly value: unknown
}

/** What the operator that holds a table emits. */
export interface RowChange extends RowUpdate {
  readonly previous: unknown
  /** Increases with each change of the row, also across deletions, restarts and rescales. */
  readonly sequence: number
}

/** A row enters the group `key`, leaves it, or changes within it. */
export interface GroupChange extends RowUpdate {
  readonly rowKey: Key
  readonly previous: unknown
}

/** When a left row's foreign key changes, the old and the new key each get one half of the move. */
export const Move = { none: 0, leave: 1, arrive: 2 } as const
export type Move = (typeof Move)[keyof typeof Move]

/** Sets or removes the left row `rowKey` among the dependants of the right row `key`. */
export interface Subscription extends RowUpdate {
  readonly rowKey: Key
  /** If false, the row refers to nothing and `key` is its own key. */
  readonly hasForeignKey: boolean
  readonly sequence: number
  readonly move: Move
}

/** What the lookup sends to the left row `key`. */
export interface LookupResult {
  readonly key: Key
  /** The left row's new value, `null` if it was deleted or has moved away, or undefined if the right row has changed. */
  readonly left: unknown
  readonly right: unknown
  /** The key of the right row, or undefined if the left row refers to none. */
  readonly foreignKey: Key | undefined
  /** The sequence number of the left row's change, or 0 if the right row has changed. */
  readonly sequence: number
  readonly move: Move
}
