import type { OperatorStateKind } from '../../core/spi/state.ts'
import type { Item } from '../cells/item-format.ts'
import { createListCell } from '../cells/list-cell.ts'
import { getStateFormat } from '../cells/state-format.ts'
import { readPart, writePart } from '../operator/parts.ts'
import type { OperatorStatePart, SavedState, StateSchema } from '../snapshot.ts'

type Schema = StateSchema<OperatorStateKind>

/** Returns the parts of one state, sorted by subtask. */
export function getStateParts(saved: SavedState, operatorId: string, name: string): OperatorStatePart[] {
  return saved.parts
    .filter((part) => part.operatorId === operatorId && part.name === name)
    .sort((a, b) => a.subtask - b.subtask)
}

export function readPartItems(parts: readonly OperatorStatePart[], schema: Schema): Item[] {
  const format = getStateFormat(schema)
  return parts.flatMap((part) => [...format.listItems(readPart(part.bytes, format))])
}

/** Returns one part for each subtask. `assignment` has the subtask of each of `items`. */
export function createListParts(
  operatorId: string,
  schema: Schema,
  items: readonly Item[],
  assignment: readonly number[],
  parallelism: number,
): OperatorStatePart[] {
  const itemsBySubtask = Array.from({ length: parallelism }, (): Item[] => [])
  items.forEach((item, index) => itemsBySubtask[assignment[index]!]!.push(item))
  return itemsBySubtask.map((items, subtask) => createListPart(operatorId, schema, subtask, items))
}

/**
 * Returns the parts that `subtask` starts with. Union lists are concatenated only here and never in a checkpoint, so
 * that two restores with no barrier between them do not duplicate their elements.
 */
export function getSubtaskParts(upgrade: SavedState, subtask: number): OperatorStatePart[] {
  return upgrade.operators.flatMap(({ id, states }) =>
    states.flatMap((schema) => {
      const parts = getStateParts(upgrade, id, schema.name)
      if (parts.length === 0) return []
      if (schema.kind === 'unionList') return [createListPart(id, schema, subtask, readPartItems(parts, schema))]
      if (schema.kind === 'broadcast') return [{ ...parts[0]!, subtask }]
      return parts.filter((part) => part.subtask === subtask)
    }),
  )
}

function createListPart(operatorId: string, schema: Schema, subtask: number, items: Item[]): OperatorStatePart {
  return { operatorId, name: schema.name, subtask, bytes: writePart(createListCell(items), getStateFormat(schema)) }
}
