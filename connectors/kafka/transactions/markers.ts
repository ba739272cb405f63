import { MillraceError } from '../../../core/util/errors.ts'
import { listOffset } from '../client/offsets.ts'
import { type PartitionOffset, type TopicPartition } from '../client/partitions.ts'
import type { TopicSettings } from '../client/topic-creation.ts'
import type { Topics } from '../client/topics.ts'
import { readRange } from '../fetch/read-range.ts'
import { Producer } from '../produce/producer.ts'
import type { Batch } from '../records/batch.ts'
import { readTransactionOutcome, type TransactionOutcome } from '../records/committed.ts'
import { RecordCursor } from '../records/cursor.ts'
import { BatchField, Attribute } from '../records/layout.ts'
import { RecordListWriter, type HeaderEntry, type Payload } from '../records/record-list.ts'

/** Small segments let compaction keep the topic short at a hundred commits a second. */
export const MARKER_TOPIC_SETTINGS: TopicSettings = {
  required: { 'cleanup.policy': 'compact' },
  preferred: {
    'segment.bytes': String(4 * 1024 * 1024),
    'delete.retention.ms': String(10 * 60_000),
    'min.compaction.lag.ms': String(60_000),
    // The compaction lag counts from record timestamps, which must not depend on the job's wall clock.
    'message.timestamp.type': 'LogAppendTime',
    'unclean.leader.election.enable': 'false',
  },
}

/** `offset` is the base offset of the last batch that a transaction wrote to the partition. */
export interface WrittenPartition extends PartitionOffset {
  readonly topicId: string
}

export interface TransactionSummary {
  /** The output partitions of the transaction. */
  readonly partitions: WrittenPartition[]
  /** The topics that the next transaction may write to without registering them. */
  readonly topics: string[]
}

export interface Marker {
  readonly value: string | undefined
  readonly producerId: number
  readonly epoch: number
  readonly offset: number
  /** Undefined in a format 1 marker. */
  readonly summary: TransactionSummary | undefined
}

/** What the marker topic holds for one transactional id, from its newest committed marker on. */
export interface MarkerLogTail {
  committed?: Marker
  /** A newer marker that no control batch follows. */
  pending?: Marker
  /** Every topic that a transaction after `committed` can have written to. */
  readonly topics: Set<string>
  /** The partitions of a commit whose repair began and was not confirmed. */
  unconfirmedRepair?: WrittenPartition[]
}

type EncodedTopic = [name: string, topicId: string, offsets: [partition: number, offset: number][]]

const SUMMARY_HEADER = 'millrace-transaction'
const FORMAT_VERSION = 2
const MAX_UNCOMPRESSED_BYTES = 64 * 1024
const NO_PRODUCER = { producerId: -1, epoch: -1, transactionalId: null }
const INITIAL_WINDOW_OFFSETS = 64
const BATCHES_PER_WINDOW = 2048

/**
 * The records of one transactional id in the marker topic. A marker is written in its transaction, under `key`.
 * Topic registrations and repair records must survive an abort, so they are written outside it, under derived keys.
 */
export class MarkerLog {
  private readonly topicKeyPrefix: string
  private readonly repairKey: string

  constructor(
    private readonly topics: Topics,
    readonly origin: TopicPartition,
    private readonly key: string,
  ) {
    this.topicKeyPrefix = `${key} topic `
    this.repairKey = `${key} repair`
  }

  writeMarker(producer: Producer, value: string, summary: TransactionSummary): Promise<void> {
    return this.append(producer, [[this.key, value, [[SUMMARY_HEADER, encodeSummary(summary)]]]])
  }

  /** Precedes the first write to a topic: the coordinator does not keep the partitions of an ended transaction. */
  registerTopics(names: string[]): Promise<void> {
    const value = JSON.stringify({ version: FORMAT_VERSION })
    return this.append(
      new Producer(this.topics, NO_PRODUCER),
      names.map((name) => [this.topicKeyPrefix + name, value]),
    )
  }

  /** Records that a commit on `partitions` is being repaired, or with `null` that its repair has been verified. */
  writeRepair(partitions: WrittenPartition[] | null): Promise<void> {
    const value = partitions && encodeSummary({ partitions, topics: [] })
    return this.append(new Producer(this.topics, NO_PRODUCER), [[this.repairKey, value]])
  }

