import { READ_UNCOMMITTED } from '../client/apis/records.ts'
import { hasKafkaCode, KafkaErrorCode } from '../client/errors.ts'
import { listOffset } from '../client/offsets.ts'
import type { Topics } from '../client/topics.ts'
import { fetchRange } from '../fetch/read-range.ts'
import { RecordCursor } from '../records/cursor.ts'
import { getChunkKey } from './chunk-writer.ts'
import type { ChunkedContent } from './file-index.ts'

/** A restore reads each key group from every layer in turn, so the cache holds a chunk for each of 64 layers. */
const MAX_CACHED_CHUNKS = 64
const CACHE_IDLE_MS = 1000

/** Reads ranges of files from a job's data topic. It caches chunks, since consecutive ranges overlap in them. */
export class ChunkReader {
  /** In order of use, by chunk key. */
  private readonly cache = new Map<string, Promise<Buffer | undefined>>()
  private readonly idleTimer = setTimeout(() => this.cache.clear(), CACHE_IDLE_MS).unref()
  /** The last known high watermark of each partition. */
  private readonly endOffsets = new Map<number, number>()

  constructor(
    private readonly topics: Topics,
    readonly topic: string,
  ) {}

  /** Returns the bytes `[start, end)` of a file, or undefined if one of their chunks is not in the topic. */
  async readRange(uploadId: string, content: ChunkedContent, start: number, end: number): Promise<Buffer | undefined> {
    const result = Buffer.allocUnsafeSlow(end - start)
    for (let position = start; position < end;) {
      const chunkIndex = Math.floor(position / content.chunkBytes)
      const chunk = await this.getChunk(
        getChunkKey(uploadId, chunkIndex),
        content.partition,
        content.offsets[chunkIndex]!,
      )
      const copiedBytes = chunk?.copy(result, position - start, position % content.chunkBytes)
      if (!copiedBytes) return undefined
      position += copiedBytes
    }
    return result
  }

  private getChunk(key: string, partition: number, offset: number): Promise<Buffer | undefined> {
    const { cache } = this
    const chunk = cache.get(key) ?? this.fetchChunk(key, partition, offset)
    cache.delete(key)
    cache.set(key, chunk)
    if (cache.size > MAX_CACHED_CHUNKS) cache.delete(cache.keys().next().value!)
    this.idleTimer.refresh()
    return chunk
  }

  private async fetchChunk(key: string, partition: number, offset: number): Promise<Buffer | undefined> {
    const { topics, topic } = this
    const origin = { topic, partition }
    // A fetch at the end of the log would wait for records, as in a topic that was deleted and created again.
    if (offset >= (this.endOffsets.get(partition) ?? 0)) {
      const [info] = topics.get(topic) ? [topics.get(topic)] : await topics.require([topic])
      const endOffset = partition < info!.partitions.length ? await listOffset(topics, origin, 'highWatermark') : 0
      this.endOffsets.set(partition, endOffset)
      if (offset >= endOffset) return undefined
    }
    try {
      for await (const [batch] of fetchRange(topics, origin, offset, offset + 1, READ_UNCOMMITTED)) {
        const record = batch && new RecordCursor().open(batch)
        if (record?.next() && record.getKey()?.toString() === key) return record.getValue() ?? undefined
      }
    } catch (error) {
      if (!hasKafkaCode(error, KafkaErrorCode.OFFSET_OUT_OF_RANGE)) throw error
    }
    return undefined
  }
}
