import { unionListState } from '../../core/api/state-descriptors.ts'
import type { RepartitionTopics } from '../../core/spi/cluster.ts'
import { getStateSchema } from '../../state/cells/state-format.ts'
import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { readLists } from '../../state/editing/operator-lists.ts'
import { pushRecords } from '../in-flight/input-queue.ts'
import { getInputQueueId } from '../in-flight/queue-ids.ts'
import { RecordQueue } from '../in-flight/record-queue.ts'
import { dropBatchRecords } from '../in-flight/skipped-records.ts'
import { appendStoredRecords } from '../in-flight/stored-queues.ts'
import { WATERMARK_STATE } from '../operators/definition.ts'
import { readBacklog } from './backlog.ts'
import { isOperatorId, listRepartitionTopics } from './dataflow.ts'
import type { ClusterGeneration } from './generations.ts'
import { containsRecords, decodeMessage, isFailure } from './message.ts'
import { getRepartitionPosition, mergeCheckpoints } from './subtask-checkpoints.ts'

/** Each checkpoint stores what remains of the records, and is copied several times in memory. */
const MAX_BACKLOG_BYTES = 64 * 2 ** 20
const WATERMARK_SCHEMA = getStateSchema(WATERMARK_STATE, unionListState())

/**
 * Merges the checkpoints of all subtasks, with the unread records of the repartition topics as in-flight records. A
 * version of the job with other topics, which cannot drain these, can restore that. Returns the id of an operator whose
 * records cannot be stored, if there is one: it has no id of its own, they exceed `MAX_BACKLOG_BYTES`, or its topic holds
 * a relayed failure.
 */
export async function mergeWithBacklog(
  { id, dataflow }: ClusterGeneration,
  checkpoints: readonly CheckpointView[],
  openTopics: () => Promise<RepartitionTopics>,
): Promise<CheckpointView | string> {
  const merged = mergeCheckpoints(checkpoints, dataflow)
  let { saved } = merged
  let byteCount = 0
  for (const topic of listRepartitionTopics(dataflow, id)) {
    const { operatorId } = topic
    const { ports } = dataflow.queues[topic.position]!
    const watermarks = readLists<number>(saved, { operatorId, schema: WATERMARK_SCHEMA })
    for (const [subtask, checkpoint] of checkpoints.entries()) {
      const { offset, skipped = [] } = getRepartitionPosition(checkpoint, topic, subtask)
      const queues = new Map<string, RecordQueue>()
      try {
        for await (const message of readBacklog(openTopics, topic, subtask, offset)) {
          if (message === undefined || isFailure(message)) return operatorId
          if (!containsRecords(message)) continue
          byteCount += message.length
          if (byteCount > MAX_BACKLOG_BYTES || !isOperatorId(dataflow, operatorId)) return operatorId
          const { input, batch } = decodeMessage(message)
          const partitioning = batch.keys.length > 0 ? 'key' : 'rebalance'
          const queueId = getInputQueueId(operatorId, { partitioning, port: ports[input]! })
          const records = queues.getOrInsertComputed(queueId, () => new RecordQueue())
          pushRecords({ edge: { partitioning }, batch: dropBatchRecords(batch, skipped), nextIndex: 0 }, records)
        }
        const watermark = watermarks.get(subtask)?.[0]
        for (const [queueId, records] of queues) {
          saved = appendStoredRecords(saved, subtask, queueId, {
            segments: records.snapshot(),
            watermark,
            partitionings: dataflow.partitionings,
          })
        }
      } finally {
        for (const records of queues.values()) records.close()
      }
    }
  }
  return { ...merged, saved }
}
