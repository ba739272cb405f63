import pLimit from 'p-limit'
import { hasCode } from '../../../core/util/errors.ts'
import type { TopicSettings } from '../client/topic-creation.ts'
import type { Topics } from '../client/topics.ts'
import type { Producer } from '../produce/producer.ts'
import { RecordListWriter } from '../records/record-list.ts'
import type { ChunkedContent, Upload } from './file-index.ts'
import { openTopicProducer } from './topic-producer.ts'

const TOPIC_SETTINGS: TopicSettings = {
  required: { 'cleanup.policy': 'compact' },
  preferred: {
    'segment.bytes': String(16 * 2 ** 20),
    // The active segment is never compacted, and a small job would take hours to fill it.
    'segment.ms': String(60_000),
    'delete.retention.ms': String(10 * 60_000),
    'min.compaction.lag.ms': '0',
    // Tombstones are small, so after state has shrunk they alone would never make the log dirty enough to compact.
    'max.compaction.lag.ms': String(6 * 3_600_000),
    'message.timestamp.type': 'LogAppendTime',
    'unclean.leader.election.enable': 'false',
  },
}
/** With three replicas, a partition for every three brokers uses the disks of all. */
const BROKERS_PER_PARTITION = 3
const MAX_CHUNK_BYTES = 512 * 1024
const MIN_CHUNK_BYTES = 32 * 1024

export function getChunkKey(uploadId: string, chunkIndex: number): string {
  return `${uploadId}/${chunkIndex}`
}

/** An upload whose chunks have not been written. */
export interface UploadPlan extends Upload {
  readonly chunkBytes: number
}

/** Writes and deletes the chunks in a job's data topic. */
export class ChunkWriter {
  /** One write at a time, so that the producer's last batch offset is that of the chunk. */
  private readonly runExclusively = pLimit(1)
  private producer: Promise<Producer> | undefined
  private chunkBytes = MAX_CHUNK_BYTES

  constructor(
    private readonly topics: Topics,
    private readonly topic: string,
  ) {}

  async planUpload(id: string, size: number): Promise<UploadPlan> {
    await this.getProducer()
    const { chunkBytes } = this
    const partition = Math.floor(Math.random() * (this.topics.get(this.topic)?.partitions.length ?? 1))
    return { id, partition, chunkBytes, chunkCount: Math.ceil(size / chunkBytes) }
  }

  /** Returns undefined if the topic's `max.message.bytes` requires smaller chunks, which the next plan then has. */
  async writeChunks(plan: UploadPlan, bytes: Uint8Array): Promise<ChunkedContent | undefined> {
    const { id, partition, chunkBytes } = plan
    const offsets: number[] = []
    try {
      for (let start = 0; start < bytes.length; start += chunkBytes) {
        const chunk = bytes.subarray(start, start + chunkBytes)
        offsets.push(await this.writeRecords(partition, [[getChunkKey(id, offsets.length), chunk]]))
      }
    } catch (error) {
      if (!hasCode(error, 'OUTPUT_REFUSED') || chunkBytes <= MIN_CHUNK_BYTES) throw error
      this.chunkBytes = Math.min(this.chunkBytes, chunkBytes / 2)
      return undefined
    }
    // A broker that reports a duplicate by DUPLICATE_SEQUENCE_NUMBER gives no offset.
    return offsets.includes(-1) ? undefined : { partition, size: bytes.length, chunkBytes, offsets }
  }

  async deleteChunks({ id, partition, chunkCount }: Upload): Promise<void> {
    await this.writeRecords(
      partition,
      Array.from({ length: chunkCount }, (_, chunkIndex) => [getChunkKey(id, chunkIndex), null]),
    )
  }

  /** Returns the base offset of the last batch. */
  private writeRecords(partition: number, records: [key: string, value: Uint8Array | null][]): Promise<number> {
    const { topic } = this
    return this.runExclusively(async () => {
      const list = new RecordListWriter()
      for (const [key, value] of records) list.add(partition, Date.now(), key, value)
      try {
        const producer = await this.getProducer()
        await producer.writeImmediately({ topic, compression: 'none' }, list.take())
        return producer.getLastBatchOffset({ topic, partition })
      } catch (error) {
        // A producer rejects every write after a fatal error.
        this.producer = undefined
        throw error
      }
    })
  }

  private getProducer(): Promise<Producer> {
    const partitionCount = Math.ceil(this.topics.cluster.brokerCount / BROKERS_PER_PARTITION)
    return (this.producer ??= openTopicProducer(this.topics, this.topic, partitionCount, TOPIC_SETTINGS))
  }
}
