import { ByteWriter } from '../../../core/util/bytes.ts'
import type { EncodedRecord } from './batch-builder.ts'
import { getVarintSize, encodeZigzag, writeVarint } from './varint.ts'

// A record list carries encoded records to the producer, which assigns them to batches. An entry is a partition
// (int32), a timestamp (double) and a size (int32), followed by the key, value and headers in the batch format.

export type Payload = Uint8Array | string | null
export type HeaderEntry = readonly [name: string, value: Payload]

/** Leaves the partition to the producer. */
export const ANY_PARTITION = -1

const PREFIX_BYTES = 16
const MAX_RETAINED_BYTES = 4 * 2 ** 20
const MAX_LENGTH_BYTES = 5
/** The length prefix of such a text is a single byte. */
const MAX_SHORT_TEXT_LENGTH = 24

export class RecordListWriter {
  private writer = new ByteWriter()

  get size(): number {
    return this.writer.length
  }

  /** Returns the size of the record. */
  add(partition: number, timestamp: number, key: Payload, value: Payload, headers?: readonly HeaderEntry[]): number {
    const { writer } = this
    const start = writer.length
    writer.reserve(PREFIX_BYTES + getMaxPayloadBytes(key) + getMaxPayloadBytes(value) + 1)
    const { buffer } = writer
    writer.length = putPayload(buffer, putPayload(buffer, start + PREFIX_BYTES, key), value)
    if (headers) writeHeaders(writer, headers)
    else buffer[writer.length++] = 0
    return this.finishEntry(start, partition, timestamp)
  }

  addEncoded(partition: number, { timestamp, bytes, bodyStart, recordEnd }: EncodedRecord): void {
    const { writer } = this
    const start = writer.length
    writer.reserve(PREFIX_BYTES)
    writer.length += PREFIX_BYTES
    writer.raw(bytes, bodyStart, recordEnd)
    this.finishEntry(start, partition, timestamp)
  }

  /** Returns a view of the key, value and headers of an entry. See `remove` for the parameters. */
  getBody(end: number, size: number): Buffer {
    return this.writer.buffer.subarray(end - size, end)
  }

  /** Removes the entry for which `add` returned `size`, and after which this list's size was `end`. */
  remove(end: number, size: number): void {
    const { writer } = this
    writer.buffer.copyWithin(end - size - PREFIX_BYTES, end, writer.length)
    writer.length -= PREFIX_BYTES + size
  }

  /** Returns the entries in a buffer that the caller now owns, and starts a new list. */
  take(): Buffer {
    const taken = this.writer.view()
    // A short list is copied, or the next long one would have to grow a buffer again.
    if (4 * taken.length < this.writer.buffer.length) {
      const copy = Buffer.allocUnsafeSlow(taken.length)
      taken.copy(copy)
      this.clear()
      return copy
    }
    this.writer = new ByteWriter(Math.min(taken.length + (taken.length >> 2), MAX_RETAINED_BYTES))
    return taken
  }

  /** Returns the entries, which are valid until the list changes. */
  view(): Buffer {
    return this.writer.view()
  }

  clear(): void {
    if (this.writer.buffer.length > MAX_RETAINED_BYTES) this.writer = new ByteWriter(MAX_RETAINED_BYTES)
    this.writer.length = 0
  }

  private finishEntry(start: number, partition: number, timestamp: number): number {
    const { writer } = this
    const view = writer.dataView
    const size = writer.length - start - PREFIX_BYTES
    view.setInt32(start, partition, true)
    view.setFloat64(start + 4, timestamp, true)
    view.setInt32(start + 12, size, true)
    return size
  }
}

/** Iterates over a list from `RecordListWriter.take`. */
export class RecordListReader {
  partition = 0
  timestamp = 0
  bodyStart = 0
  recordEnd = 0
  readonly bytes: Buffer
  private readonly view: DataView

  constructor(list: Uint8Array) {
    this.bytes = Buffer.from(list.buffer, list.byteOffset, list.length)
    this.view = new DataView(list.buffer, list.byteOffset, list.length)
  }

  next(): boolean {
    const start = this.recordEnd
    if (start === this.bytes.length) return false
    this.partition = this.view.getInt32(start, true)
    this.timestamp = this.view.getFloat64(start + 4, true)
    this.bodyStart = start + PREFIX_BYTES
    this.recordEnd = this.bodyStart + this.view.getInt32(start + 12, true)
    return true
  }
}

function writeHeaders(writer: ByteWriter, headers: readonly HeaderEntry[]): void {
  writer.varint(encodeZigzag(headers.length))
  for (const header of headers) {
    for (const part of header) {
      writer.reserve(getMaxPayloadBytes(part))
      writer.length = putPayload(writer.buffer, writer.length, part)
    }
  }
}

function getMaxPayloadBytes(payload: Payload): number {
  return MAX_LENGTH_BYTES + (typeof payload === 'string' ? 3 * payload.length : (payload?.length ?? 0))
}

/** Writes the length and the bytes at `position`, and returns their end position. */
function putPayload(buffer: Buffer, position: number, payload: Payload): number {
  if (typeof payload === 'string') return putText(buffer, position, payload)
  if (payload === null) return writeVarint(buffer, position, -1)
  const start = writeVarint(buffer, position, payload.length)
  buffer.set(payload, start)
  return start + payload.length
}

function putText(buffer: Buffer, position: number, text: string): number {
  const { length } = text
  if (length > MAX_SHORT_TEXT_LENGTH || !copyAscii(text, buffer, position + 1)) return putUtf8(buffer, position, text)
  buffer[position] = 2 * length
  return position + 1 + length
}

/** Encodes in place, assuming ASCII, and moves the bytes if the length prefix turns out to be longer. */
function putUtf8(buffer: Buffer, position: number, text: string): number {
  const assumedStart = position + getVarintSize(text.length)
  const size = buffer.write(text, assumedStart)
  const start = position + getVarintSize(size)
  if (start !== assumedStart) buffer.copyWithin(start, assumedStart, assumedStart + size)
  return writeVarint(buffer, position, size) + size
}

/** For short text a loop costs less than the native call. */
function copyAscii(text: string, buffer: Buffer, position: number): boolean {
  let bits = 0
  for (let index = 0; index < text.length; index++) bits |= buffer[position + index] = text.charCodeAt(index)
  return bits < 0x80
}
