import { getErrorMessage, MillraceError } from '../../../core/util/errors.ts'
import { FileIndex, type IndexOperation, type IndexSnapshot, type OperationResult } from './file-index.ts'

/** One part of the JSON of an `IndexSnapshot`, which is the result of all operations before `offset`. */
export interface SnapshotPart {
  readonly type: 'snapshot'
  readonly id: string
  readonly offset: number
  readonly partIndex: number
  readonly partCount: number
  readonly text: string
}

export type IndexRecord = IndexOperation | SnapshotPart

const FORMAT_VERSION = 1
const SNAPSHOT_PART_LENGTH = 32 * 1024
/** A snapshot is due after this many bytes of operations, or after the size of the last snapshot if that is more. */
const MIN_SNAPSHOT_INTERVAL_BYTES = 512 * 1024

export function encodeIndexRecord(record: IndexRecord): string {
  return JSON.stringify({ version: FORMAT_VERSION, ...record })
}

/** Builds the `FileIndex` from the records of an index topic, starting at its log start offset. */
export class IndexReplayer {
  /** Undefined until a snapshot has replaced the records before the start offset. */
  index: FileIndex | undefined
  /** The offset of the next record. */
  position: number
  /** The timestamp of the last record. */
  timestamp = 0
  /** The `offset` of the last snapshot that was begun. */
  snapshotOffset = 0
  private snapshotBytes = 0
  private bytesSinceSnapshot = 0
  /** Differs between clients, so that they rarely write snapshots at the same time. */
  private readonly intervalFactor = 1 + Math.random() / 2
  private deferred: { operation: IndexOperation; offset: number; timestamp: number }[] = []
  private readonly snapshotTexts = new Map<string, string[]>()

  constructor(
    private readonly topic: string,
    private readonly startOffset: number,
    private readonly onResult: (operation: IndexOperation, result: OperationResult) => void,
  ) {
    this.position = startOffset
    if (startOffset === 0) this.index = new FileIndex()
  }

  get isSnapshotDue(): boolean {
    return this.bytesSinceSnapshot > Math.max(MIN_SNAPSHOT_INTERVAL_BYTES, this.snapshotBytes) * this.intervalFactor
  }

  /** Returns the records of a snapshot at `position`, and restarts the interval to the next one. */
  createSnapshot(id: string): SnapshotPart[] {
    const text = JSON.stringify(this.index!.createSnapshot())
    const partCount = Math.ceil(text.length / SNAPSHOT_PART_LENGTH)
    this.bytesSinceSnapshot = 0
    return Array.from({ length: partCount }, (_, partIndex) => ({
      type: 'snapshot',
      id,
      offset: this.position,
      partIndex,
      partCount,
      text: text.slice(partIndex * SNAPSHOT_PART_LENGTH, (partIndex + 1) * SNAPSHOT_PART_LENGTH),
    }))
  }

  /** Applies the record at `offset`, unless that is before `position`. */
  addRecord(offset: number, timestamp: number, value: string): void {
    if (offset < this.position) return
    const record = this.decodeRecord(offset, value)
    this.position = offset + 1
    this.timestamp = timestamp
    if (record.type === 'snapshot') return this.addSnapshotPart(record)
    this.bytesSinceSnapshot += value.length
    if (this.index) this.onResult(record, this.index.apply(record, timestamp))
    else this.deferred.push({ operation: record, offset, timestamp })
  }

  private addSnapshotPart({ id, offset, partIndex, partCount, text }: SnapshotPart): void {
    this.snapshotOffset = offset
    this.snapshotBytes = partCount * SNAPSHOT_PART_LENGTH
    this.bytesSinceSnapshot = 0
    if (this.index || offset < this.startOffset) return
    const texts = this.snapshotTexts.getOrInsert(id, [])
    if (partIndex === texts.length) texts.push(text)
    if (texts.length < partCount) return
    const index = (this.index = new FileIndex(JSON.parse(texts.join('')) as IndexSnapshot))
    for (const { operation, timestamp } of this.deferred.filter((each) => each.offset >= offset))
      this.onResult(operation, index.apply(operation, timestamp))
    this.deferred = []
    this.snapshotTexts.clear()
  }

  private decodeRecord(offset: number, value: string): IndexRecord {
    const subject = `The record at offset ${offset} of the topic '${this.topic}'`
    let record: IndexRecord & { version: number }
    try {
      record = JSON.parse(value) as typeof record
      if (typeof record?.version !== 'number' || typeof record.id !== 'string') throw new Error('no version or id')
    } catch (error) {
      throw createIndexDamageError(`${subject} is not a checkpoint index record (${getErrorMessage(error)})`)
    }
    if (record.version <= FORMAT_VERSION) return record
    throw new MillraceError(
      'CHECKPOINT_TOO_NEW',
      `${subject} is of format ${record.version}, and this release reads up to ${FORMAT_VERSION}. Upgrade Millrace`,
    )
  }
}

export function createIndexDamageError(problem: string): MillraceError {
  return new MillraceError(
    'CHECKPOINT_DAMAGED',
    `${problem}. Delete the job's two checkpoint topics, and start it with --from-savepoint or --start-fresh`,
  )
}
