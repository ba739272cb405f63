import type { Destination, RefusedRecord } from '../../../core/spi/destination.ts'
import type { Format } from '../../../core/spi/format.ts'
import type { Sink } from '../../../core/spi/sink.ts'
import { MillraceError } from '../../../core/util/errors.ts'
import { checkOneOf } from '../../../core/util/options.ts'
import { checkTopicName } from '../client/topics.ts'
import { createDeadLetterHeaders } from '../dead-letter-headers.ts'
import { kafkaCommitLog } from '../transactions/commit-log.ts'
import { kafkaSink } from './sink.ts'

/** What a sink outside Kafka does with a record that is permanently refused. By default the job stops. */
export interface RefusalOptions {
  /** The Kafka topic that receives refused records, exactly once, with the reason in the header `millrace-reason`. */
  deadLetterTopic?: string
  /** Discards refused records, with a warning, and counts them in `millrace_skipped_records_total`. */
  skipRefused?: boolean
}

/** The names of `RefusalOptions`, for `checkOptionNames`. */
export const REFUSAL_OPTION_NAMES: readonly string[] = ['deadLetterTopic', 'skipRefused']

const rawFormat: Format<Uint8Array | string> = {
  decode: (bytes, start, end) => Buffer.from(bytes.subarray(start, end)),
  encode: (value) => value,
}

/** Validates `options`, and returns the matching properties of a `Destination`. `owner` names the sink in errors. */
export function resolveRefusalOptions(
  { deadLetterTopic, skipRefused = false }: RefusalOptions,
  owner: string,
): Pick<Destination<unknown>, 'deadLetterSink' | 'skipRefused'> {
  checkOneOf(skipRefused, [true, false], `${owner}'s skipRefused`)
  if (deadLetterTopic === undefined) return { skipRefused }
  if (skipRefused) throw new MillraceError('INVALID_OPTION', `${owner} takes deadLetterTopic or skipRefused, not both`)
  checkTopicName(deadLetterTopic, `${owner}'s deadLetterTopic`)
  return { deadLetterSink: createDeadLetterSink(deadLetterTopic) }
}

function createDeadLetterSink(topic: string): Sink<RefusedRecord> {
  const createSink = (operatorId = ''): Sink<RefusedRecord> =>
    kafkaSink({
      topic,
      format: rawFormat,
      compression: 'gzip',
      key: ({ key }: RefusedRecord) => key,
      value: ({ value }) => value,
      headers: ({ reason }) => createDeadLetterHeaders({ operatorId, reason }),
    })
  // It names no destination, so the topic is on the cluster of the job's other exactly-once output.
  return {
    ...createSink(),
    commitLog: kafkaCommitLog,
    open: (context) => createSink(context.operatorId).open({ ...context, hasDeadLetters: false }),
  }
}