  /**
   * Reads backwards from the high watermark, and so sees each transaction's control batch before its records. Unlike a
   * `read_committed` consumer, it need not wait for open transactions.
   */
  async readTail(): Promise<MarkerLogTail> {
    const tail: MarkerLogTail = { topics: new Set() }
    const outcomes = new Map<number, TransactionOutcome | undefined>()
    let repairValue: Buffer | null | undefined
    for await (const batch of this.readBackwards()) {
      const producerId = batch.readInt64Field(BatchField.producerId)
      if (batch.attributes & Attribute.control) {
        outcomes.set(producerId, readTransactionOutcome(batch))
        continue
      }
      let marker: Marker | undefined
      for (const record = new RecordCursor().open(batch); record.next();) {
        const key = record.getKey()?.toString()
        if (key === this.key) marker = decodeMarker(record, batch)
        else if (key === this.repairKey && repairValue === undefined) repairValue = record.getValue()
        else if (key?.startsWith(this.topicKeyPrefix)) tail.topics.add(key.slice(this.topicKeyPrefix.length))
      }
      if (!marker) continue
      if (!(batch.attributes & Attribute.transactional) || outcomes.get(producerId) === 'commit') {
        tail.committed = marker
        break
      }
      if (!outcomes.has(producerId)) tail.pending ??= marker
    }
    for (const topic of tail.committed?.summary?.topics ?? []) tail.topics.add(topic)
    if (repairValue) tail.unconfirmedRepair = decodeSummary(repairValue).partitions
    return tail
  }

  private async append(
    producer: Producer,
    records: [key: string, value: Payload, headers?: HeaderEntry[]][],
  ): Promise<void> {
    const { topic, partition } = this.origin
    const list = new RecordListWriter()
    for (const [key, value, headers] of records) list.add(partition, Date.now(), key, value, headers)
    const compression = list.size > MAX_UNCOMPRESSED_BYTES ? 'gzip' : 'none'
    await Promise.all([producer.write({ topic, compression }, list.take()), producer.flush()])
  }

  private async *readBackwards(): AsyncGenerator<Batch> {
    const { topics, origin } = this
    const [start, end] = await Promise.all([
      listOffset(topics, origin, 'start'),
      listOffset(topics, origin, 'highWatermark'),
    ])
    for (let to = end, windowOffsets = INITIAL_WINDOW_OFFSETS; to > start;) {
      const from = Math.max(to - windowOffsets, start)
      const batches = await readRange(topics, origin, from, to)
      // Compaction leaves wide gaps between offsets.
      if (batches.length < BATCHES_PER_WINDOW) windowOffsets *= 4
      to = Math.min(from, batches[0]?.baseOffset ?? from)
      yield* batches.reverse()
    }
  }
}

function decodeMarker(record: RecordCursor, batch: Batch): Marker {
  const producerId = batch.readInt64Field(BatchField.producerId)
  const epoch = batch.bytes.readInt16BE(batch.start + BatchField.producerEpoch)
  const header = record.getHeaders().find(([name]) => name === SUMMARY_HEADER)?.[1]
  const summary = header ? decodeSummary(header) : undefined
  return { value: record.getValue()?.toString(), producerId, epoch, offset: record.offset, summary }
}

function encodeSummary({ partitions, topics }: TransactionSummary): string {
  const written = Array.from(
    Map.groupBy(partitions, ({ topic }) => topic),
    ([name, group]): EncodedTopic => [
      name,
      group[0]!.topicId,
      group.map(({ partition, offset }) => [partition, offset]),
    ],
  )
  return JSON.stringify({ version: FORMAT_VERSION, written, topics })
}

function decodeSummary(bytes: Buffer): TransactionSummary {
  const encoded = JSON.parse(bytes.toString()) as { version: number; written: EncodedTopic[]; topics: string[] }
  if (encoded.version > FORMAT_VERSION) {
    throw new MillraceError(
      'CHECKPOINT_TOO_NEW',
      `The marker topic has a record of format ${encoded.version}, and this release reads up to ${FORMAT_VERSION}. Upgrade Millrace`,
    )
  }
  const partitions = encoded.written.flatMap(([topic, topicId, offsets]) =>
    offsets.map(([partition, offset]) => ({ topic, topicId, partition, offset })),
  )
  return { partitions, topics: encoded.topics }
}
