import { randomBytes } from 'node:crypto'
import pLimit from 'p-limit'
import { getErrorMessage } from '../../../core/util/errors.ts'
import { READ_UNCOMMITTED } from '../client/apis/records.ts'
import { hasKafkaCode, KafkaErrorCode } from '../client/errors.ts'
import { deleteRecordsBefore, listOffset } from '../client/offsets.ts'
import type { TopicPartition } from '../client/partitions.ts'
import type { TopicSettings } from '../client/topic-creation.ts'
import type { Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import type { Producer } from '../produce/producer.ts'
import { RecordCursor } from '../records/cursor.ts'
import { RecordListWriter } from '../records/record-list.ts'
import { FileIndex, type IndexOperation, type OperationResult } from './file-index.ts'
import { createIndexDamageError, encodeIndexRecord, IndexReplayer, type IndexRecord } from './index-replayer.ts'
import { openTopicProducer } from './topic-producer.ts'

/** Retention is unlimited, since only a snapshot makes a record obsolete. Trimming frees whole segments. */
const TOPIC_SETTINGS: TopicSettings = {
  required: { 'cleanup.policy': 'delete', 'retention.ms': '-1', 'retention.bytes': '-1' },
  preferred: {
    'segment.bytes': String(4 * 2 ** 20),
    'message.timestamp.type': 'LogAppendTime',
    'unclean.leader.election.enable': 'false',
  },
}

export function createOperationId(): string {
  return randomBytes(12).toString('base64url')
}

/**
 * One client's replica of a job's `FileIndex`. The topic has one partition, whose order decides every race. Writers
 * append a snapshot at intervals and trim the log, so its length follows the number of live files.
 */
export class IndexLog {
  private readonly origin: TopicPartition
  private readonly runExclusively = pLimit(1)
  /** The operations of this client that have been sent, by id, with their results once they are applied. */
  private readonly results = new Map<string, OperationResult | undefined>()
  private replayer: IndexReplayer | undefined
  private replayedTopicId: string | undefined
  private producer: Promise<Producer> | undefined
  /** The `sync` that has not yet started, which later callers can share. */
  private queuedSync: Promise<FileIndex> | undefined
  private isTrimming = true

  constructor(
    private readonly topics: Topics,
    topic: string,
  ) {
    this.origin = { topic, partition: 0 }
  }

  /** The timestamp of the last applied record. */
  get timestamp(): number {
    return this.replayer?.timestamp ?? 0
  }

  /** Returns the index with every operation that was acknowledged before this call. Creates no topic. */
  sync(): Promise<FileIndex> {
    return (this.queuedSync ??= this.runExclusively(async () => {
      const { topics, origin } = this
      this.queuedSync = undefined
      if (!topics.get(origin.topic)) await topics.cluster.retry(() => topics.refresh([origin.topic]))
      if (!this.replayer && !topics.get(origin.topic)) return new FileIndex()
      const endOffset = await listOffset(topics, origin, 'highWatermark')
      if (endOffset < (this.replayer?.position ?? 0)) {
        // The log was truncated, or the topic was deleted and created again.
        await topics.require([origin.topic])
        this.replayer = undefined
      }
      return this.replayUntil(endOffset)
    }))
  }

  /** Appends `operation`, and replays the log through it. Returns its result, and the index as of then or later. */
  async execute(operation: IndexOperation): Promise<OperationResult & { index: FileIndex }> {
    this.results.set(operation.id, undefined)
    try {
      const batchOffset = await this.append([operation])
      // A fetch returns whole batches, so this includes every record of the last one.
      let index = await this.runExclusively(() => this.replayUntil(batchOffset + 1))
      if (!this.results.get(operation.id)) index = await this.sync()
      const result = this.results.get(operation.id) ?? inferResult(operation, index)
      if (this.replayer?.isSnapshotDue) await this.writeSnapshot(this.replayer)
      return { ...result, index }
    } finally {
      this.results.delete(operation.id)
    }
  }

  /** Resolves when `records` are acknowledged, with the base offset of a batch that is not before the last of them. */
  async append(records: readonly IndexRecord[]): Promise<number> {
    const { topics, origin } = this
    const producer = await (this.producer ??= openTopicProducer(topics, origin.topic, 1, TOPIC_SETTINGS))
    const list = new RecordListWriter()
    for (const record of records) list.add(origin.partition, Date.now(), null, encodeIndexRecord(record))
    await producer.writeImmediately({ topic: origin.topic, compression: 'none' }, list.take())
    return producer.getLastBatchOffset(origin)
  }

  private async replayUntil(endOffset: number): Promise<FileIndex> {
    const { topics, origin } = this
    for (let offset = endOffset; ;) {
      const topicId = topics.get(origin.topic)?.id ?? this.replayedTopicId
      let replayer = this.replayer
      if (!replayer || topicId !== this.replayedTopicId) {
        // In this order, since a snapshot is complete before the log is trimmed.
        const startOffset = await listOffset(topics, origin, 'start')
        offset = await listOffset(topics, origin, 'highWatermark')
        replayer = new IndexReplayer(origin.topic, startOffset, ({ type, id }, result) => {
          // An upload has the id of the creation that follows it.
          if (type !== 'upload' && this.results.has(id)) this.results.set(id, this.results.get(id) ?? result)
        })
      }
      if (!(await this.fetchRecords(replayer, offset)) || (topics.get(origin.topic)?.id ?? topicId) !== topicId) {
        this.replayer = undefined
        continue
      }
      if (!replayer.index)
        throw createIndexDamageError(`Records that the job needs were deleted from the topic '${origin.topic}'`)
      this.replayer = replayer
      this.replayedTopicId = topicId
      return replayer.index
    }
  }

  /** Returns false if the log was trimmed past the replayer's position. */
  private async fetchRecords(replayer: IndexReplayer, endOffset: number): Promise<boolean> {
    const record = new RecordCursor()
    try {
      for await (const batches of fetchRange(
        this.topics,
        this.origin,
        replayer.position,
        endOffset,
        READ_UNCOMMITTED,
      )) {
        for (const batch of batches) {
          for (record.open(batch); record.next();)
            replayer.addRecord(record.offset, record.timestamp, record.getValue()?.toString() ?? '')
        }
      }
      return true
    } catch (error) {
      if (hasKafkaCode(error, KafkaErrorCode.OFFSET_OUT_OF_RANGE)) return false
      throw error
    }
  }

  /** Trims only up to the previous snapshot, so that a client that is slightly behind need not start over. */
  private async writeSnapshot(replayer: IndexReplayer): Promise<void> {
    const { cluster } = this.topics
    const trimOffset = Math.min(replayer.snapshotOffset, replayer.position)
    await this.append(replayer.createSnapshot(createOperationId()))
    if (!this.isTrimming || trimOffset === 0) return
    // Not awaited, since the broker responds only when every live replica has trimmed its log.
    deleteRecordsBefore(this.topics, this.origin, trimOffset).catch((error: unknown) => {
      if (cluster.signal.aborted || hasKafkaCode(error, KafkaErrorCode.OFFSET_OUT_OF_RANGE)) return
      this.isTrimming = false
      cluster.log.warn({}, `${getErrorMessage(error)}. The job continues, but the topic and the restart time will grow`)
    })
  }
}

/** For an operation that a snapshot replaced before this client had read it. Its garbage is collected once stale. */
function inferResult(operation: IndexOperation, index: FileIndex): OperationResult {
  if (operation.type !== 'create') return {}
  const file = index.getFile(operation.name)
  if (!file) return { status: 'abandoned' }
  return { status: file.id === operation.id ? 'created' : 'exists' }
}
