import { resolveLatePolicy, type LateData, type LatePolicy } from '../../core/api/late-data.ts'
import type { Collector } from '../../core/api/process-function.ts'
import type { StateDescriptors } from '../../core/spi/state.ts'
import type { ProcessDescription, RecordHandlerName } from '../../core/graph/node.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { sweepStates } from '../../state/sweeps/sweep-log.ts'
import { createLateRecordHandler } from '../time/late-records.ts'
import { RecordBundle } from './bundle.ts'
import { checkInHandler, HandlerContext } from './handler-context.ts'
import { KeyedStateSweeper } from './keyed-state-sweeper.ts'
import type { Emit, Operator, OperatorContext } from './operator.ts'
import { checkSynchronous } from './stateless.ts'
import type { OperatorDefinition } from './definition.ts'

type Handler = (value: unknown, context: HandlerContext, out: Collector<unknown>) => unknown

/** Any process function, without the type parameters that distinguish them. */
type UserFunction = {
  state?: StateDescriptors
  lateData?: LateData<unknown> | 'default'
  keepsTimersAtEnd?: boolean
  transfersOwnership?: boolean
  finishBundle?(context: HandlerContext, out: Collector<unknown>): unknown
  close?(): void | Promise<void>
} & Partial<
  Record<RecordHandlerName | 'onTimer' | 'processKeyedState', Handler> &
    Record<'initializeState' | 'open' | 'snapshotState', (context: HandlerContext) => void | Promise<void>>
>

export function defineProcess({ id, fn, handlerNames, states = {} }: ProcessDescription): OperatorDefinition {
  const { lateData } = fn as UserFunction
  const latePolicy = lateData && resolveLatePolicy(lateData === 'default' ? undefined : lateData, `'${id}'`)
  return {
    descriptors: (fn as UserFunction).processKeyedState ? { ...states, ...sweepStates } : states,
    usesTimers: (fn as UserFunction).onTimer !== undefined,
    transfersOwnership: (fn as UserFunction).transfersOwnership === true,
    latePolicy,
    createOperator: (context) => createProcessOperator(context, fn, handlerNames, latePolicy),
  }
}

function createProcessOperator(
  operatorContext: OperatorContext,
  fn: UserFunction,
  handlerNames: readonly RecordHandlerName[],
  latePolicy: LatePolicy | undefined,
): Operator {
  const finishBundle = (): void => void checkSynchronous(fn.finishBundle!(recordContext, out))
  const bundle =
    fn.finishBundle && new RecordBundle(operatorContext.cursor, operatorContext.allowsBundles, finishBundle)
  const context = bundle ? wrapOutputs(operatorContext, bundle) : operatorContext
  const { cursor, emit, operatorStates } = context
  const readonlyBroadcast = operatorStates.readonlyBroadcast
  const state = selectHandles({ ...operatorStates.handles, ...context.keyedState?.handles }, fn.state ?? {})
  const usesTimers = fn.onTimer !== undefined
  const recordContext = new HandlerContext(context, state, readonlyBroadcast, usesTimers)
  const broadcastContext = new HandlerContext(
    context,
    state,
    selectHandles(operatorStates.handles, readonlyBroadcast),
    usesTimers,
  )
  if (bundle) recordContext.bundle = bundle
  if (latePolicy) recordContext.rejectLateRecord = createLateRecordRejecter(context, latePolicy)
  const out: Collector<unknown> = {
    collect(value) {
      checkInHandler(cursor, 'out.collect')
      emit(value)
    },
  }

  const sweeper =
    fn.processKeyedState &&
    new KeyedStateSweeper(context, (value) => checkSynchronous(fn.processKeyedState!(value, recordContext, out)))
  broadcastContext.applyToKeyedState = (value, selection) => {
    if (!sweeper) throw new MillraceError('INVALID_JOB', 'ctx.applyToKeyedState needs a processKeyedState handler')
    if (!operatorStates.broadcastWritable)
      throw new MillraceError('INVALID_JOB', 'ctx.applyToKeyedState was called after processBroadcastElement returned')
    sweeper.add(value, selection)
  }

  const createInput = (name: RecordHandlerName): Emit => {
    // Unlike the call of a bound function, a method call stays inlined when a job has several process functions.
    if (name === 'processElement')
      return (value) => void checkSynchronous(fn.processElement!(value, recordContext, out))
    const handler = fn[name]!.bind(fn)
    if (name !== 'processBroadcastElement') return (value) => void checkSynchronous(handler(value, recordContext, out))
    return (value) => {
      operatorStates.broadcastWritable = true
      try {
        checkSynchronous(handler(value, broadcastContext, out))
      } finally {
        operatorStates.broadcastWritable = false
      }
    }
  }

  return {
    inputs: handlerNames.map(createInput),
    keepsTimersAtEnd: fn.keepsTimersAtEnd === true,
    deferredWork: sweeper,
    bundle,
    async open() {
      await fn.initializeState?.(recordContext)
      await fn.open?.(recordContext)
    },
    onTimer(time, domain) {
      recordContext.timeDomain = domain
      checkSynchronous(fn.onTimer?.(time, recordContext, out))
      recordContext.timeDomain = undefined
    },
    snapshotState(checkpointId) {
      sweeper?.snapshotState()
      recordContext.checkpointId = checkpointId
      return fn.snapshotState?.(recordContext)
    },
    close: () => fn.close?.(),
  }
}

function wrapOutputs(context: OperatorContext, bundle: RecordBundle): OperatorContext {
  const sideOutputs = new Map(context.sideOutputs.entries().map(([tag, emit]) => [tag, bundle.wrapOutput(emit)]))
  return { ...context, emit: bundle.wrapOutput(context.emit), sideOutputs }
}

function createLateRecordRejecter(context: OperatorContext, policy: LatePolicy): HandlerContext['rejectLateRecord'] {
  const handleLateRecord = createLateRecordHandler(context, policy)
  return (value, watermark) => {
    checkInHandler(context.cursor, 'ctx.rejectLateRecord')
    handleLateRecord(value, watermark)
  }
}

function selectHandles(handles: Record<string, unknown>, names: object): object {
  return Object.freeze(Object.fromEntries(Object.keys(names).map((name) => [name, handles[name]])))
}
