import { ByteWriter, copyViewBytes } from '../../../core/util/bytes.ts'
import { writeInt64 } from '../client/wire.ts'
import { Batch } from './batch.ts'
import { loadCodec } from './codecs/index.ts'
import { RecordCursor } from './cursor.ts'
import { stampBatch, type BatchIdentity, type OutgoingBatch } from './framed-batch.ts'
import { BatchField, HEADER_BYTES, MAGIC, PREFIX_BYTES } from './layout.ts'
import { writeVarint, getVarintSize } from './varint.ts'
import { ViewCache } from '../../../core/util/view-cache.ts'

/** A record's timestamp, and its key, value and headers as they are stored: `bytes[bodyStart, recordEnd)`. */
export interface EncodedRecord {
  readonly timestamp: number
  readonly bytes: Buffer
  readonly bodyStart: number
  readonly recordEnd: number
}

/** The maximum number of bytes that a batch adds to the body of a record. */
export const RECORD_OVERHEAD_BYTES = 20
/** Up to this size, a loop is faster than a call into native code. */
const MAX_WORD_COPY_BYTES = 256

const sourceViews = new ViewCache()

/** Builds one record batch. */
export class BatchBuilder implements OutgoingBatch {
  recordCount = 0
  private readonly writer: ByteWriter
  private baseTimestamp = 0
  private maxTimestamp = 0

  constructor(
    readonly codecId: number,
    capacity = 0,
  ) {
    this.writer = new ByteWriter(HEADER_BYTES + capacity)
    this.writer.length = HEADER_BYTES
  }

  /** The size in bytes, before compression. */
  get size(): number {
    return this.writer.length
  }

  add({ timestamp, bytes, bodyStart, recordEnd }: EncodedRecord): void {
    const { writer } = this
    if (this.recordCount === 0) this.baseTimestamp = this.maxTimestamp = timestamp
    else if (timestamp > this.maxTimestamp) this.maxTimestamp = timestamp
    const delta = timestamp - this.baseTimestamp
    const size = recordEnd - bodyStart
    writer.reserve(RECORD_OVERHEAD_BYTES + size)
    const { buffer } = writer
    let position = writeVarint(buffer, writer.length, 1 + getVarintSize(delta) + getVarintSize(this.recordCount) + size)
    buffer[position++] = 0
    position = writeVarint(buffer, position, delta)
    position = writeVarint(buffer, position, this.recordCount++)
    writer.length = position + size
    if (size > MAX_WORD_COPY_BYTES) bytes.copy(buffer, position, bodyStart, recordEnd)
    else copyViewBytes(sourceViews.of(bytes), bodyStart, recordEnd, writer.dataView, position)
  }

  /** The batch as it is sent. Valid until the builder is used again. */
  async build(identity: BatchIdentity): Promise<Buffer> {
    return stampBatch(await this.frame(), identity)
  }

  /** As `build`, without the identity and the CRC. */
  async frame(): Promise<Buffer> {
    let batch = this.writeHeader()
    if (this.codecId !== 0) {
      const codec = await loadCodec(this.codecId)
      batch = Buffer.concat([batch.subarray(0, HEADER_BYTES), await codec.compress(batch.subarray(HEADER_BYTES))])
    }
    batch.writeInt32BE(batch.length - PREFIX_BYTES, BatchField.length)
    batch.writeInt16BE(this.codecId, BatchField.attributes)
    return batch
  }

  /** Returns a cursor over the added records. */
  openCursor(): RecordCursor {
    const batch = this.writeHeader()
    return new RecordCursor().open(new Batch({ topic: '', partition: 0 }, batch, 0, batch.length))
  }

  private writeHeader(): Buffer {
    const batch = this.writer.view().fill(0, 0, HEADER_BYTES)
    batch.writeInt32BE(-1, BatchField.leaderEpoch)
    batch[BatchField.magic] = MAGIC
    batch.writeInt32BE(this.recordCount - 1, BatchField.lastOffsetDelta)
    writeInt64(batch, this.baseTimestamp, BatchField.baseTimestamp)
    writeInt64(batch, this.maxTimestamp, BatchField.maxTimestamp)
    batch.writeInt32BE(this.recordCount, BatchField.recordCount)
    return batch
  }
}
