import type { Projection, RowFunction, RowTransform, TableViewDescription } from '../../core/graph/table-node.ts'
import type { TableChange } from '../../core/spi/sink.ts'
import type { Key } from '../../core/spi/state.ts'
import { Copier } from '../../state/codec/index.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { Emit } from '../operators/operator.ts'
import { checkSynchronous } from '../operators/stateless.ts'
import { SizeSampler } from '../task/flow/size-sampler.ts'
import { Move, type GroupChange, type RowChange, type RowUpdate, type Subscription } from './changes.ts'
import { decodeRowKey, encodeRowKey } from './row-keys.ts'
import { isEqualValue, toRowValue } from './row-values.ts'
import type { ViewFunctions } from './view-check.ts'

type EmitChange = (change: RowChange) => void

/** A view keeps no state: it applies its functions to both the old and the new value of each change. */
export function defineTableView(description: TableViewDescription): OperatorDefinition {
  const { transforms, projection } = description
  return {
    descriptors: {},
    emitsImmutableRecords: projection.kind !== 'changes',
    createOperator({ emit, flow, hasDeadLetters }) {
      const sizeSampler = new SizeSampler(flow)
      const emitSampled: Emit = (record) => {
        sizeSampler.add(record)
        emit(record)
      }
      const selectKey =
        'selectKey' in projection ? memoizeLastRow(createKeySelector(projection.selectKey), hasDeadLetters) : undefined
      const project = createProjection(projection.kind, selectKey, projection.kind === 'changes' ? emit : emitSampled)
      const viewFunctions = createViewFunctions(description)
      if (transforms.length === 0)
        return { inputs: [project as Emit], viewFunctions, ...(selectKey && { checkRow: selectKey }) }
      const transform = memoizeLastRow(composeTransforms(transforms), hasDeadLetters)
      const checkRow = (row: unknown, key: Key): void => {
        const value = transform(row, key)
        selectKey?.(value, key)
      }
      const processChange: EmitChange = (change) => {
        const { key, sequence } = change
        const value = transform(change.value, key)
        const previous = projection.kind === 'versions' ? null : transform(change.previous, key)
        if (projection.kind === 'versions' || !isEqualValue(value, previous))
          project({ key, value, previous, sequence })
      }
      return { inputs: [processChange as Emit], checkRow, viewFunctions }
    },
  }
}

/** Only an aggregation depends on the values of `mapValues`. In other consumers, a row's next change replaces them. */
function createViewFunctions({ transforms, projection, consumer }: TableViewDescription): ViewFunctions | undefined {
  const keyFunctions = 'selectKey' in projection ? [projection.selectKey] : []
  const functions = [...transforms.map(({ fn }) => fn), ...keyFunctions]
  if (consumer === undefined) return undefined
  const transform = composeTransforms(transforms)
  const [selectKey] = keyFunctions.map(createKeySelector)
  const evaluate = (row: unknown, key: Key): unknown => {
    const value = transform(row, key)
    return [projection.kind === 'groups' ? value : value !== null, selectKey?.(value, key)]
  }
  return { ...consumer, sourceText: functions.join('\n'), evaluate }
}

/** Lets the change that follows `checkRow` reuse its result. Rows are immutable, so they are compared by identity. */
function memoizeLastRow<Result>(compute: (row: unknown, key: Key) => Result, isEnabled: boolean): typeof compute {
  if (!isEnabled) return compute
  let lastRow: unknown
  let lastKey: Key | undefined
  let lastResult: Result
  return (row, key) => {
    if (key === lastKey && Object.is(row, lastRow)) return lastResult
    lastResult = compute(row, key)
    lastRow = row
    lastKey = key
    return lastResult
  }
}

function composeTransforms(transforms: readonly RowTransform[]): (value: unknown, key: Key) => unknown {
  const [inputCopier, resultCopier] = [new Copier(), new Copier()]
  const isFilter = transforms.every(({ kind }) => kind === 'filter')
  return (row, key) => {
    if (row === null) return null
    let value: unknown = inputCopier.copy(row)
    for (const { kind, fn } of transforms) {
      const result = checkSynchronous(fn(value, decodeRowKey(key)))
      if (kind === 'filter' ? !result : result === null || result === undefined) return null
      if (kind === 'mapValues') value = result
    }
    return isFilter ? row : toRowValue(value, resultCopier)
  }
}

function createProjection(kind: Projection['kind'], selectKey: KeySelector | undefined, emit: Emit): EmitChange {
  switch (kind) {
    case 'changes': {
      const copier = new Copier()
      return ({ key, value }) =>
        emit({ key: decodeRowKey(key), value: copier.copy(value) } satisfies TableChange<unknown, unknown>)
    }
    case 'rows':
    case 'versions':
      return ({ key, value }) => emit({ key, value } satisfies RowUpdate)
    case 'groups':
      return projectGroups(selectKey!, emit)
    case 'subscriptions':
      return projectSubscriptions(selectKey!, emit)
  }
}

/** Returns the encoded key that a row refers to, or undefined if there is no row or it refers to none. */
type KeySelector = (value: unknown, rowKey: Key) => Key | undefined

function createKeySelector(selectKey: RowFunction): KeySelector {
  const copier = new Copier()
  return (value, rowKey) => {
    const key = value === null ? null : checkSynchronous(selectKey(copier.copy(value), decodeRowKey(rowKey)))
    return key === null || key === undefined ? undefined : encodeRowKey(key)
  }
}

/** A row that stays in its group gives one record, so that the group has no result in between. */
function projectGroups(selectGroup: KeySelector, emit: (change: GroupChange) => void): EmitChange {
  return ({ key: rowKey, value, previous }) => {
    const group = selectGroup(value, rowKey)
    const oldGroup = selectGroup(previous, rowKey)
    if (oldGroup !== undefined && oldGroup !== group) emit({ key: oldGroup, value: null, rowKey, previous })
    if (group !== undefined) emit({ key: group, value, rowKey, previous: oldGroup === group ? previous : null })
  }
}

function projectSubscriptions(selectForeignKey: KeySelector, emit: (subscription: Subscription) => void): EmitChange {
  const send = (foreignKey: Key | undefined, value: unknown, { key: rowKey, sequence }: RowChange, move: Move): void =>
    emit({ key: foreignKey ?? rowKey, value, rowKey, hasForeignKey: foreignKey !== undefined, sequence, move })
  return (change) => {
    const { key, value, previous } = change
    const foreignKey = selectForeignKey(value, key)
    const oldForeignKey = selectForeignKey(previous, key)
    if (value === null) return send(oldForeignKey, null, change, Move.none)
    const isMove = previous !== null && foreignKey !== oldForeignKey
    if (isMove) send(oldForeignKey, null, change, Move.leave)
    send(foreignKey, value, change, isMove ? Move.arrive : Move.none)
  }
}
