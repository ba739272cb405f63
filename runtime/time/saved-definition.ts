import { unionListState } from '../../core/api/state-descriptors.ts'
import { MillraceError } from '../../core/util/errors.ts'
import type { ListState, StateDescriptors } from '../../core/spi/state.ts'
import type { OperatorContext } from '../operators/operator.ts'

const STATE = '$definition'

interface Definition {
  /** Names every setting that gives the keyed state its meaning. Its wording is part of the stored format. */
  readonly text: string
}

export const definitionStates: StateDescriptors = { [STATE]: unionListState() }

/**
 * Stores the definition that `define` derives from the restored ones. Throws `INCOMPATIBLE_STATE` if their texts
 * differ.
 */
export function restoreDefinition<Saved extends Definition>(
  { operatorStates }: OperatorContext,
  define: (restored: Saved[]) => Saved,
): Saved {
  const state = operatorStates.handles[STATE] as ListState<Saved>
  const restored = state.get()
  const definition = define(restored)
  const other = restored.find(({ text }) => text !== definition.text)
  if (other) {
    throw new MillraceError(
      'INCOMPATIBLE_STATE',
      `its state was saved for ${other.text}, but the job now has ${definition.text}. Change that back; or give the ` +
        'operator a new id and run once with --allow-dropped-state (allowDroppedState in code) to start it empty',
    )
  }
  state.update([definition])
  return definition
}
