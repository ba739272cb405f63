import type { LatePolicy } from '../api/late-data.ts'
import type { StateOptions } from '../spi/state.ts'

// A table is held by one keyed operator, which emits its changes. Each consumer reads them through a `tableView`, which
// applies the table's `filter` and `mapValues` calls and gives the changes the key and form that the consumer needs.

export type RowFunction = (value: unknown, key: unknown) => unknown
export type Joiner = (left: unknown, right: unknown, key: unknown) => unknown
export type JoinType = 'inner' | 'left' | 'outer'

/** The description of an operator that is part of a table or reads one. */
export type TableOperatorDescription =
  | TableInputDescription
  | TableViewDescription
  | TableDescription
  | TableJoinDescription
  | ForeignKeyLookupDescription
  | ForeignKeyJoinDescription
  | TableAggregateDescription
  | TopNDescription
  | StreamTableJoinDescription
  | AsOfJoinDescription

interface StatelessDescription {
  readonly id?: undefined
  readonly states?: undefined
  readonly connector?: undefined
}

interface StatefulDescription extends Omit<StatelessDescription, 'id'> {
  readonly id: string
}

interface ConsumerDescription extends StatefulDescription {
  /** Names the operation and the tables that it reads. State that was saved under another text is refused. */
  readonly definitionText: string
}

/** Validates the `{ key, value }` records of a stream, and encodes their keys. */
export interface TableInputDescription extends StatelessDescription {
  readonly kind: 'tableInput'
}

export interface RowTransform {
  readonly kind: 'filter' | 'mapValues'
  readonly fn: RowFunction
}

/**
 * What a view emits: `changes` for user code; `rows` for a join by key; `versions`, which also include updates that
 * leave a row equal, for an as-of join; `groups` for an aggregation; and `subscriptions` for a foreign-key join.
 */
export type Projection =
  | { readonly kind: 'changes' | 'rows' | 'versions' }
  | { readonly kind: 'groups' | 'subscriptions'; readonly selectKey: RowFunction }

export interface TableViewDescription extends StatelessDescription {
  readonly kind: 'tableView'
  readonly transforms: readonly RowTransform[]
  readonly projection: Projection
  /** The id of the operator that reads the view, and its side output. Undefined for `toStream`. */
  readonly consumer?: { readonly consumerId: string; readonly tag: string } | undefined
}

export interface TableDescription extends StatefulDescription {
  readonly kind: 'table'
}

export interface TableJoinDescription extends ConsumerDescription {
  readonly kind: 'tableJoin'
  readonly type: JoinType
  readonly joiner: Joiner
}

/** The half of a foreign-key join that is keyed by the foreign key. */
export interface ForeignKeyLookupDescription extends StatefulDescription {
  readonly kind: 'foreignKeyLookup'
}

/** The half of a foreign-key join that is keyed by the left table's key, and holds the result. */
export interface ForeignKeyJoinDescription extends ConsumerDescription {
  readonly kind: 'foreignKeyJoin'
  readonly type: JoinType
  readonly joiner: Joiner
}

export interface TableAggregateDescription extends ConsumerDescription {
  readonly kind: 'tableAggregate'
  readonly fn: StateOptions<unknown> & {
    createAccumulator(this: void): unknown
    add(this: void, value: unknown, accumulator: unknown): unknown
    retract(this: void, value: unknown, accumulator: unknown): unknown
    getResult(this: void, accumulator: unknown): unknown
  }
}

export interface TopNDescription extends ConsumerDescription {
  readonly kind: 'topN'
  readonly limit: number
  readonly score: RowFunction
}

export interface StreamTableJoinDescription extends ConsumerDescription {
  readonly kind: 'streamTableJoin'
  readonly type: JoinType
  readonly joiner: Joiner
}

export interface AsOfJoinDescription extends ConsumerDescription {
  readonly kind: 'asOfJoin'
  readonly type: JoinType
  readonly joiner: Joiner
  readonly retentionMs: number
  readonly latePolicy: LatePolicy
}

/** Returns the side output on which a table emits its changes for one input of one consumer. It is stored. */
export function getConsumerTag(consumerId: string, port: number, { kind }: Projection): string {
  return `$${kind} ${port + 1} ${consumerId}`
}

/** Whether the consumer of the side output `tag` also needs the updates that leave a row equal. */
export function isVersionsTag(tag: string | undefined): boolean {
  return tag?.startsWith('$versions ') === true
}
