import { crc32c } from '@node-rs/crc32'
import { MillraceError } from '../../../core/util/errors.ts'
import { describePartition, type TopicPartition } from '../client/partitions.ts'
import { readInt64 } from '../client/wire.ts'
import { BatchField, Attribute, HEADER_BYTES, MAGIC, PREFIX_BYTES } from './layout.ts'

/** A batch within fetched bytes. */
export class Batch {
  readonly baseOffset: number
  /** The offset after it. Compaction may have removed its last records, or all of them. */
  readonly nextOffset: number
  readonly attributes: number
  readonly recordCount: number

  constructor(
    readonly origin: TopicPartition,
    readonly bytes: Buffer,
    readonly start: number,
    readonly end: number,
  ) {
    this.baseOffset = readInt64(bytes, start + BatchField.baseOffset)
    this.nextOffset = this.baseOffset + bytes.readInt32BE(start + BatchField.lastOffsetDelta) + 1
    this.attributes = bytes.readInt16BE(start + BatchField.attributes)
    this.recordCount = bytes.readInt32BE(start + BatchField.recordCount)
  }

  get size(): number {
    return this.end - this.start
  }

  /** The epoch of the leader that appended it. */
  get leaderEpoch(): number {
    return this.bytes.readInt32BE(this.start + BatchField.leaderEpoch)
  }

  get codecId(): number {
    return this.attributes & Attribute.codec
  }

  readInt64Field(field: number): number {
    return readInt64(this.bytes, this.start + field)
  }

  createCorruptionError(problem: string): MillraceError {
    return createCorruptBatchError(this.origin, this.baseOffset, problem)
  }
}

/**
 * Parses the batches that a fetch returned for one partition, and verifies their CRCs. Ignores a truncated last batch.
 */
export function splitBatches(origin: TopicPartition, bytes: Buffer): Batch[] {
  const batches: Batch[] = []
  for (let start = 0; start + BatchField.magic < bytes.length;) {
    const size = PREFIX_BYTES + bytes.readInt32BE(start + BatchField.length)
    const magic = bytes[start + BatchField.magic]
    if (magic !== MAGIC || size < HEADER_BYTES) {
      const problem =
        magic === MAGIC ? `its size is ${size}` : `it is in message format ${magic}, and only format 2 can be read`
      throw createCorruptBatchError(origin, readInt64(bytes, start), problem)
    }
    if (start + size > bytes.length) break
    batches.push(verifyBatch(new Batch(origin, bytes, start, start + size)))
    start += size
  }
  return batches
}

function verifyBatch(batch: Batch): Batch {
  const { bytes, start, end, baseOffset, nextOffset, recordCount } = batch
  if (crc32c(bytes.subarray(start + BatchField.attributes, end)) !== bytes.readUInt32BE(start + BatchField.crc)) {
    throw batch.createCorruptionError('its CRC does not match')
  }
  if (baseOffset < 0 || nextOffset <= baseOffset || !Number.isSafeInteger(nextOffset) || recordCount < 0) {
    throw batch.createCorruptionError('its offsets or record count are out of range')
  }
  return batch
}

function createCorruptBatchError(origin: TopicPartition, offset: number, problem: string): MillraceError {
  return new MillraceError(
    'CORRUPT_INPUT',
    `The record batch at ${describePartition(origin)}, offset ${offset} is unreadable: ${problem}. ` +
      "Check the broker's log files, and restore the partition from a healthy replica",
  )
}
