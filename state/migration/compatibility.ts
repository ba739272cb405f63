import { MillraceError } from '../../core/util/errors.ts'
import type { StateDescriptor, StateKind } from '../../core/spi/state.ts'
import { getStateSchema } from '../cells/state-format.ts'
import { describeState } from '../labels.ts'
import type { StateSchema } from '../snapshot.ts'

const DROP_ADVICE = 'run once with --allow-dropped-state (allowDroppedState in code) to discard it'

/** Names that start with `$` are the runtime's own states, which may be added or dropped freely. */
export function isUserState({ name }: { name: string }): boolean {
  return !name.startsWith('$')
}

export function createRemovedOperatorError(operatorId: string): MillraceError {
  return new MillraceError(
    'INCOMPATIBLE_STATE',
    `The checkpoint holds state of operator '${operatorId}', which the job no longer has. If its id was changed, ` +
      `change it back; otherwise ${DROP_ADVICE}`,
  )
}

export function createNotKeyedError(operatorId: string): MillraceError {
  return new MillraceError(
    'INCOMPATIBLE_STATE',
    `The checkpoint holds keyed state or timers of operator '${operatorId}', which no longer follows a keyBy. ` +
      `Put the keyBy back, or ${DROP_ADVICE}`,
  )
}

/** Whether `saved` can be restored as `descriptor`. Returns false if it may be dropped, and throws otherwise. */
export function isRestorable(
  operatorId: string,
  saved: StateSchema<StateKind>,
  descriptor: StateDescriptor | undefined,
  allowDroppedState: boolean,
): boolean {
  const label = describeState(operatorId, saved.name)
  if (descriptor?.kind === saved.kind) {
    const problem = findVersionProblem(saved, descriptor)
    if (problem) throw new MillraceError('INCOMPATIBLE_STATE', `${label} ${problem}`)
    return true
  }
  if (allowDroppedState || (!descriptor && !isUserState(saved))) return false
  const problem = descriptor
    ? `was saved as ${saved.kind} state, but is now declared as ${descriptor.kind} state. Declare it as before`
    : 'is in the checkpoint, but the job no longer declares it. If it was renamed, change the name back'
  throw new MillraceError('INCOMPATIBLE_STATE', `${label} ${problem}; otherwise ${DROP_ADVICE}`)
}

function findVersionProblem(saved: StateSchema<StateKind>, descriptor: StateDescriptor): string | undefined {
  const { version, serialized } = getStateSchema(saved.name, descriptor)
  const otherwise = `or give the state a new name and ${DROP_ADVICE}`
  if (version < saved.version) {
    return `was saved at version ${saved.version}, but the job has version ${version}. Run the newer job, ${otherwise}`
  }
  if (version > saved.version && !descriptor.options.migrate) {
    return `was saved at version ${saved.version}, and the job has version ${version}. Give it migrate, ${otherwise}`
  }
  if (version === saved.version && saved.serialized && !serialized) {
    return (
      'was saved by a serializer that the job no longer gives. Put it back, or raise the version and give migrate, ' +
      `which then gets the bytes, ${otherwise}`
    )
  }
  return undefined
}
