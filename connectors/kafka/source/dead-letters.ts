import type { ConnectorContext } from '../../../core/spi/connector.ts'
import type { FailedRecord } from '../../../core/spi/dead-letters.ts'
import { describeOwnBrokers, getSourcePartitionName } from '../client/own-cluster.ts'
import type { TopicPartition } from '../client/partitions.ts'
import type { KafkaSettings } from '../client/settings.ts'
import { createDeadLetterHeaders } from '../dead-letter-headers.ts'
import type { RecordCursor } from '../records/cursor.ts'
import { ANY_PARTITION, RecordListWriter } from '../records/record-list.ts'
import type { OutputTarget } from '../produce/producer.ts'

/** Writes bad records unchanged to the dead-letter topic, in the job's transaction. */
export class DeadLetterWriter {
  private readonly list = new RecordListWriter()
  private readonly target: OutputTarget
  /** Whether the dead-letter topic may be on another cluster than the source's topics. */
  private readonly isOnOtherCluster: boolean
  private hasWarned = false

  constructor(
    topic: string,
    /** The source's own cluster. */
    private readonly kafka: KafkaSettings | undefined,
    private readonly context: Omit<ConnectorContext<never>, 'state'>,
  ) {
    // Compression makes room for the added headers, and for a record that only fitted its own topic compressed.
    this.target = { topic, compression: 'gzip' }
    const transactionKafka: KafkaSettings | undefined = context.settings.kafkaTransaction
    this.isOnOtherCluster = describeOwnBrokers(kafka) !== describeOwnBrokers(transactionKafka)
    // Exports the counter before the first dead letter, so that an increase from zero is visible.
    context.counter('dead_letters')
  }

  /** Adds a record that could not be decoded. */
  add({ topic, partition }: TopicPartition, record: RecordCursor, reason: string): void {
    this.addFailure(
      { topic, partition },
      { position: record.offset, operatorId: this.context.operatorId, reason },
      record,
    )
    const position = `${getSourcePartitionName({ topic, partition }, this.kafka)}, offset ${record.offset}`
    this.context.reportDeadLetter({ position, reason, destination: this.target.topic })
    if (this.hasWarned) return
    this.hasWarned = true
    const message = `A bad record was written to '${this.target.topic}'. Further ones are not logged`
    this.context.log.warn({ topic, partition, offset: record.offset }, message)
  }

  /** `record` is undefined if its topic no longer has it. The dead letter then has only the added headers. */
  addFailure(
    { topic, partition }: TopicPartition,
    { position, operatorId, reason }: Omit<FailedRecord, 'partition'>,
    record: RecordCursor | undefined,
  ): void {
    const addedHeaders = createDeadLetterHeaders({
      origin: { topic, partition, offset: position },
      sourceId: this.isOnOtherCluster ? this.context.operatorId : undefined,
      operatorId,
      reason,
      isRecordDeleted: record === undefined,
    })
    const originalHeaders = record?.getHeaders().filter(([name]) => !Object.hasOwn(addedHeaders, name)) ?? []
    this.list.add(ANY_PARTITION, Date.now(), record?.getKey() ?? null, record?.getValue() ?? null, [
      ...originalHeaders,
      ...Object.entries(addedHeaders),
    ])
  }

  flush(): void {
    if (this.list.size > 0) this.context.transaction.send({ target: this.target, bytes: this.list.take() })
  }
}
