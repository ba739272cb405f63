import { MillraceError } from '../../../core/util/errors.ts'
import { READ_UNCOMMITTED } from '../client/apis/records.ts'
import { checkErrorCode, KafkaErrorCode } from '../client/errors.ts'
import { describePartition, requireEntry, type TopicPartition } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import { splitBatches, type Batch } from '../records/batch.ts'
import { loadBatchCodecs } from '../records/codecs/index.ts'
import { filterCommittedBatches, type AbortedTransaction } from '../records/committed.ts'
import { FetchSize } from './fetch-size.ts'
import { createFetchRequest, selectFetchApi } from './session.ts'

const MAX_FETCH_BYTES = 256 * 1024
const FETCH_GROWTH_FACTOR = 2
const MAX_WAIT_MS = 500

/** Returns all batches with offsets in `[from, to)`, including open, aborted and control batches. */
export async function readRange(topics: Topics, origin: TopicPartition, from: number, to: number): Promise<Batch[]> {
  const result: Batch[] = []
  for await (const batches of fetchRange(topics, origin, from, to, READ_UNCOMMITTED)) result.push(...batches)
  return result
}

/**
 * Yields the batches with offsets in `[from, to)`, one fetch at a time. With `READ_COMMITTED`, yields only committed
 * data batches.
 */
export async function* fetchRange(
  topics: Topics,
  origin: TopicPartition,
  from: number,
  to: number,
  isolation: number,
): AsyncGenerator<Batch[]> {
  const fetchSize = new FetchSize(MAX_FETCH_BYTES, FETCH_GROWTH_FACTOR)
  for (let offset = from; offset < to;) {
    const { batches, aborted } = await topics.retryWithLeaders([origin.topic], () =>
      fetchOnce(topics, origin, fetchSize, { offset, to, isolation }),
    )
    const visible = isolation === READ_UNCOMMITTED ? batches : filterCommittedBatches(batches, aborted)
    await loadBatchCodecs(visible)
    yield visible.filter(({ baseOffset }) => baseOffset < to)
    offset = batches.at(-1)!.nextOffset
  }
}

async function fetchOnce(
  topics: Topics,
  origin: TopicPartition,
  fetchSize: FetchSize,
  { offset, to, isolation }: { offset: number; to: number; isolation: number },
): Promise<{ batches: Batch[]; aborted: AbortedTransaction[] }> {
  const { leader, leaderEpoch } = topics.getLeader(origin)
  const partition = { ...origin, topicId: topics.get(origin.topic)!.id }
  const request = createFetchRequest([[partition, { offset, maxBytes: fetchSize.bytes, leaderEpoch }]], isolation)
  const options = { connectionName: 'range', maxWaitMs: MAX_WAIT_MS }
  const response = await topics.cluster.sendTo(
    leader,
    selectFetchApi([partition]),
    { ...request, maxWait: MAX_WAIT_MS },
    options,
  )
  fetchSize.adaptToQuota(response.throttleTime > 0)
  const subject = describePartition(origin)
  const action = `serve ${subject}`
  checkErrorCode(response.error, action)
  const { error, highWatermark, aborted, records } = requireEntry(
    response.topics[0]?.partitions[0],
    response.throttleTime > 0 ? `${subject}: a quota throttles this client for ${response.throttleTime} ms` : subject,
  )
  // A new leader's high watermark may briefly be lower than the previous leader's.
  checkErrorCode(error || (highWatermark < to ? KafkaErrorCode.LEADER_NOT_AVAILABLE : 0), action)
  const batches = splitBatches(origin, records)
  // As when a read from tiered storage has not completed.
  if (batches.length === 0) {
    throw new MillraceError('UNREACHABLE', `Kafka returned no records for ${subject} from offset ${offset} to ${to}`)
  }
  return { batches, aborted }
}
