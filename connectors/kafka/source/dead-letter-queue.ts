import type { DeadLetterQueue, FailedRecord } from '../../../core/spi/dead-letters.ts'
import type { SinkWriter } from '../../../core/spi/sink.ts'
import { hasCode } from '../../../core/util/errors.ts'
import { READ_UNCOMMITTED } from '../client/apis/records.ts'
import { Cluster } from '../client/cluster.ts'
import { hasKafkaCode, KafkaErrorCode } from '../client/errors.ts'
import { getSourcePartitionName, withOwnCluster } from '../client/own-cluster.ts'
import { parsePartitionName, type TopicPartition } from '../client/partitions.ts'
import { Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import type { Batch } from '../records/batch.ts'
import { RecordCursor } from '../records/cursor.ts'
import { DeadLetterWriter } from './dead-letters.ts'
import type { SourceConfig } from './options.ts'

/** Returns undefined if the source has no `deadLetterTopic`. */
export function createDeadLetterQueue(config: SourceConfig): DeadLetterQueue | undefined {
  const { topics, kafka, deadLetterTopic, maxBatchBytes } = config
  if (deadLetterTopic === undefined) return undefined
  return {
    destination: deadLetterTopic,
    hasPartition(name) {
      const origin = parsePartitionName(name)
      if (!origin || getSourcePartitionName(origin, kafka) !== name) return false
      return Array.isArray(topics) ? topics.includes(origin.topic) : topics.test(origin.topic)
    },
    open: (context) =>
      Cluster.connect(
        withOwnCluster(context, kafka),
        async (cluster) =>
          new FailedRecordWriter(
            new Topics(cluster),
            new DeadLetterWriter(deadLetterTopic, kafka, context),
            maxBatchBytes,
          ),
      ),
  }
}

/** Fetches failed records again by offset, so that the normal path retains no bytes, and writes them as dead letters. */
class FailedRecordWriter implements SinkWriter<FailedRecord> {
  private readonly pending: FailedRecord[] = []
  private readonly cursor = new RecordCursor()

  constructor(
    private readonly topics: Topics,
    private readonly letters: DeadLetterWriter,
    private readonly maxBatchBytes: number,
  ) {}

  readonly write = (failure: FailedRecord): void => void this.pending.push(failure)

  async flush(): Promise<void> {
    const failuresByPartition = Map.groupBy(this.pending.splice(0), ({ partition }) => partition)
    await Promise.all(
      failuresByPartition.entries().map(([name, failures]) => this.copyRecords(parsePartitionName(name)!, failures)),
    )
  }

  close(): void {
    this.topics.cluster.close()
  }

  private async copyRecords(origin: TopicPartition, failures: FailedRecord[]): Promise<void> {
    // The next failure is last.
    failures.sort((a, b) => b.position - a.position)
    while (failures.length > 0) {
      const { position } = failures.at(-1)!
      for (const batch of await this.fetchBatches(origin, position, failures[0]!.position + 1))
        this.copyFromBatch(origin, batch, failures)
      if (failures.at(-1)?.position === position) this.letters.addFailure(origin, failures.pop()!, undefined)
      this.letters.flush()
    }
  }

  /** Removes the failures up to the end of `batch` from `failures`. */
  private copyFromBatch(origin: TopicPartition, batch: Batch, failures: FailedRecord[]): void {
    const { cursor, letters } = this
    const getNextPosition = (): number => failures.at(-1)?.position ?? Infinity
    if (getNextPosition() >= batch.nextOffset) return
    for (cursor.open(batch, this.maxBatchBytes); getNextPosition() < batch.nextOffset && cursor.next();) {
      // Compaction may have removed a record.
      while (getNextPosition() <= cursor.offset) {
        const failure = failures.pop()!
        letters.addFailure(origin, failure, failure.position === cursor.offset ? cursor : undefined)
      }
    }
    cursor.close()
  }

  /** Returns the batches of one fetch, or none if retention has removed the offset `from` or the topic is deleted. */
  private async fetchBatches(origin: TopicPartition, from: number, to: number): Promise<Batch[]> {
    try {
      for await (const batches of fetchRange(this.topics, origin, from, to, READ_UNCOMMITTED)) return batches
    } catch (error) {
      if (!hasKafkaCode(error, KafkaErrorCode.OFFSET_OUT_OF_RANGE) && !hasCode(error, 'NOT_FOUND')) throw error
    }
    return []
  }
}
