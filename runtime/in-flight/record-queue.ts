import { COMPRESSORS } from '../../state/checkpoint-store/files/compression.ts'
import { asBuffer } from '../../state/codec/binary.ts'
import { getKeyGroup } from '../../state/key-groups.ts'
import { copyBytes } from '../../core/util/bytes.ts'
import type { Key } from '../../core/spi/state.ts'
import { SegmentReader, SegmentWriter, type QueuedRecord, type RecordMetadata } from './segment.ts'
import { SpillFile } from './spill-file.ts'

/** Just below a power of two, since the buffer of a segment grows by doubling. */
const MAX_SEGMENT_BYTES = 500_000
/** Segments that are added to a queue of this size are compressed. */
const MAX_UNCOMPRESSED_BYTES = 4 * 2 ** 20
/** Segments that are added to a queue of this size go to a temporary file. */
const MAX_MEMORY_BYTES = 16 * 2 ** 20

/** A barrier waits until a queue's `byteCount` is below this, since a snapshot is copied several times in memory. */
const MAX_STORED_BYTES = 16 * 2 ** 20

/** A segment in a checkpoint. */
export interface StoredSegment {
  /** Compressed with zstd. */
  readonly bytes: Uint8Array
  readonly recordCount: number
  /** The number of leading records that have been processed. */
  readonly readCount: number
  /** The first and last key group whose records count, if a rescale gave the segment to several subtasks. */
  readonly keyGroups?: readonly [number, number]
  /** The watermark that the keys of its records have seen, if a rescale merged the input of several subtasks. */
  readonly watermark?: number
}

interface Segment extends Pick<StoredSegment, 'recordCount' | 'keyGroups' | 'watermark'> {
  readonly readBytes: () => Uint8Array
  readonly isCompressed: boolean
  readonly isRestored: boolean
  /** What it adds to the queue's `byteCount`. */
  readonly byteCount: number
  readonly references: readonly unknown[]
  readCount: number
}

/** A FIFO queue of encoded records, whose memory is bounded by compressing it and spilling it to disk. */
export class RecordQueue {
  /** Includes restored records of other subtasks' key groups, until `peek` has skipped them. */
  length = 0
  /** Records that are held by reference. */
  referenceCount = 0
  private readonly segments: Segment[] = []
  private readonly spillFile = new SpillFile()
  private segmentBytes = 0
  private writer: SegmentWriter | undefined
  private reader: SegmentReader | undefined
  private head: QueuedRecord | undefined

  /** Encoded size, less that of restored segments. */
  get byteCount(): number {
    return this.segmentBytes + (this.writer?.out.length ?? 0)
  }

  get isStorable(): boolean {
    return this.referenceCount === 0 && this.byteCount < MAX_STORED_BYTES
  }

  get hasRestoredRecords(): boolean {
    return this.segments[0]?.isRestored === true
  }

  /** Encodes `value` at once, unless `isReference` is set. */
  push(value: unknown, metadata: RecordMetadata, key?: Key, isReference = false): void {
    const writer = (this.writer ??= new SegmentWriter())
    writer.write(value, metadata, key, isReference)
    this.length++
    if (isReference) this.referenceCount++
    if (writer.out.length >= MAX_SEGMENT_BYTES) this.sealSegment()
  }

  peek(): QueuedRecord | undefined {
    while (this.head === undefined && this.length > 0) {
      if (this.segments.length === 0) this.sealSegment()
      const segment = this.segments[0]!
      const record = (this.reader ??= openSegment(segment)).read()
      if (!isInKeyGroups(record, segment)) this.advance()
      // A stored watermark is that of another run, and perhaps of another subtask.
      else this.head = segment.isRestored ? { ...record, outputWatermark: -Infinity } : record
    }
    return this.head
  }

  /** The `watermark` of the next record's segment, or -Infinity. */
  peekSegmentWatermark(): number {
    this.peek()
    return this.segments[0]?.watermark ?? -Infinity
  }

  shift(): QueuedRecord | undefined {
    const record = this.peek()
    if (record === undefined) return undefined
    if (record.isReference) this.referenceCount--
    this.advance()
    return record
  }

  /** Requires a `referenceCount` of 0. The queue keeps its records. */
  snapshot(): StoredSegment[] {
    this.sealSegment()
    return this.segments.map(({ readBytes, isCompressed, recordCount, readCount, keyGroups, watermark }) => ({
      bytes: isCompressed ? readBytes() : compressBytes(readBytes()),
      recordCount,
      readCount,
      keyGroups,
      watermark,
    }))
  }

  snapshotAndClose(): StoredSegment[] {
    try {
      return this.snapshot()
    } finally {
      this.close()
    }
  }

  /** Call before the first `push`. */
  restore(segments: readonly StoredSegment[]): void {
    for (const { bytes, ...counts } of segments) {
      const readBytes = retainBytes(bytes)
      this.segments.push({ ...counts, readBytes, isCompressed: true, isRestored: true, byteCount: 0, references: [] })
      this.length += counts.recordCount - counts.readCount
    }
  }

  close(): void {
    this.spillFile.close()
  }

  private advance(): void {
    const segment = this.segments[0]!
    this.head = undefined
    this.length--
    if (++segment.readCount < segment.recordCount) return
    this.segments.shift()
    this.segmentBytes -= segment.byteCount
    this.reader = undefined
    if (this.segments.length === 0) this.spillFile.close()
  }

  private sealSegment(): void {
    if (this.writer === undefined) return
    const { out, recordCount, references } = this.writer
    this.writer = undefined
    const isCompressed = this.segmentBytes >= MAX_UNCOMPRESSED_BYTES
    const bytes = isCompressed ? compressBytes(out.view()) : out.view()
    this.segments.push({
      readBytes: this.segmentBytes < MAX_MEMORY_BYTES ? retainBytes(bytes) : this.spillFile.append(bytes),
      isCompressed,
      isRestored: false,
      byteCount: bytes.length,
      references,
      recordCount,
      readCount: 0,
    })
    this.segmentBytes += bytes.length
  }
}

/** The result is copied, since zlib returns a view of a larger buffer. */
function compressBytes(bytes: Uint8Array): Uint8Array {
  return copyBytes(COMPRESSORS.zstd.compress(bytes))
}

/** A function of its own, so that the closure retains nothing but `bytes`. */
function retainBytes(bytes: Uint8Array): () => Uint8Array {
  return () => bytes
}

function openSegment({ readBytes, isCompressed, references, readCount }: Segment): SegmentReader {
  const reader = new SegmentReader(
    asBuffer(isCompressed ? COMPRESSORS.zstd.decompress(readBytes()) : readBytes()),
    references,
  )
  for (let index = 0; index < readCount; index++) reader.read()
  return reader
}

function isInKeyGroups({ key }: QueuedRecord, { keyGroups }: Segment): boolean {
  if (keyGroups === undefined) return true
  const group = getKeyGroup(key!)
  return group >= keyGroups[0] && group <= keyGroups[1]
}
