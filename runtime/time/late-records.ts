import { MillraceError } from '../../core/util/errors.ts'
import type { LateRecord } from '../../core/spi/late-records.ts'
import type { OperatorContext } from '../operators/operator.ts'
import { describeTimestampUnit, formatTimestamp } from './timestamps.ts'
import type { LatePolicy } from '../../core/api/late-data.ts'

const WARNING_INTERVAL_MS = 10_000

/** The side output that carries `LateRecord`s to the sink that the runtime adds. */
export const LATE_RECORDS_TAG = '$late'

/** Ends the error about a late record that has no destination. */
export const LATE_DATA_REMEDY = "read them from a lateData side output, or set lateData: 'drop' to discard them"

/**
 * Returns the handler of an operator's late records. `getAllowedLateness` is given by a window, and returns the
 * `allowedLateness` that would have admitted the current record.
 */
export function createLateRecordHandler(
  context: OperatorContext,
  { tag, drops }: LatePolicy,
  getAllowedLateness?: () => number,
): (value: unknown, watermark?: number) => void {
  const { clock, cursor, log, operatorId, sideOutputs } = context
  const sideOutput = tag === undefined ? undefined : sideOutputs.get(tag)
  if (sideOutput) return sideOutput
  const counter = context.counter('late_records')
  if (drops) return () => counter.inc()
  const sink = sideOutputs.get(LATE_RECORDS_TAG)
  let lateCount = 0
  let nextWarningAt = -Infinity
  return (value, watermark = cursor.watermark) => {
    const reason = describeLateness(cursor.timestamp, watermark, getAllowedLateness?.())
    if (!sink) {
      throw new MillraceError(
        'BAD_RECORD',
        `${reason}. The job has no Kafka source or sink, and so no topic for late records: ${LATE_DATA_REMEDY}`,
      )
    }
    const { key, timestamp, position } = cursor
    const origin = cursor.origin === '' ? undefined : { partition: cursor.partition, position }
    sink({ operatorId, key: key!, value, timestamp, watermark, origin, reason } satisfies LateRecord)
    counter.inc()
    lateCount++
    if (clock.monotonic.now() < nextWarningAt) return
    nextWarningAt = clock.monotonic.now() + WARNING_INTERVAL_MS
    log.warn(
      { operator: operatorId, lateRecords: lateCount },
      `'${operatorId}' set aside a late record${origin ? ` at ${cursor.origin} ${position}` : ''}: ${reason}. ` +
        "'millrace dead-letters list JOB --late' shows such records",
    )
  }
}

function describeLateness(timestamp: number, watermark: number, allowedLateness: number | undefined): string {
  const prefix = `its timestamp ${formatTimestamp(timestamp)} is`
  if (watermark === Infinity) return `${prefix} late, since event time has ended`
  const latenessMs = Math.ceil(watermark - timestamp)
  const options = [`a maxOutOfOrderness ${latenessMs + 1} ms higher on the source`]
  if (allowedLateness !== undefined) options.push(`an allowedLateness of ${allowedLateness} ms`)
  return (
    `${prefix} ${latenessMs} ms behind the watermark ${watermark}; ${options.join(', or ')} would have admitted it` +
    describeTimestampUnit(timestamp)
  )
}
