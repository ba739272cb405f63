import { valueState } from '../../core/api/state-descriptors.ts'
import type { ForeignKeyJoinDescription } from '../../core/graph/table-node.ts'
import type { Key } from '../../core/spi/state.ts'
import type { KeyCache } from '../../state/keyed/key-cache.ts'
import type { OperatorDefinition } from '../operators/definition.ts'
import type { Emit } from '../operators/operator.ts'
import { Move, type LookupResult } from './changes.ts'
import type { RejectionPolicy } from './rejected-changes.ts'
import { defineResultTable } from './result-table.ts'
import { RowJoiner } from './row-values.ts'

/** The lookup has already acted on a change, so only the result is rolled back, and the left row is kept. */
const REJECTION_POLICY: RejectionPolicy<LookupResult> = { getRowId: () => 0, wrapsOwnInputs: true }

/** Many left rows share a right row, so an entry of the lookup is used more often than one of the join. */
const CACHE_SHARE_WEIGHT = 1 / 4
/** While most changes are those of left rows, the left table's smaller entry saves a fetch as often as the join's. */
const LEFT_CHANGES_CACHE_SHARE_WEIGHT = 1 / 32
const RESULTS_PER_WEIGHT_UPDATE = 4096

/**
 * Holds the left rows of a foreign-key join, and joins them with what the lookup finds. The results for one foreign key
 * arrive in order, but those for a row's old foreign key may arrive after those for its new one, so it discards a change
 * of the left row that has an older sequence number, and a change of a right row that the left row does not refer to.
 *
 * The sequence number must outlive a deleted row while such results are in flight. Each foreign key's last result for a row is
 * one half of a move, so none is in flight once both halves of every move have arrived.
 */
export function defineForeignKeyJoin(description: ForeignKeyJoinDescription): OperatorDefinition {
  const states = { left: valueState(), foreignKey: valueState(), sequence: valueState(), openMoves: valueState() }
  return defineResultTable(
    description,
    states,
    (table, { keyedState }, rejectedChanges) => {
      const countResult = createCacheWeigher(keyedState!.cache)
      const joiner = new RowJoiner(description.joiner)
      const isInner = description.type === 'inner'
      const leftRow = keyedState!.createRawValue('left')
      const currentForeignKey = keyedState!.createRawValue<Key | undefined>('foreignKey')
      const newestSequence = keyedState!.createRawValue<number>('sequence')
      /** The sequence numbers of the moves of which one half has arrived. */
      const openMoves = keyedState!.createRawValue<number[]>('openMoves')

      const recordMoveHalf = (sequence: number): void => {
        const moves = openMoves.value() ?? []
        const index = moves.indexOf(sequence)
        if (index === -1) moves.push(sequence)
        else moves.splice(index, 1)
        if (moves.length === 0) openMoves.clear()
        else openMoves.update(moves)
      }

      const joinRows = ({ key, left = leftRow.value() ?? null, right }: LookupResult): void =>
        table.update(left === null || (right === null && isInner) ? null : joiner.join(left, right ?? undefined, key))
      const updateResult = rejectedChanges!.wrapInputs([joinRows as Emit])[0]!

      const processResult = (result: LookupResult): void => {
        const { left, foreignKey, sequence, move } = result
        countResult(left !== undefined)
        if (left === undefined) {
          if (foreignKey === currentForeignKey.value()) updateResult(result)
          return
        }
        if (move !== Move.none) recordMoveHalf(sequence)
        const isNewest = move !== Move.leave && sequence > (newestSequence.value() ?? 0)
        if (isNewest) {
          leftRow.update(left ?? undefined)
          currentForeignKey.update(foreignKey)
          newestSequence.update(sequence)
        }
        if (leftRow.value() === undefined && openMoves.value() === undefined) newestSequence.clear()
        if (isNewest) updateResult(result)
      }
      return [processResult]
    },
    REJECTION_POLICY,
  )
}

/** Returns the function to call for each result of the lookup, which keeps the weight of `cache` up to date. */
function createCacheWeigher(cache: KeyCache): (isLeftChange: boolean) => void {
  let resultCount = 0
  let leftChangeCount = 0
  cache.shareWeight = CACHE_SHARE_WEIGHT
  return (isLeftChange) => {
    if (isLeftChange) leftChangeCount++
    if (++resultCount < RESULTS_PER_WEIGHT_UPDATE) return
    cache.shareWeight = 2 * leftChangeCount > resultCount ? LEFT_CHANGES_CACHE_SHARE_WEIGHT : CACHE_SHARE_WEIGHT
    resultCount = leftChangeCount = 0
  }
}
