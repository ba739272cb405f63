import { ValueDecoder, ValueEncoder } from '../../state/codec/index.ts'
import { ByteWriter } from '../../core/util/bytes.ts'
import type { Key } from '../../core/spi/state.ts'

// A segment is a run of records in one codec message. Each is a byte of flags, then the fields that the flags name in
// the order below, then the value. Metadata that is absent equals that of the record before.

const HAS_ORIGIN = 1
const HAS_TIME_AND_POSITION = 2
const HAS_KEY = 4
/** The value is not in the bytes. Never set in a checkpoint. */
const IS_REFERENCE = 8

/** The fields of a `Cursor` that travel with a record. */
export interface RecordMetadata {
  origin: string
  timestamp: number
  outputWatermark: number
  position: number
}

export interface QueuedRecord extends RecordMetadata {
  readonly value: unknown
  /** The key on a keyed edge, or the name of a side output. */
  readonly key: Key | undefined
  /** Set if `value` is the emitted object itself, since it cannot be encoded. */
  readonly isReference: boolean
}

export function copyMetadata(source: RecordMetadata, target: RecordMetadata): void {
  target.origin = source.origin
  target.timestamp = source.timestamp
  target.outputWatermark = source.outputWatermark
  target.position = source.position
}

export function createMetadata(): RecordMetadata {
  return { origin: '', timestamp: NaN, outputWatermark: -Infinity, position: 0 }
}

export class SegmentWriter {
  readonly out = new ByteWriter()
  readonly references: unknown[] = []
  recordCount = 0
  private readonly encoder = new ValueEncoder(this.out)
  private readonly previous = createMetadata()

  write(value: unknown, metadata: RecordMetadata, key: Key | undefined, isReference: boolean): void {
    const { out, encoder, previous } = this
    const { origin, timestamp, outputWatermark, position } = metadata
    const hasOrigin = origin !== previous.origin
    const hasTimeAndPosition =
      position !== previous.position ||
      outputWatermark !== previous.outputWatermark ||
      !Object.is(timestamp, previous.timestamp)
    const hasKey = key !== undefined
    out.byte(
      +hasOrigin * HAS_ORIGIN +
        +hasTimeAndPosition * HAS_TIME_AND_POSITION +
        +hasKey * HAS_KEY +
        +isReference * IS_REFERENCE,
    )
    if (hasOrigin) encoder.write(origin)
    if (hasTimeAndPosition) {
      out.double(timestamp)
      out.double(outputWatermark)
      out.double(position)
    }
    if (hasKey) encoder.write(key)
    if (isReference) this.references.push(value)
    else encoder.writeGraph(value)
    copyMetadata(metadata, previous)
    this.recordCount++
  }
}

export class SegmentReader {
  private readonly decoder: ValueDecoder
  private previous = createMetadata()
  private referenceIndex = 0

  constructor(
    bytes: Buffer,
    private readonly references: readonly unknown[],
  ) {
    this.decoder = new ValueDecoder(bytes)
  }

  read(): QueuedRecord {
    const { decoder, previous } = this
    const flags = decoder.byte()
    const isReference = (flags & IS_REFERENCE) !== 0
    const record: QueuedRecord = {
      origin: flags & HAS_ORIGIN ? (decoder.read() as string) : previous.origin,
      timestamp: flags & HAS_TIME_AND_POSITION ? decoder.double() : previous.timestamp,
      outputWatermark: flags & HAS_TIME_AND_POSITION ? decoder.double() : previous.outputWatermark,
      position: flags & HAS_TIME_AND_POSITION ? decoder.double() : previous.position,
      key: flags & HAS_KEY ? (decoder.read() as Key) : undefined,
      value: isReference ? this.references[this.referenceIndex++] : decoder.read(),
      isReference,
    }
    this.previous = record
    return record
  }
}
