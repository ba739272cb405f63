import { createListCell } from '../cells/list-cell.ts'
import { getStateFormat } from '../cells/state-format.ts'
import { getStateParts, readPartItems } from '../migration/redistribute.ts'
import { writePart } from '../operator/parts.ts'
import type { OperatorStateKind } from '../../core/spi/state.ts'
import type { SavedState, StateSchema } from '../snapshot.ts'

/** A list state of one operator, which has no serializer. */
export interface ListReference {
  readonly operatorId: string
  readonly schema: StateSchema<OperatorStateKind>
}

/** Returns the items of each subtask that has saved the list, by subtask index. */
export function readLists<Item>(saved: SavedState, { operatorId, schema }: ListReference): Map<number, Item[]> {
  return new Map(
    getStateParts(saved, operatorId, schema.name).map((part) => [
      part.subtask,
      readPartItems([part], schema) as Item[],
    ]),
  )
}

/** Returns a copy of `saved` in which the subtasks in `lists` have those items. */
export function replaceLists(
  saved: SavedState,
  { operatorId, schema }: ListReference,
  lists: ReadonlyMap<number, readonly unknown[]>,
): SavedState {
  const { name } = schema
  const keptParts = saved.parts.filter(
    (part) => part.operatorId !== operatorId || part.name !== name || !lists.has(part.subtask),
  )
  const newParts = Array.from(lists, ([subtask, items]) => {
    const bytes = writePart(createListCell(items), getStateFormat(schema))
    return { operatorId, name, subtask, bytes }
  })
  return { ...saved, parts: [...keptParts, ...newParts] }
}

/** Returns a copy of `saved` in which each subtask's list is replaced by the result of `transform`. */
export function mapLists<Item>(
  saved: SavedState,
  list: ListReference,
  transform: (items: Item[], subtask: number) => readonly Item[],
): SavedState {
  const entries = readLists<Item>(saved, list).entries()
  return replaceLists(saved, list, new Map(entries.map(([subtask, items]) => [subtask, transform(items, subtask)])))
}
