import { copyValue, copyDetached } from '../../../state/codec/index.ts'
import { AccumulatorGuard } from '../../../state/undo/accumulator-guard.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import type { AggregateFunction, Key, StateDescriptors } from '../../../core/spi/state.ts'
import { checkSynchronous } from '../stateless.ts'
import type { TimedLogicContext } from '../../time/provisional/provisional-operator.ts'
import { createTimelineStates } from '../../time/timeline.ts'
import type { WindowContents } from './windows.ts'
import type { Window } from '../../../core/api/window-assigners.ts'
import type { WindowFunctionDescription } from '../../../core/graph/node.ts'

const RECORDS_PER_PAGE = 64

/** The implementation of a window function. */
export interface WindowFunction {
  /** The states that it needs beside the window operator's. */
  readonly descriptors?: StateDescriptors
  createContents(context: Pick<TimedLogicContext, 'context' | 'createTimeline'>): WindowContents
}

export function createWindowFunction(description: WindowFunctionDescription): WindowFunction {
  switch (description.kind) {
    case 'aggregate':
      return createAggregateFunction(description.fn)
    case 'reduce':
      return createReduceFunction(description.fn)
    case 'process':
      return createProcessFunction(description.fn, description.stateOptions)
  }
}

function createAggregateFunction(fn: AggregateFunction<unknown, unknown, unknown>): WindowFunction {
  return createAccumulatingFunction({
    addFirst: (value) => fn.add(value, copyValue(checkSynchronous(fn.createAccumulator()))),
    add: (value, accumulator) => fn.add(value, accumulator),
    addName: 'add',
    merge: (earlier, later) => checkAccumulator(fn.merge!(earlier, later), 'merge'),
    getResult: (_start, _end, accumulator) => fn.getResult(accumulator),
  })
}

function createReduceFunction(reduce: (result: unknown, value: unknown) => unknown): WindowFunction {
  return createAccumulatingFunction({
    addFirst: (value) => value,
    add: (value, result) => reduce(result, value),
    addName: 'the reducer',
    merge: (earlier, later) => checkAccumulator(reduce(earlier, later), 'the reducer'),
    getResult: (_start, _end, result) => result,
  })
}

/** Each record is held once, however many windows it is in. An accumulator only marks a window as not empty. */
function createProcessFunction(
  fn: (values: unknown[], window: Window<Key>) => unknown,
  stateOptions: WindowFunctionDescription['stateOptions'],
): WindowFunction {
  return {
    descriptors: createTimelineStates('records', stateOptions),
    createContents({ context: { cursor }, createTimeline }) {
      const records = createTimeline('records', RECORDS_PER_PAGE)
      const listRecords = (start: number, end: number): unknown[] => {
        const values: unknown[] = []
        for (let time = records.seek(start); time < end; time = records.next()) values.push(copyValue(records.value))
        return values
      }
      return {
        add(value, timestamp) {
          records.insert(timestamp, copyDetached(value))
          return true
        },
        merge: () => true,
        getResult: (start, end) => fn(listRecords(start, end), { key: cursor.key!, start, end }),
        listRecords,
        removeBefore: (time) => records.remove(-Infinity, time),
      }
    },
  }
}

interface Accumulation extends Pick<WindowContents, 'merge' | 'getResult'> {
  readonly addFirst: (value: unknown) => unknown
  readonly add: (value: unknown, accumulator: unknown) => unknown
  /** The name of the user's function in errors. */
  readonly addName: string
}

/**
 * The user's function changes an accumulator in place, so a checkpoint must preserve its shared references, and a
 * rollback needs a guard.
 */
function createAccumulatingFunction(accumulation: Accumulation): WindowFunction {
  return {
    createContents({ context }) {
      context.keyedState!.preserveReferences()
      const guard = context.hasDeadLetters ? new AccumulatorGuard(accumulation.add) : undefined
      return {
        add: createAddFunction(accumulation, guard),
        merge(earlier, later) {
          guard?.prepareChange(earlier)
          guard?.prepareChange(later)
          return accumulation.merge(earlier, later)
        },
        getResult: (start, end, accumulator) => accumulation.getResult(start, end, accumulator),
      }
    },
  }
}

function createAddFunction(
  { addFirst, add, addName }: Accumulation,
  guard: AccumulatorGuard | undefined,
): WindowContents['add'] {
  // A string that an accumulator takes from a record would keep the record's whole batch in memory.
  let mayRetainStrings: boolean | undefined
  return (record, _timestamp, accumulator) => {
    const value = mayRetainStrings === false ? record : copyDetached(record)
    guard?.prepareAdd(value, accumulator)
    const result = accumulator === undefined ? addFirst(value) : add(value, accumulator)
    mayRetainStrings ??= !isNumeric(result)
    if (typeof result === 'number') return result
    checkAccumulator(result, addName)
    guard?.checkResult(result)
    return result
  }
}

function isNumeric(accumulator: unknown): boolean {
  const fields = typeof accumulator === 'object' && accumulator !== null ? Object.values(accumulator) : [accumulator]
  return fields.length > 0 && fields.every((field) => typeof field === 'number' || typeof field === 'bigint')
}

function checkAccumulator(accumulator: unknown, name: string): unknown {
  if (accumulator !== undefined) return checkSynchronous(accumulator)
  throw new MillraceError(
    'INVALID_JOB',
    `${name} gave undefined. It must return the accumulator, also if it changed it in place; use null for no value`,
  )
}
