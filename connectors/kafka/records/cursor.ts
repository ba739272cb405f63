import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { describePartition } from '../client/partitions.ts'
import type { Batch } from './batch.ts'
import { getLoadedCodec } from './codecs/index.ts'
import { BatchField, Attribute, HEADER_BYTES, MAX_BATCH_BYTES } from './layout.ts'

const NO_BYTES: Buffer = Buffer.alloc(0)
/** The start of a key or value that is null. */
export const ABSENT = -1

/** Iterates over the records of a batch without allocating. Its fields locate the current record in `bytes`. */
export class RecordCursor {
  bytes = NO_BYTES
  offset = 0
  timestamp = 0
  /** The body is the key, the value and the headers, as they are stored. */
  bodyStart = 0
  keyStart = 0
  keyEnd = 0
  valueStart = 0
  valueEnd = 0
  recordEnd = 0
  private batch: Batch | undefined
  private position = 0
  private end = 0
  private remainingCount = 0
  private recordStart = 0
  private headersStart = 0
  private baseOffset = 0
  private nextOffset = 0
  private baseTimestamp = 0
  private usesAppendTime = false

  /** The batch's codec must have been loaded. */
  open(batch: Batch, maxBytes = MAX_BATCH_BYTES): this {
    const compressed = batch.codecId !== 0
    this.batch = batch
    this.bytes = compressed ? decompressBatch(batch, maxBytes) : batch.bytes
    this.recordEnd = compressed ? 0 : batch.start + HEADER_BYTES
    this.end = compressed ? this.bytes.length : batch.end
    this.remainingCount = batch.recordCount
    this.baseOffset = batch.baseOffset
    this.nextOffset = batch.nextOffset
    this.usesAppendTime = (batch.attributes & Attribute.logAppendTime) !== 0
    this.baseTimestamp = batch.readInt64Field(this.usesAppendTime ? BatchField.maxTimestamp : BatchField.baseTimestamp)
    return this
  }

  /** Releases the reference to the batch's memory. */
  close(): void {
    this.batch = undefined
    this.bytes = NO_BYTES
  }

  /** Moves to the next record, if there is one. */
  next(): boolean {
    if (this.remainingCount === 0) {
      if (this.recordEnd !== this.end) throw this.batch!.createCorruptionError('bytes follow its last record')
      return false
    }
    this.remainingCount--
    this.position = this.recordStart = this.recordEnd
    const length = this.readVarint()
    this.recordEnd = this.position + length
    this.position++ // A record's attributes are unused.
    const timestampDelta = this.readVarint()
    const offsetDelta = this.readVarint()
    this.timestamp = this.usesAppendTime ? this.baseTimestamp : this.baseTimestamp + timestampDelta
    this.offset = this.baseOffset + offsetDelta
    this.bodyStart = this.position
    this.keyStart = this.skipField()
    this.keyEnd = this.keyStart === ABSENT ? ABSENT : this.position
    this.valueStart = this.skipField()
    this.valueEnd = this.valueStart === ABSENT ? ABSENT : this.position
    this.headersStart = this.position
    if (!(
      this.position < this.recordEnd &&
      this.recordEnd <= this.end &&
      offsetDelta >= 0 &&
      this.offset < this.nextOffset
    )) {
      throw this.batch!.createCorruptionError('a record exceeds the bounds of the batch')
    }
    return true
  }

  get isAtEnd(): boolean {
    return this.remainingCount === 0 && this.recordEnd === this.end
  }

  /** Makes `next` return the current record again. */
  unreadRecord(): void {
    this.remainingCount++
    this.recordEnd = this.recordStart
  }

  /** Shares the batch's memory, as do `getValue` and `getHeaders`. */
  getKey(): Buffer | null {
    return this.slice(this.keyStart, this.keyEnd)
  }

  getValue(): Buffer | null {
    return this.slice(this.valueStart, this.valueEnd)
  }

  get hasHeaders(): boolean {
    return this.bytes[this.headersStart] !== 0
  }

  getHeaders(): [name: string, value: Buffer | null][] {
    const headers: [string, Buffer | null][] = []
    this.position = this.headersStart
    for (let remainingCount = this.readVarint(); remainingCount > 0; remainingCount--) {
      const name = this.slice(this.skipField(), this.position)
      const value = this.slice(this.skipField(), this.position)
      if (name === null || !(this.position <= this.recordEnd))
        throw this.batch!.createCorruptionError('a header exceeds the bounds of its record')
      headers.push([name.toString(), value])
    }
    return headers
  }

  private slice(start: number, end: number): Buffer | null {
    return start === ABSENT ? null : this.bytes.subarray(start, end)
  }

  /** Skips a length-prefixed field, and returns its start position, or `ABSENT` if it is null. */
  private skipField(): number {
    const length = this.readVarint()
    if (length < 0) return ABSENT
    const start = this.position
    this.position += length
    return start
  }

  /** Reads 0 past the end of `bytes`: callers check their bounds afterwards, once for each record. */
  private readVarint(): number {
    const { bytes, position } = this
    let value = bytes[position]! | 0
    if (value > 0x7f) {
      const high = bytes[position + 1]! | 0
      if (high > 0x7f) return this.readVarlong()
      value = (value & 0x7f) | (high << 7)
      this.position = position + 2
    } else this.position = position + 1
    return (value >> 1) ^ -(value & 1)
  }

  private readVarlong(): number {
    let value = 0
    for (let scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = this.bytes[this.position++] ?? 0
      value += (byte & 0x7f) * scale
      if (byte < 0x80) return value % 2 === 0 ? value / 2 : -(value + 1) / 2
    }
    throw this.batch!.createCorruptionError('it has an unterminated varint')
  }
}

function decompressBatch(batch: Batch, maxBytes: number): Buffer {
  let decompressed: Buffer | undefined
  try {
    decompressed = getLoadedCodec(batch.codecId).decompress(
      batch.bytes.subarray(batch.start + HEADER_BYTES, batch.end),
      maxBytes,
    )
  } catch (error) {
    throw batch.createCorruptionError(`it does not decompress (${getErrorMessage(error)})`)
  }
  if (decompressed && decompressed.length <= maxBytes) return decompressed
  throw new MillraceError(
    'LIMIT_EXCEEDED',
    `The record batch at ${describePartition(batch.origin)}, offset ${batch.baseOffset} decompresses to more than ` +
      `${maxBytes} bytes. If that is intended, raise the source's maxBatchBytes`,
  )
}
