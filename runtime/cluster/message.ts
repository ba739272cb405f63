import { decodeValue, encodeValue, ValueDecoder, ValueEncoder } from '../../state/codec/index.ts'
import { ByteWriter, type ByteReader } from '../../core/util/bytes.ts'
import { MillraceError } from '../../core/util/errors.ts'
import { METADATA_PER_RECORD, type Batch } from '../exchange/batch.ts'
import type { RelayedFailure } from '../failures/failure-relay.ts'
import { restoreProgress, type Progress } from '../time/progress.ts'

// A message is: the format version, the record count, the input, the sender and the progress, then origins, keys,
// values and record metadata. Each metadata field is a delta from the same field of the previous record, which is
// usually one byte.

/** Format 2 differs only in having no `RawJson` values, and format 1 also in the fields of the progress. */
const FORMAT_VERSION = 3
const MIN_FORMAT_VERSION = 1
/** The first byte of a message that holds one `RelayedFailure`, in its format 1, in place of a batch. */
const FAILURE_TAG = 0x81
/** Well below the megabyte that a broker takes by default. */
const MAX_MESSAGE_BYTES = 512 * 1024
const ZERO_DELTA_TAG = 0
const DOUBLE_TAG = 1
const MAX_DELTA = 2 ** 40

/** A batch that is sent through a repartition topic. */
export interface Message {
  /** The index of the destination among the repartitioned inputs of the receiving operator. */
  readonly input: number
  readonly sender: number
  readonly batch: Batch
}

const scratch = new ByteWriter()

/**
 * Calls `send` with one message or, for a large batch, several. The bytes are valid during the call. All but the last
 * carry `previousProgress`.
 */
export function encodeMessages(message: Message, previousProgress: Progress, send: (bytes: Buffer) => void): void {
  const { batch } = message
  const count = batch.values.length
  const bytes = encodeMessage(message)
  if (bytes.length <= MAX_MESSAGE_BYTES || count <= 1) return send(bytes)
  const size = Math.max(1, Math.floor((count * MAX_MESSAGE_BYTES) / (2 * bytes.length)))
  for (let from = 0; from < count; from += size) {
    const progress = from + size < count ? previousProgress : batch.progress
    encodeMessages({ ...message, batch: sliceBatch(batch, from, from + size, progress) }, previousProgress, send)
  }
}

export function decodeMessage(bytes: Buffer): Message {
  const decoder = new ValueDecoder(bytes)
  const count = readRecordCount(decoder)
  const input = decoder.varint()
  const sender = decoder.varint()
  const [progress, origins, keys, values] = decoder.read() as [Progress, Batch['origins'], Batch['keys'], unknown[]]
  const recordMetadata = readRecordMetadata(decoder, count)
  return { input, sender, batch: { values, keys, recordMetadata, origins, progress: restoreProgress(progress) } }
}

export function encodeFailure(failure: RelayedFailure): Buffer {
  return Buffer.concat([Buffer.of(FAILURE_TAG), encodeValue(failure)])
}

/** Whether `decodeFailure` reads the message, and not `decodeMessage`. */
export function isFailure(bytes: Buffer): boolean {
  return bytes[0] === FAILURE_TAG
}

export function decodeFailure(bytes: Buffer): RelayedFailure {
  return decodeValue(bytes.subarray(1)) as RelayedFailure
}

/** False if the message carries only progress. */
export function containsRecords(bytes: Buffer): boolean {
  return isFailure(bytes) || readRecordCount(new ValueDecoder(bytes)) > 0
}

function encodeMessage({ input, sender, batch }: Message): Buffer {
  scratch.length = 0
  for (const number of [FORMAT_VERSION, batch.values.length, input, sender]) scratch.varint(number)
  new ValueEncoder(scratch).write([batch.progress, batch.origins, batch.keys, batch.values])
  writeRecordMetadata(scratch, batch.recordMetadata)
  return scratch.view()
}

function readRecordCount(reader: ByteReader): number {
  if (reader.buffer[0]! >= MIN_FORMAT_VERSION && reader.buffer[0]! <= FORMAT_VERSION)
    return (reader.byte(), reader.varint())
  throw new MillraceError(
    'CORRUPT_INPUT',
    'A repartition topic holds a record that this version of Millrace did not write. Run one version on all members, ' +
      'and let nothing else write there',
  )
}

function writeRecordMetadata(out: ByteWriter, recordMetadata: Float64Array): void {
  for (let index = 0; index < recordMetadata.length; index++) {
    const value = recordMetadata[index]!
    const previous = index < METADATA_PER_RECORD ? 0 : recordMetadata[index - METADATA_PER_RECORD]!
    const delta = value - previous
    if (delta === 0 || Object.is(value, previous)) out.byte(ZERO_DELTA_TAG)
    else if (Number.isInteger(delta) && Math.abs(delta) < MAX_DELTA && previous + delta === value) {
      out.varint(delta > 0 ? 2 * delta : 1 - 2 * delta)
    } else {
      out.byte(DOUBLE_TAG)
      out.double(value)
    }
  }
}

function readRecordMetadata(reader: ByteReader, count: number): Float64Array {
  const recordMetadata = new Float64Array(count * METADATA_PER_RECORD)
  for (let index = 0; index < recordMetadata.length; index++) {
    const previous = index < METADATA_PER_RECORD ? 0 : recordMetadata[index - METADATA_PER_RECORD]!
    const code = reader.varint()
    if (code === DOUBLE_TAG) recordMetadata[index] = reader.double()
    else recordMetadata[index] = previous + (code & 1 ? (1 - code) / 2 : code / 2)
  }
  return recordMetadata
}

function sliceBatch(
  { values, keys, recordMetadata, origins }: Batch,
  from: number,
  to: number,
  progress: Progress,
): Batch {
  const runs = origins.filter(({ start }, index) => start < to && (origins[index + 1]?.start ?? Infinity) > from)
  return {
    values: values.slice(from, to),
    keys: keys.slice(from, to),
    recordMetadata: recordMetadata.subarray(from * METADATA_PER_RECORD, to * METADATA_PER_RECORD),
    origins: runs.map(({ start, origin }) => ({ start: Math.max(start - from, 0), origin })),
    progress,
  }
}
