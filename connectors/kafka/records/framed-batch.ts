import { crc32c } from '@node-rs/crc32'
import { writeInt64 } from '../client/wire.ts'
import { Batch } from './batch.ts'
import { loadBatchCodecs } from './codecs/index.ts'
import { RecordCursor } from './cursor.ts'
import { Attribute, BatchField } from './layout.ts'

export interface BatchIdentity {
  readonly producerId: number
  readonly epoch: number
  readonly sequence: number
  readonly transactional: boolean
}

/** A batch that a producer has yet to send, or to send again. */
export interface OutgoingBatch {
  readonly codecId: number
  readonly recordCount: number
  /** The size in bytes, before compression. */
  readonly size: number
  /** Returns the batch as it is sent. */
  build(identity: BatchIdentity): Promise<Buffer>
  /** Returns a cursor over the records. */
  openCursor(): RecordCursor
}

/** A result of `BatchBuilder.frame`. */
export class FramedBatch implements OutgoingBatch {
  readonly codecId: number
  readonly recordCount: number
  private readonly batch: Batch

  constructor(
    bytes: Buffer,
    readonly size: number,
  ) {
    this.batch = new Batch({ topic: '', partition: 0 }, bytes, 0, bytes.length)
    this.codecId = this.batch.codecId
    this.recordCount = this.batch.recordCount
  }

  async build(identity: BatchIdentity): Promise<Buffer> {
    return stampBatch(this.batch.bytes, identity)
  }

  /** Must have resolved before `openCursor` is called. */
  loadCodec(): Promise<void> {
    return loadBatchCodecs([this.batch])
  }

  openCursor(): RecordCursor {
    return new RecordCursor().open(this.batch, this.size)
  }
}

/** Writes the identity and the CRC into a result of `BatchBuilder.frame`, and returns it. */
export function stampBatch(batch: Buffer, { producerId, epoch, sequence, transactional }: BatchIdentity): Buffer {
  const codecId = batch.readInt16BE(BatchField.attributes) & Attribute.codec
  batch.writeInt16BE(codecId | (transactional ? Attribute.transactional : 0), BatchField.attributes)
  writeInt64(batch, producerId, BatchField.producerId)
  batch.writeInt16BE(epoch, BatchField.producerEpoch)
  batch.writeInt32BE(sequence, BatchField.baseSequence)
  batch.writeUInt32BE(crc32c(batch.subarray(BatchField.attributes)), BatchField.crc)
  return batch
}
