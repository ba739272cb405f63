import { MillraceError } from '../../core/util/errors.ts'
import type { Cursor } from '../operators/cursor.ts'
import { describeTimestampUnit } from './timestamps.ts'

/** The range of a Date. */
export const MAX_TIME_MS = 8.64e15

/** Returns the timestamp of the current record. Throws `BAD_RECORD` if it has none, or if it is out of range. */
export function getEventTime({ timestamp }: Cursor): number {
  if (Math.abs(timestamp) <= MAX_TIME_MS) return timestamp
  throw new MillraceError(
    'BAD_RECORD',
    Number.isNaN(timestamp)
      ? 'the record has no event time. Give fromSource a timestamp option, as in { timestamp: (record) => record.ts }; ' +
          'what a processing-time timer emits never has one'
      : `its timestamp ${timestamp} is beyond the range of dates${describeTimestampUnit(timestamp) || '. Timestamps are epoch milliseconds'}`,
  )
}
