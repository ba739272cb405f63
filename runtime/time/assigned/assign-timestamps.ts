import type { AssignTimestampsDescription } from '../../../core/graph/node.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import type { OperatorDefinition } from '../../operators/definition.ts'
import type { Operator, OperatorContext } from '../../operators/operator.ts'
import { checkSynchronous } from '../../operators/stateless.ts'
import { describeFutureTimestamp, describeInvalidTimestamp, toEpochMillis } from '../timestamps.ts'
import { DerivedWatermark, derivedWatermarkStates } from './derived-watermark.ts'

/** Generates watermarks from the timestamps that `assignTimestamps` assigns. */
export interface WatermarkGenerator {
  /** The highest timestamp so far, also from before a restart. */
  readonly maxTimestamp: number
  /** Call after the current record has been emitted with `timestamp`, in place of `formerTimestamp`. */
  advance(timestamp: number, formerTimestamp: number): void
}

export function defineAssignTimestamps(description: AssignTimestampsDescription): OperatorDefinition {
  return {
    descriptors: derivedWatermarkStates,
    assignedTime: description,
    createOperator: (context) =>
      (context.isChained ? createSourceDrivingOperator : createDerivingOperator)(context, description),
  }
}

/** For an `assignTimestamps` that advances the watermarks of the source that it is chained to. */
function createSourceDrivingOperator(context: OperatorContext, description: AssignTimestampsDescription): Operator {
  const { cursor } = context
  // The source sets its generator after the chain's operators have been created.
  const generator: WatermarkGenerator = {
    get maxTimestamp() {
      return cursor.sourceWatermarkGenerator!.maxTimestamp
    },
    advance: (timestamp, formerTimestamp) => cursor.sourceWatermarkGenerator!.advance(timestamp, formerTimestamp),
  }
  return { inputs: [createAssigner(context, description, generator)] }
}

function createDerivingOperator(context: OperatorContext, description: AssignTimestampsDescription): Operator {
  const { cursor } = context
  const generator = new DerivedWatermark(context, description.maxOutOfOrdernessMs)
  const assign = createAssigner(context, description, generator)
  return {
    inputs: [
      (value) => {
        const inputWatermark = cursor.watermark
        cursor.watermark = cursor.outputWatermark = generator.update(inputWatermark)
        assign(value)
        cursor.watermark = inputWatermark
      },
    ],
    deriveProgress: (input, downstream) => generator.deriveProgress(input, downstream),
    snapshotState: () => generator.snapshot(),
  }
}

function createAssigner(
  context: OperatorContext,
  { timestampExtractor, maxFutureSkewMs }: AssignTimestampsDescription,
  generator: WatermarkGenerator,
): (value: unknown) => void {
  const { cursor, clock, emit, log, operatorId } = context
  let maxPlausibleTimestamp = -Infinity
  let hasWarned = false

  function isPlausible(timestamp: number): boolean {
    if (timestamp <= maxPlausibleTimestamp) return true
    // The test driver's clock may start at 0, with records dated today.
    maxPlausibleTimestamp = Math.max(Date.now(), clock.now(), generator.maxTimestamp) + maxFutureSkewMs
    if (timestamp <= maxPlausibleTimestamp) return true
    context.counter('future_records').inc()
    if (!hasWarned) {
      const reason = describeFutureTimestamp(timestamp, maxFutureSkewMs)
      log.warn({ operator: operatorId }, `'${operatorId}' does not move the watermark${cursor.describe()}: ${reason}`)
    }
    hasWarned = true
    return false
  }

  return (value) => {
    const extracted = checkSynchronous(timestampExtractor(value))
    const timestamp = toEpochMillis(extracted)
    if (Number.isNaN(timestamp)) throw new MillraceError('BAD_RECORD', describeInvalidTimestamp(extracted))
    const formerTimestamp = cursor.timestamp
    cursor.timestamp = timestamp
    emit(value)
    // Other consumers of the same input get the record with its former timestamp.
    cursor.timestamp = formerTimestamp
    if (isPlausible(timestamp)) generator.advance(timestamp, formerTimestamp)
  }
}
