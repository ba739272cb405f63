import type { CheckpointView } from '../../state/checkpoint-store/committed.ts'
import { raceWithSignal } from '../../core/util/abortable.ts'
import type { RepartitionTopic, RepartitionTopics } from '../../core/spi/cluster.ts'
import { Wakeup } from '../../core/util/wakeup.ts'
import { listRepartitionTopics } from './dataflow.ts'
import type { ClusterGeneration } from './generations.ts'
import { containsRecords } from './message.ts'
import { getRepartitionPosition } from './subtask-checkpoints.ts'

/**
 * Returns an operator whose repartition topic has records that the subtasks' checkpoints have not read, if any.
 * `isMatch` selects the messages that count.
 */
export async function findOperatorWithBacklog(
  { id, dataflow }: ClusterGeneration,
  checkpoints: readonly CheckpointView[],
  openTopics: () => Promise<RepartitionTopics>,
  isMatch: (message: Buffer) => boolean = containsRecords,
): Promise<string | undefined> {
  for (const topic of listRepartitionTopics(dataflow, id)) {
    for (const [subtask, checkpoint] of checkpoints.entries()) {
      const { offset } = getRepartitionPosition(checkpoint, topic, subtask)
      for await (const message of readBacklog(openTopics, topic, subtask, offset)) {
        if (message === undefined || isMatch(message)) return topic.operatorId
      }
    }
  }
  return undefined
}

/**
 * Yields the messages of a partition from `startOffset` to its current end. The last is `undefined` if the remaining
 * offsets are behind an open transaction, which may still commit.
 */
export async function* readBacklog(
  openTopics: () => Promise<RepartitionTopics>,
  topic: RepartitionTopic,
  partition: number,
  startOffset: number,
): AsyncGenerator<Buffer | undefined> {
  const fetched = new Wakeup()
  const failure = new AbortController()
  const topics = await openTopics()
  try {
    const reader = await topics.read(topic, partition, startOffset, {
      wake: fetched.notify,
      fail: (error) => failure.abort(error),
    })
    for (;;) {
      const message = reader.next()
      if (message !== undefined) yield message
      if (reader.offset >= reader.initialEnd) return
      if (message !== undefined) continue
      if (reader.lag === 0) return yield undefined
      await raceWithSignal(fetched.wait(), failure.signal)
    }
  } finally {
    topics.close()
  }
}
