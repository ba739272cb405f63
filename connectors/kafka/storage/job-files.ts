import type { CheckpointStorage } from '../../../core/spi/storage.ts'
import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { Topics } from '../client/topics.ts'
import { getCheckpointTopic } from '../transactions/names.ts'
import { ChunkReader } from './chunk-reader.ts'
import { ChunkWriter } from './chunk-writer.ts'
import type { FileEntry, FileIndex, IndexOperation, OperationResult, Upload } from './file-index.ts'
import { createOperationId, IndexLog } from './index-log.ts'

/** A file up to this size is stored in its index record, which saves round trips. Every client reads those records. */
const MAX_INLINE_BYTES = 8 * 1024
/** An unreferenced upload of this age is taken to be of a crashed client. A live one would only upload again. */
const STALE_UPLOAD_MS = 10 * 60_000
const STALE_UPLOAD_MS_PER_CHUNK = 1000

/** The files of one job, in its index topic and its data topic. */
export class JobFiles implements Omit<CheckpointStorage, 'close'> {
  private readonly indexLog: IndexLog
  private readonly chunkWriter: ChunkWriter
  private readonly chunkReader: ChunkReader
  private isCollecting = false

  constructor(
    private readonly topics: Topics,
    jobName: string,
  ) {
    const dataTopic = getCheckpointTopic(jobName, 'data')
    this.indexLog = new IndexLog(topics, getCheckpointTopic(jobName, 'index'))
    // A broker responds in order on each connection, and a commit must not wait behind the chunks of a compaction.
    const dataTopics = new Topics(topics.cluster.fork())
    this.chunkWriter = new ChunkWriter(dataTopics, dataTopic)
    this.chunkReader = new ChunkReader(dataTopics, dataTopic)
  }

  async create(name: string, bytes: Uint8Array): Promise<boolean> {
    for (;;) {
      const id = createOperationId()
      const content = await this.storeContent(id, bytes)
      const { status } = await this.execute(
        content === undefined
          ? { type: 'abandon', id: createOperationId(), uploadId: id }
          : { type: 'create', id, name, content },
      )
      if (status === 'created' || status === 'exists') return status === 'created'
    }
  }

  async read(name: string, range = { offset: 0, length: Infinity }): Promise<Buffer | undefined> {
    const file = (await this.indexLog.sync()).getFile(name)
    if (!file) return undefined
    const { id, content } = file
    const end = range.offset + range.length
    if (typeof content === 'string') return Buffer.from(content, 'base64').subarray(range.offset, end)
    const { size } = content
    const bytes = await this.chunkReader.readRange(id, content, Math.min(range.offset, size), Math.min(end, size))
    if (bytes) return bytes
    // The file may have been deleted and its chunks compacted since the index was read.
    if ((await this.indexLog.sync()).getFile(name)?.id !== id) return undefined
    throw new MillraceError(
      'CHECKPOINT_DAMAGED',
      `Chunks of the file ${name} are missing from the topic '${this.chunkReader.topic}'. Start from a savepoint ` +
        'with --from-savepoint and --start-fresh',
    )
  }

  async list(directory: string): Promise<string[]> {
    return (await this.indexLog.sync()).listFiles(directory)
  }

  async delete(name: string): Promise<void> {
    await this.execute({ type: 'delete', id: createOperationId(), name })
  }

  /** Returns undefined if the upload must be abandoned and repeated. */
  private async storeContent(id: string, bytes: Uint8Array): Promise<FileEntry['content'] | undefined> {
    if (bytes.length <= MAX_INLINE_BYTES) return Buffer.from(bytes).toString('base64')
    const plan = await this.chunkWriter.planUpload(id, bytes.length)
    await this.indexLog.append([{ type: 'upload', id, partition: plan.partition, chunkCount: plan.chunkCount }])
    return this.chunkWriter.writeChunks(plan, bytes)
  }

  private async execute(operation: IndexOperation): Promise<OperationResult> {
    const { index, ...result } = await this.indexLog.execute(operation)
    if (result.garbage) await this.deleteGarbage(result.garbage)
    if (!this.isCollecting && index.unreferenced.size > 0) void this.collectStaleUploads(index)
    return result
  }

  private async deleteGarbage(upload: Upload): Promise<void> {
    await this.chunkWriter.deleteChunks(upload)
    await this.indexLog.append([{ type: 'release', id: createOperationId(), uploadId: upload.id }])
  }

  /** After an error `isCollecting` stays true, which disables collection in this client. */
  private async collectStaleUploads(index: FileIndex): Promise<void> {
    const { signal, log } = this.topics.cluster
    const stale = [...index.unreferenced.values()].filter(
      ({ timestamp, chunkCount }) =>
        this.indexLog.timestamp - timestamp > STALE_UPLOAD_MS + chunkCount * STALE_UPLOAD_MS_PER_CHUNK,
    )
    this.isCollecting = true
    try {
      for (const { id } of stale) await this.execute({ type: 'abandon', id: createOperationId(), uploadId: id })
      this.isCollecting = false
    } catch (error) {
      if (!signal.aborted) log.warn({ reason: getErrorMessage(error) }, 'Could not delete unused checkpoint chunks')
    }
  }
}
