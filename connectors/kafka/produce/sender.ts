import { Produce } from '../client/apis/records.ts'
import { BrokerError, KafkaErrorCode, isRetriable } from '../client/errors.ts'
import { groupByTopic, describePartition, matchPartitions } from '../client/partitions.ts'
import type { Topics } from '../client/topics.ts'
import type { ResponseOf } from '../client/wire.ts'
import type { PartitionQueue } from './partition-queue.ts'

export interface ProducerIdentity {
  readonly producerId: number
  readonly epoch: number
  /** Null for a producer that is idempotent only. */
  readonly transactionalId: string | null
}

type PartitionResponse = ResponseOf<typeof Produce>['topics'][number]['partitions'][number]

const MAX_REQUEST_BYTES = 8 * 1024 * 1024
const ACKS_ALL = -1

/**
 * Sends the oldest batch of each queue, without retrying. If any fail, throws a fatal error in preference to a
 * retriable one.
 */
export async function sendHeadBatches(
  topics: Topics,
  identity: ProducerIdentity,
  queues: PartitionQueue[],
): Promise<void> {
  const errors: unknown[] = []
  const byLeader = Map.groupBy(queues, (queue) => {
    try {
      return topics.getLeader(queue).leader
    } catch (error) {
      return void errors.push(error)
    }
  })
  await Promise.all(
    Array.from(byLeader, async ([leader, leaderQueues]) => {
      if (leader === undefined) return
      await sendToLeader(topics, identity, leader, leaderQueues, errors).catch((error: unknown) => errors.push(error))
    }),
  )
  if (errors.length > 0) throw errors.find((failure) => !isRetriable(failure)) ?? errors[0]
}

async function sendToLeader(
  { cluster }: Topics,
  { producerId, epoch, transactionalId }: ProducerIdentity,
  leader: number,
  queues: PartitionQueue[],
  errors: unknown[],
): Promise<void> {
  const transactional = transactionalId !== null
  const selected = selectQueuesForRequest(queues)
  const batches = await Promise.all(
    selected.map(async (queue) => {
      const { topic, partition, sequence, epochBumpCount } = queue
      const records = await queue.seal().build({ producerId, epoch: epoch + epochBumpCount, sequence, transactional })
      return { topic, partition, records }
    }),
  )
  const timeout = Math.ceil(cluster.settings.requestTimeout * 0.8)
  const request = { transactionalId, acks: ACKS_ALL, timeout, topics: groupByTopic(batches, (batch) => batch) }
  const response = await cluster.sendTo(leader, Produce, request)
  const partitionResponses = matchPartitions(selected, response.topics)
  for (const [index, queue] of selected.entries()) {
    try {
      handlePartitionResponse(queue, partitionResponses[index]!, transactional)
    } catch (error) {
      errors.push(error)
    }
  }
}

function selectQueuesForRequest(queues: PartitionQueue[]): PartitionQueue[] {
  let count = 0
  for (let size = 0; count < queues.length && size < MAX_REQUEST_BYTES; count++) size += queues[count]!.seal().size
  return queues.slice(0, count)
}

function handlePartitionResponse(queue: PartitionQueue, response: PartitionResponse, transactional: boolean): void {
  const { error, message, recordErrors, baseOffset } = response
  if (error === 0 || error === KafkaErrorCode.DUPLICATE_SEQUENCE_NUMBER) return queue.acknowledge(baseOffset)
  if (error === KafkaErrorCode.MESSAGE_TOO_LARGE || error === KafkaErrorCode.RECORD_LIST_TOO_LARGE) return queue.split()
  if (
    !transactional &&
    (error === KafkaErrorCode.UNKNOWN_PRODUCER_ID || error === KafkaErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER)
  ) {
    // The broker has lost this producer's state. A non-transactional producer may bump its own epoch (KIP-360).
    queue.epochBumpCount++
    queue.sequence = 0
    return
  }
  const [recordError] = recordErrors
  const failure = new BrokerError(error, `write to ${describePartition(queue)}`, message)
  throw failure.code === 'OUTPUT_REFUSED' && recordError
    ? queue.createRecordError(recordError.message, recordError.index)
    : failure
}
