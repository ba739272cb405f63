import type { EventTime } from '../../core/api/event-time.ts'
import type { LatePolicy } from '../../core/api/late-data.ts'
import type { TimeDomain } from '../../core/api/process-function.ts'
import { unionListState } from '../../core/api/state-descriptors.ts'
import type { AssignTimestampsDescription, OperatorDescription } from '../../core/graph/node.ts'
import type { Sink } from '../../core/spi/sink.ts'
import type { StateDescriptors } from '../../core/spi/state.ts'
import { defineTableOperator } from '../tables/definition.ts'
import { defineAssignTimestamps } from '../time/assigned/assign-timestamps.ts'
import { sourceWatermarkStates } from '../time/source-watermarks.ts'
import { createFlatMapOperator } from './flat-map.ts'
import { defineIntervalJoin } from './interval-join.ts'
import { defineMapAsync } from './map-async.ts'
import type { Operator, OperatorContext } from './operator.ts'
import { defineProcess } from './process.ts'
import { defineReduce } from './reduce.ts'
import { createSinkOperator } from './sink.ts'
import { createFilterOperator, createMapOperator } from './stateless.ts'
import { defineWindow } from './windows/window-operator.ts'

/** The state in which an operator with timers saves its watermark. Names that start with `$` are the runtime's. */
export const WATERMARK_STATE = '$watermark'

/** What the runtime derives from an operator's description. */
export interface OperatorDefinition {
  /** The declared states and the runtime's own. Their order is part of the plan's signature. */
  readonly descriptors: StateDescriptors
  readonly usesTimers?: boolean
  /** Set on windows and interval joins, whose results at the end of input are provisional: the domain of their time. */
  readonly provisionalDomain?: TimeDomain
  /** Set on an operator for which a record can be late. */
  readonly latePolicy?: LatePolicy
  /** How far its output watermark trails its input watermark, so that none of its results is late. */
  readonly watermarkDelayMs?: number
  /** How many records it processes concurrently. An upstream source polls at least as many at a time. */
  readonly concurrency?: number
  /** Whether no operator modifies the records that it emits, so that they cross an exchange without a copy. */
  readonly emitsImmutableRecords?: boolean
  /** Whether it never modifies a stored value in place, so that a large state can stay encoded in the cache. */
  readonly storesImmutableValues?: boolean
  /** Whether it owns its output if it owns its input. See `ProcessFunction.transfersOwnership`. */
  readonly transfersOwnership?: boolean
  /** Set on a stream's join with a table, which is its second input: which version of a row a record is joined with. */
  readonly tableLookup?: 'latest' | 'asOf'
  /** Set on the source of a table. */
  readonly isTableSource?: boolean | undefined
  /** Set on sources. */
  readonly eventTime?: EventTime
  /** Set on `assignTimestamps`. */
  readonly assignedTime?: AssignTimestampsDescription
  /** Creates one subtask's instance. Undefined for a source, which its chain opens. */
  readonly createOperator?: (context: OperatorContext) => Operator
}

export function defineOperator(description: OperatorDescription): OperatorDefinition {
  const definition = defineByKind(description)
  if (!definition.usesTimers) return definition
  return { ...definition, descriptors: { ...definition.descriptors, [WATERMARK_STATE]: unionListState() } }
}

function defineByKind(description: OperatorDescription): OperatorDefinition {
  switch (description.kind) {
    case 'source':
      return {
        descriptors: { ...description.states, ...sourceWatermarkStates },
        eventTime: description.eventTime,
        isTableSource: description.isTableSource,
      }
    case 'sink':
      return {
        descriptors: description.states ?? {},
        createOperator: (context) =>
          createSinkOperator(description.connector as Sink<unknown>, context, description.isTableInput === true),
      }
    case 'map':
      return { descriptors: {}, createOperator: (context) => createMapOperator(description.fn, context) }
    case 'filter':
      return { descriptors: {}, createOperator: (context) => createFilterOperator(description.fn, context) }
    case 'flatMap':
      return { descriptors: {}, createOperator: (context) => createFlatMapOperator(description.fn, context) }
    case 'mapAsync':
      return defineMapAsync(description)
    case 'process':
      return defineProcess(description)
    case 'reduce':
      return defineReduce(description)
    case 'window':
      return defineWindow(description)
    case 'assignTimestamps':
      return defineAssignTimestamps(description)
    case 'intervalJoin':
      return defineIntervalJoin(description)
    default:
      return defineTableOperator(description)
  }
}
