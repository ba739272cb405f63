import { checkFunction, checkName } from '../graph/checks.ts'
import type { ProcessDescription, RecordHandlerName } from '../graph/node.ts'
import type { StateDescriptors } from '../spi/state.ts'
import { MillraceError } from '../util/errors.ts'
import type { BroadcastStates } from './process-function.ts'

/** `handlerNames` names the method of `processFunction` that handles each port. */
export function describeProcess(
  id: string,
  processFunction: object,
  handlerNames: readonly RecordHandlerName[],
  broadcastStates: BroadcastStates = {},
  isKeyedBroadcast = false,
): ProcessDescription {
  checkName(id, "process's first argument")
  const fn: { state?: StateDescriptors } & Partial<Record<RecordHandlerName | 'processKeyedState', unknown>> =
    processFunction ?? {}
  for (const name of handlerNames) checkFunction(fn[name], `${name} of '${id}'`)
  if (fn.processKeyedState !== undefined) {
    checkFunction(fn.processKeyedState, `processKeyedState of '${id}'`)
    if (!isKeyedBroadcast) {
      throw new MillraceError(
        'INVALID_JOB',
        `'${id}' has processKeyedState, which needs a keyed stream that is connected to a broadcast stream`,
      )
    }
  }
  checkStateNames(id, fn.state ?? {}, broadcastStates)
  return { kind: 'process', id, fn, handlerNames, states: { ...fn.state, ...broadcastStates } }
}

function checkStateNames(id: string, states: StateDescriptors, broadcastStates: StateDescriptors): void {
  const rejectState = (name: string, reason: string): never => {
    throw new MillraceError('INVALID_JOB', `State '${name}' of '${id}' ${reason}`)
  }
  for (const [name, descriptor] of Object.entries(states)) {
    if (descriptor?.kind === 'broadcast') rejectState(name, 'is broadcast state. Declare it in stream.broadcast({ … })')
    if (Object.hasOwn(broadcastStates, name)) rejectState(name, 'has the name of a broadcast state. Rename one')
  }
  for (const [name, descriptor] of Object.entries(broadcastStates)) {
    if (descriptor?.kind !== 'broadcast')
      rejectState(name, 'is given to broadcast(), which takes only broadcastState()')
  }
  for (const name of Object.keys({ ...states, ...broadcastStates })) {
    if (name.startsWith('$')) rejectState(name, "starts with '$', which is reserved for Millrace's own states")
  }
}
