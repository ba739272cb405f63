import type { KeyPartitioning } from '../core/api/key-partitioning.ts'
import type { GroupRows, Rows } from '../core/spi/backend.ts'
import type { KeyedStateKind, OperatorStateKind } from '../core/spi/state.ts'
import type { KeyGroupSelector } from './partition-groups.ts'

// The types exchanged between the state layer and checkpoints. All are plain data, since they cross threads.

export interface StateSchema<Kind> {
  readonly name: string
  readonly kind: Kind
  readonly version: number
  /** Whether values are the bytes of a user's serializer. */
  readonly serialized: boolean
}

export interface KeyedStateSchema extends StateSchema<KeyedStateKind> {
  readonly hasTtl: boolean
}

/** How one operator's state is stored. */
export interface OperatorSchema {
  readonly id: string
  /** Absent if the operator has neither keyed state nor timers. */
  readonly keyed?: {
    /** The first varint in the field of each of the operator's rows. */
    readonly prefix: number
    /** A state's index in this array identifies it within a key's record. */
    readonly states: readonly KeyedStateSchema[]
    /** Present if a key's group is determined by its partition, and not by its hash. */
    readonly partitioning?: KeyPartitioning
  }
  readonly states: readonly StateSchema<OperatorStateKind>[]
  /** What a source or sink reads or writes, as its connector names it. */
  readonly endpoints?: readonly string[]
}

/** The portion of one operator state that belongs to one subtask. */
export interface OperatorStatePart {
  readonly operatorId: string
  readonly name: string
  readonly subtask: number
  readonly bytes: Uint8Array
  /** Only in a `SubtaskSnapshot`: `bytes` are to be appended to the part as of the last barrier. */
  readonly isDelta?: boolean
}

/** The state that a subtask submits at a barrier. */
export interface SubtaskSnapshot {
  /** The parts that changed since the last barrier; at the first barrier after a restore, all of them. */
  readonly parts: readonly OperatorStatePart[]
  /** The rows that changed since the last barrier, one per field, for the key groups that have any. */
  readonly changes: readonly GroupRows[]
}

/** A checkpoint without its keyed rows. */
export interface SavedState {
  readonly parallelism: number
  readonly operators: readonly OperatorSchema[]
  readonly parts: readonly OperatorStatePart[]
}

/** A checkpoint adapted to the current job: migrated, and redistributed to the new number of subtasks. */
export interface StateUpgrade extends SavedState {
  /** Present if keyed rows must be rewritten. Takes and returns all the rows of one key group. */
  readonly rewriteGroup?: (group: number, rows: Rows) => Promise<Rows>
  /** Present if keys change their groups, before `rewriteGroup`: the new function of each such operator, by prefix. */
  readonly keyGroupSelectors?: ReadonlyMap<number, KeyGroupSelector>
  /** Set if an element of an operator list has moved to another subtask although the parallelism is unchanged. */
  readonly hasMovedElements?: boolean
  /** Present if a tool edits a stopped job. The claim's checkpoint then has state, and is its owner's last. */
  readonly edit?: KeyedEdit
}

export interface KeyedEdit {
  readonly groups: ReadonlySet<number>
  /** Called for each of `groups` with all its rows. Returns those that change, with tombstones for removed ones. */
  readonly editGroup: ((group: number, rows: Rows) => Rows) | undefined
}
