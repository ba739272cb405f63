import type { PartitionOffset } from './client/partitions.ts'

/** The headers that Millrace adds to a dead letter, a refused record or a late record. */
export const DeadLetterHeader = {
  topic: 'millrace-topic',
  partition: 'millrace-partition',
  offset: 'millrace-offset',
  /** The id of the source, if that reads from another cluster than the dead letter's. */
  source: 'millrace-source',
  operator: 'millrace-operator',
  reason: 'millrace-reason',
  /** Only on a late record. */
  eventTime: 'millrace-event-time',
  /** Only if the original record was no longer in its topic. */
  recordDeleted: 'millrace-record-deleted',
} as const

const MAX_REASON_LENGTH = 1000

export interface DeadLetterDetails {
  /** Where the record was read. */
  readonly origin?: PartitionOffset | undefined
  readonly sourceId?: string | undefined
  readonly operatorId: string
  readonly reason: string
  readonly eventTime?: number
  readonly isRecordDeleted?: boolean
}

/** Returns the headers for `details`, by name. */
export function createDeadLetterHeaders(details: DeadLetterDetails): Record<string, string> {
  const { origin, sourceId, operatorId, reason, eventTime, isRecordDeleted } = details
  const headers = {
    [DeadLetterHeader.topic]: origin?.topic,
    [DeadLetterHeader.partition]: origin?.partition,
    [DeadLetterHeader.offset]: origin?.offset,
    [DeadLetterHeader.source]: sourceId,
    [DeadLetterHeader.operator]: operatorId,
    [DeadLetterHeader.reason]: reason.length > MAX_REASON_LENGTH ? `${reason.slice(0, MAX_REASON_LENGTH)}…` : reason,
    [DeadLetterHeader.eventTime]: eventTime,
    [DeadLetterHeader.recordDeleted]: isRecordDeleted || undefined,
  }
  return Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]])),
  )
}
