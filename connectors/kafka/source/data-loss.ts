import { MillraceError } from '../../../core/util/errors.ts'
import type { Logger } from '../../../core/spi/logger.ts'
import { describePartition, type TopicPartition } from '../client/partitions.ts'

export function describeGap(origin: TopicPartition, offset: number, start: number, end: number): string {
  const where = describePartition(origin)
  return offset < start
    ? `Offsets ${offset} to ${start - 1} of ${where} were deleted before they were read: its log now starts at ${start}`
    : `The job is at offset ${offset} of ${where}, but its log ends at ${end}: records were lost, or the offset is wrong`
}

export function describeTruncation(origin: TopicPartition, offset: number, endOffset: number): string {
  return (
    `The log of ${describePartition(origin)} was truncated to offset ${endOffset}, as by an unclean leader election, ` +
    `after the job had fetched it up to offset ${offset}: the records in between are lost or replaced`
  )
}

export function describeLostTopic(origin: TopicPartition, offset: number, change: 'deleted' | 'replaced'): string {
  const event = change === 'deleted' ? 'deleted' : 'deleted and created again'
  return `The topic '${origin.topic}' was ${event} while the job was at offset ${offset} of its partition ${origin.partition}`
}

/** Logs a warning if `isAccepted`, and otherwise throws `INPUT_LOST`. */
export function reportDataLoss(description: string, isAccepted: boolean, log: Logger): void {
  if (isAccepted) return log.warn({}, `${description}. Continuing with the available records`)
  throw new MillraceError(
    'INPUT_LOST',
    `${description}. To continue with the available records, set onDataLoss: 'skip'`,
  )
}
